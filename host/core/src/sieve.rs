//! Holds back the changes to some keys of one table, and lets the others pass.

use std::collections::{BTreeMap, HashMap};

use crate::{Changes, Identity, Op, Reader, Result};

/// Reads what a change points at: its key, its parent's, or else its whole row.
pub struct Keys(Vec<Reader>);

impl Keys {
    pub fn of(changes: &Changes) -> Self {
        Self::without(changes, |_| false)
    }

    /// Leaves these columns out of a whole row. A key stays whole.
    pub fn without(changes: &Changes, is_left_out: impl Fn(usize) -> bool) -> Self {
        let columns = match &changes.table.identity {
            Identity::Multiset => (0..changes.columns.len()).filter(|&column| !is_left_out(column)).collect(),
            identity => identity.group().to_vec(),
        };
        Self(columns.into_iter().map(|column| changes.reader(column)).collect())
    }

    /// Replaces what `key` holds.
    pub fn read(&self, row: usize, key: &mut Vec<u8>) {
        key.clear();
        self.0.iter().for_each(|reader| reader.append_identity(row, key));
    }

    pub fn get(&self, row: usize) -> Vec<u8> {
        let mut key = Vec::new();
        self.read(row, &mut key);
        key
    }
}

/// Keys belong to numbered *cases*. An update that joins a held key to another brings that one into the case, since
/// what follows for it must not overtake the update.
#[derive(Clone, Default)]
pub struct Sieve(HashMap<Vec<u8>, Hold>);

#[derive(Clone, Copy)]
struct Hold {
    case: u64,
    since: u64,
}

pub struct Sifted {
    pub passed: Changes,
    /// By case.
    pub held: BTreeMap<u64, Changes>,
    /// The batch has a truncate, which passes. It makes all that was held before it void, here and in earlier batches.
    pub is_cleared: bool,
}

impl Sieve {
    /// Holds the key's changes from this `sequence` on.
    pub fn hold(&mut self, key: Vec<u8>, case: u64, since: u64) {
        self.0.entry(key).or_insert(Hold { case, since });
    }

    pub fn sift(&mut self, changes: &Changes) -> Result<Sifted> {
        let (keys, mut key) = (Keys::of(changes), Vec::new());
        let (mut passed, mut held, mut is_cleared) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), false);
        let mut start = 0;
        for (last, op) in changes.ops.iter().enumerate().filter(|(_, op)| !op.leads_update()) {
            let (rows, sequence) = (std::mem::replace(&mut start, last + 1)..last + 1, changes.stamps[last].sequence);
            if *op == Op::Truncate {
                (held, is_cleared) = (BTreeMap::new(), true);
            }
            let hold = rows.clone().filter(|_| *op != Op::Truncate).find_map(|row| {
                keys.read(row, &mut key);
                self.0.get(&key).copied().filter(|hold| hold.since <= sequence)
            });
            if let Some(Hold { case, .. }) = hold {
                rows.clone().for_each(|row| self.hold(keys.get(row), case, sequence));
            }
            hold.map_or(&mut passed, |hold| held.entry(hold.case).or_default()).extend(rows.map(|row| row as u32));
        }
        let held = held.into_iter().map(|(case, rows)| Ok((case, changes.take(rows)?))).collect::<Result<_>>()?;
        let passed = if passed.len() == changes.len() { changes.clone() } else { changes.take(passed)? };
        Ok(Sifted { passed, held, is_cleared })
    }
}
