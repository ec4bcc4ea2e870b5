//! Reduces a run of changes to one table to its net effect.
//!
//! Keeping the last change of each key is not enough. That change may lack cells that an earlier one in the run had,
//! perhaps under another key, so cells are coalesced one by one; and what no change in the run had must come from the
//! target's row under the key that the row had *before* the run. Without a key, rows are counted instead, since
//! `SET id = id + 1` sends 1→2 and then 2→3.

use tailrace_core::{Changes, Identity, Op};

use crate::groups::Groups;

/// A batch of the run, and a row in it.
pub type Place = (usize, usize);

/// A row that takes cells from more than one change, or from the target.
#[derive(Clone, Debug, PartialEq)]
pub struct Mosaic {
    /// The last of those changes.
    pub place: Place,
    /// Where each column's cell is. A cell that is still absent there comes from the target.
    pub cells: Vec<Place>,
    /// A change with the key under which the target must have the row, if it must.
    pub stored_as: Option<Place>,
}

/// A key, a parent or a whole row that is to go from the target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Removal {
    /// Its first change in the run.
    pub place: Place,
    /// How many such rows the target should have.
    pub stored: u64,
    /// The row that the run leaves under a key.
    pub successor: Option<Place>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Net {
    /// First remove all rows.
    pub truncate: Option<Place>,
    pub removed: Vec<Removal>,
    pub added: Vec<Place>,
    pub mosaics: Vec<Mosaic>,
    /// With `Past::Kept`, the added rows that the run itself has ended, each with the change that did.
    pub ended: Vec<(Place, Place)>,
}

/// What becomes of a row that a later change in the run replaces or deletes. Such a run has no truncate amid others.
#[derive(Clone, Copy, PartialEq)]
pub enum Past {
    Forgotten,
    Kept,
}

/// An update lacks cells, and there is no row to take them from. With the words that name it.
#[derive(Debug, PartialEq)]
pub struct Orphan(pub String);

pub fn places(run: &[Changes]) -> impl DoubleEndedIterator<Item = (Place, Op)> + Clone {
    run.iter().enumerate().flat_map(|(b, batch)| batch.ops.iter().enumerate().map(move |(r, &op)| ((b, r), op)))
}

pub fn coalesce(run: &[Changes], past: Past) -> Result<Net, Orphan> {
    let truncate = places(run).rfind(|&(_, op)| op == Op::Truncate).map(|(place, _)| place);
    let places = places(run).skip_while(|&(place, _)| Some(place) <= truncate);
    let (table, mut net) = (&run[0].table, Net { truncate, ..Net::default() });
    let only_adds = places.clone().all(|(_, op)| matches!(op, Op::Read | Op::Insert));
    match &table.identity {
        Identity::Key(key) => by_key(run, Groups::new(run, key), places, past, &mut net)?,
        _ if only_adds => net.added.extend(places.map(|(place, _)| place)),
        Identity::Children { parent, .. } => by_parent(Groups::new(run, parent), places, past, &mut net),
        Identity::Multiset => {
            by_count(Groups::new(run, &(0..table.columns.len()).collect::<Vec<_>>()), places, &mut net)
        }
    }
    if truncate.is_some() {
        net.removed.clear();
    }
    Ok(net)
}

#[derive(Clone, Default)]
enum Row {
    /// Whatever the target has.
    #[default]
    Stored,
    Gone,
    Whole(Place),
    Mosaic(Box<Mosaic>),
}

impl Net {
    /// Returns where the row began, if it is one of the run's.
    fn add(&mut self, row: Row) -> Option<Place> {
        match row {
            Row::Stored | Row::Gone => None,
            Row::Whole(place) => Some(*self.added.push_mut(place)),
            Row::Mosaic(mosaic) => Some(self.mosaics.push_mut(*mosaic).place),
        }
    }
}

fn by_key(
    run: &[Changes],
    mut rows: Groups<Row>,
    places: impl Iterator<Item = (Place, Op)>,
    past: Past,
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
        if past == Past::Kept {
            let began = net.add(here.1.clone());
            net.ended.extend(began.map(|began| (began, place)));
        }
        if op == Op::MovedFrom {
            moved = Some(here);
            continue;
        }
        let (old_key, old) = moved.take().unwrap_or(here);
        if op != Op::Patch && !lacking[batch].as_ref().is_some_and(|lacking| lacking.value(row)) || op == Op::Delete {
            *slot = if op == Op::Delete { Row::Gone } else { Row::Whole(place) };
            continue;
        }
        let (mut cells, stored_as) = match old {
            Row::Stored if net.truncate.is_none() => (vec![place; width], Some(old_key)),
            Row::Stored | Row::Gone => return Err(Orphan(run[batch].describe(row))),
            Row::Whole(earlier) => (vec![earlier; width], None),
            Row::Mosaic(mosaic) => (mosaic.cells, mosaic.stored_as),
        };
        let present = cells.iter_mut().zip(&run[batch].columns).filter(|(_, cells)| !cells.is_absent(row));
        present.for_each(|(cell, _)| *cell = place);
        *slot = Row::Mosaic(Box::new(Mosaic { place, cells, stored_as }));
    }
    // New keys are removed too, so that an insert of a row that exists converges.
    for (place @ (batch, first), row) in rows.groups {
        let ops = &run[batch].ops;
        let is_new = matches!(ops[first], Op::Read | Op::Insert) || (first > 0 && ops[first - 1] == Op::MovedFrom);
        let successor = net.add(row);
        net.removed.push(Removal { place, stored: u64::from(!is_new), successor });
    }
    Ok(())
}

/// From the end, since a row lasts until its parent's children are next deleted.
fn by_parent(
    mut next_delete: Groups<Option<Place>>,
    places: impl Iterator<Item = (Place, Op)>,
    past: Past,
    net: &mut Net,
) {
    for (place, op) in places.collect::<Vec<_>>().into_iter().rev() {
        match (op, next_delete.of(place)) {
            (Op::DeleteChildren, next) => *next = Some(place),
            (_, next) if op.is_new_image() && (next.is_none() || past == Past::Kept) => {
                net.added.push(place);
                net.ended.extend(next.map(|next| (place, next)));
            }
            _ => {}
        }
    }
    net.added.reverse();
    net.removed.extend(
        next_delete.groups.iter().filter_map(|&(_, first)| Some(Removal { place: first?, stored: 0, successor: None })),
    );
}

fn by_count(mut counts: Groups<i64>, places: impl Iterator<Item = (Place, Op)>, net: &mut Net) {
    for (place, op) in places {
        *counts.of(place) += if op.is_new_image() { 1 } else { -1 };
    }
    for (place, count) in counts.groups {
        match count {
            0.. => net.added.extend(std::iter::repeat_n(place, count as usize)),
            _ => net.removed.push(Removal { place, stored: count.unsigned_abs(), successor: None }),
        }
    }
}

#[cfg(test)]
mod tests;
