//! Reduces a run of changes to one table to its net effect.
//!
//! Keeping the last change of each key is not enough. That change may lack cells that an earlier one in the run had,
//! perhaps under another key, so cells are coalesced one by one; and what no change in the run had must come from the
//! target's row under the key that the row had *before* the run. Without a key, rows are counted instead, since
//! `SET id = id + 1` sends 1→2 and then 2→3.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use tailrace_core::{Changes, Identity, Op, Reader};

/// A batch of the run, and a row in it.
pub type Place = (usize, usize);

/// A row that takes cells from more than one change, or from the target.
#[derive(Clone, Debug, PartialEq)]
pub struct Mosaic {
    /// Where each column's cell is. A cell that is still absent there comes from the target.
    pub cells: Vec<Place>,
    /// A change with the key under which the target must have the row, if it must.
    pub stored_as: Option<Place>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Net {
    /// First remove all rows.
    pub truncate: bool,
    /// Keys, parents or whole rows to remove; the last with the number of twins.
    pub removed: Vec<(Place, i64)>,
    pub added: Vec<Place>,
    pub mosaics: Vec<Mosaic>,
}

/// An update lacks cells, and there is no row to take them from.
#[derive(Debug, PartialEq)]
pub struct Orphan(pub Place);

pub fn coalesce(run: &[Changes]) -> Result<Net, Orphan> {
    let places =
        run.iter().enumerate().flat_map(|(b, batch)| batch.ops.iter().enumerate().map(move |(r, &op)| ((b, r), op)));
    let last_truncate = places.clone().rfind(|&(_, op)| op == Op::Truncate).map(|(place, _)| place);
    let places = places.skip_while(|&(place, _)| Some(place) <= last_truncate);
    let mut net = Net { truncate: last_truncate.is_some(), ..Net::default() };
    let table = &run[0].table;
    let only_adds = places.clone().all(|(_, op)| matches!(op, Op::Read | Op::Insert));
    match &table.identity {
        Identity::Key(key) => by_key(run, Groups::new(run, key), places, &mut net)?,
        _ if only_adds => net.added.extend(places.map(|(place, _)| place)),
        Identity::Children { parent, .. } => by_parent(Groups::new(run, parent), places, &mut net),
        Identity::Multiset => {
            by_count(Groups::new(run, &(0..table.columns.len()).collect::<Vec<_>>()), places, &mut net)
        }
    }
    if net.truncate {
        net.removed.clear();
    }
    Ok(net)
}

/// A `T` for each distinct value of some columns, in order of first appearance.
struct Groups<T> {
    readers: Vec<Vec<Reader>>,
    hasher: foldhash::fast::RandomState,
    /// Each group's hash and number.
    index: HashTable<(u32, u32)>,
    /// The groups' values, end to end, and where each ends.
    values: Vec<u8>,
    ends: Vec<usize>,
    groups: Vec<(Place, T)>,
}

impl<T: Default> Groups<T> {
    fn new(run: &[Changes], columns: &[usize]) -> Self {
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
    fn of(&mut self, place: Place) -> &mut T {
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

#[derive(Default)]
enum Row {
    /// Whatever the target has.
    #[default]
    Stored,
    Gone,
    Whole(Place),
    Mosaic(Box<Mosaic>),
}

fn by_key(
    run: &[Changes],
    mut rows: Groups<Row>,
    places: impl Iterator<Item = (Place, Op)>,
    net: &mut Net,
) -> Result<(), Orphan> {
    let width = run[0].columns.len();
    let lacking: Vec<_> = run.iter().map(|batch| batch.lacking(0..width)).collect();
    let mut moved = None;
    for (place @ (batch, row), op) in places {
        if op == Op::Before {
            continue;
        }
        let slot = rows.of(place);
        let here = (place, std::mem::replace(slot, Row::Gone));
        if op == Op::MovedFrom {
            moved = Some(here);
            continue;
        }
        let (old_key, old) = moved.take().unwrap_or(here);
        if op != Op::Patch && !lacking[batch].as_ref().is_some_and(|lacking| lacking.value(row)) || op == Op::Delete {
            *slot = if op == Op::Delete { Row::Gone } else { Row::Whole(place) };
            continue;
        }
        let mut mosaic = match old {
            Row::Stored if !net.truncate => Box::new(Mosaic { cells: vec![place; width], stored_as: Some(old_key) }),
            Row::Stored | Row::Gone => return Err(Orphan(place)),
            Row::Whole(earlier) => Box::new(Mosaic { cells: vec![earlier; width], stored_as: None }),
            Row::Mosaic(mosaic) => mosaic,
        };
        let present = mosaic.cells.iter_mut().zip(&run[batch].columns).filter(|(_, cells)| !cells.is_absent(row));
        present.for_each(|(cell, _)| *cell = place);
        *slot = Row::Mosaic(mosaic);
    }
    // Inserted keys are removed too, so that an insert of a row that exists converges.
    for (key, row) in rows.groups {
        net.removed.push((key, 1));
        match row {
            Row::Stored | Row::Gone => {}
            Row::Whole(place) => net.added.push(place),
            Row::Mosaic(mosaic) => net.mosaics.push(*mosaic),
        }
    }
    Ok(())
}

fn by_parent(mut cleared_at: Groups<Option<Place>>, places: impl Iterator<Item = (Place, Op)> + Clone, net: &mut Net) {
    for (place, _) in places.clone().filter(|&(_, op)| op == Op::DeleteChildren) {
        *cleared_at.of(place) = Some(place);
    }
    net.removed.extend(cleared_at.groups.iter().map(|&(parent, _)| (parent, 1)));
    let inserted = places.filter(|&(place, op)| op.is_new_image() && *cleared_at.of(place) < Some(place));
    net.added.extend(inserted.map(|(place, _)| place));
}

fn by_count(mut counts: Groups<i64>, places: impl Iterator<Item = (Place, Op)>, net: &mut Net) {
    for (place, op) in places {
        *counts.of(place) += if op.is_new_image() { 1 } else { -1 };
    }
    for (place, count) in counts.groups {
        match count {
            0.. => net.added.extend(std::iter::repeat_n(place, count as usize)),
            _ => net.removed.push((place, -count)),
        }
    }
}

#[cfg(test)]
mod tests;
