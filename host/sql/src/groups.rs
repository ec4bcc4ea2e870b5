use std::hash::BuildHasher;

use hashbrown::HashTable;
use tailrace_core::{Changes, Reader};

use crate::coalesce::Place;

/// A `T` for each distinct value of some columns, in order of first appearance.
pub struct Groups<T> {
    readers: Vec<Vec<Reader>>,
    hasher: foldhash::fast::RandomState,
    /// Each group's hash and number.
    index: HashTable<(u32, u32)>,
    /// The groups' values, end to end, and where each ends.
    values: Vec<u8>,
    ends: Vec<usize>,
    /// Each with its first change.
    pub groups: Vec<(Place, T)>,
}

impl<T: Default> Groups<T> {
    pub fn new(run: &[Changes], columns: &[usize]) -> Self {
        let rows = run.iter().map(Changes::len).sum();
        Self {
            readers: run.iter().map(|batch| columns.iter().map(|&column| batch.reader(column)).collect()).collect(),
            hasher: Default::default(),
            index: HashTable::with_capacity(rows),
            values: Vec::new(),
            ends: vec![0],
            groups: Vec::with_capacity(rows),
        }
    }

    #[inline]
    pub fn of(&mut self, place: Place) -> &mut T {
        let start = self.values.len();
        self.readers[place.0].iter().for_each(|reader| reader.append_identity(place.1, &mut self.values));
        let value = &self.values[start..];
        let hash = self.hasher.hash_one(value) as u32;
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_same = |&(other, group): &(u32, u32)| {
            other == hash && self.values[self.ends[group as usize]..self.ends[group as usize + 1]] == *value
        };
        let next = self.groups.len() as u32;
        let group = self.index.entry(spread(hash), is_same, |&(hash, _)| spread(hash)).or_insert((hash, next)).get().1;
        if group == next {
            self.ends.push(self.values.len());
            self.groups.push((place, T::default()));
        } else {
            self.values.truncate(start);
        }
        &mut self.groups[group as usize].1
    }
}
