//! Works out what a run does to a table in its mode.
//!
//! Each row that a table gains begins with exactly one change. So a mode's bookkeeping is just more columns of the run,
//! filled in at those changes, and the rest of the way is the same for all modes.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, StringArray, TimestampMicrosecondArray};
use tailrace_core::{Changes, Identity, Op, Table};

use crate::coalesce::{Net, Orphan, Past, Place, Removal, coalesce, places};
use crate::groups::Groups;
use crate::layout::{Clock, Mode};
use crate::order::Order;

/// How added rows meet those that the target has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// After the removals, they are inserted.
    Insert,
    /// They update the rows with their keys, whose other columns stay. Those keys are not removed.
    Merge,
}

pub struct Effect {
    /// With the mode's bookkeeping after the source's columns.
    pub run: Vec<Changes>,
    pub net: Net,
    pub manner: Manner,
    /// For each change: its time, and for `Manner::Merge` whether the target should have the row that it begins.
    pub times: Marks<i64>,
    pub is_stored: Marks<bool>,
}

impl Effect {
    pub fn of_copy(run: Vec<Changes>) -> Self {
        let net = Net { added: places(&run).map(|(place, _)| place).collect(), ..Net::default() };
        Self { run, net, manner: Manner::Insert, times: Marks::default(), is_stored: Marks::default() }
    }

    /// How many of the target's rows it writes or removes, a row that is replaced counting once.
    pub fn rows(&self) -> u64 {
        let (added, removed) = (self.net.added.len() + self.net.mosaics.len(), self.net.removed.len());
        let are_paired = self.manner == Manner::Insert && self.run[0].table.identity.is_key();
        (if are_paired { added.max(removed) } else { added + removed }) as u64
    }

    /// Takes out the rows of a merge whose keys are new, to be loaded straight into the table. Their keys are removed instead.
    pub fn take_new_rows(&mut self) -> Vec<Place> {
        let new: Vec<_> = self.net.added.extract_if(.., |place| !self.is_stored.get(*place)).collect();
        if self.net.truncate.is_none() {
            self.net.removed.extend(new.iter().map(|&place| Removal { place, stored: 0, successor: None }));
        }
        new
    }

    pub fn sort_by_key(&mut self) {
        let order = Order::of(&self.run);
        order.sort(&mut self.net.added, |&place| place);
        order.sort(&mut self.net.mosaics, |mosaic| mosaic.place);
        order.sort(&mut self.net.removed, |removal| removal.place);
    }
}

/// Something for each change of a run.
#[derive(Default)]
pub struct Marks<T>(Vec<Vec<T>>);

impl<T: Copy> Marks<T> {
    fn new(run: &[Changes], mut mark: impl FnMut(&Changes, usize) -> T) -> Self {
        Self(run.iter().map(|batch| (0..batch.len()).map(|row| mark(batch, row)).collect()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, (batch, row): Place) -> T {
        self.0[batch][row]
    }

    fn set(&mut self, (batch, row): Place, mark: T) {
        self.0[batch][row] = mark;
    }
}

/// Unless the table is a mirror, a truncate is a run of its own.
pub fn chronicle(mut run: Vec<Changes>, mode: Mode, manner: Manner, clock: &mut Clock) -> Result<Effect, Orphan> {
    let times = match mode {
        Mode::Mirror => Marks::default(),
        _ => Marks::new(&run, |batch, row| clock.time(batch.stamps[row].committed_at)),
    };
    let mut net = match mode {
        Mode::Mirror => coalesce(&run, Past::Forgotten)?,
        Mode::SoftDelete | Mode::History => coalesce(&run, Past::Kept)?,
        Mode::Append => every_change(&run)?,
    };
    let ends = |net: &Net| {
        let mut ends = Marks::new(&run, |_, _| None);
        net.ended.iter().for_each(|&(began, by)| ends.set(began, Some(times.get(by))));
        ends
    };
    let instants =
        |marks: Vec<Option<i64>>| Arc::new(TimestampMicrosecondArray::from(marks).with_timezone("UTC")) as ArrayRef;
    let began = |batch: usize| instants(times.0[batch].iter().copied().map(Some).collect());
    let bookkeeping: Vec<Vec<ArrayRef>> = match mode {
        Mode::Mirror => Vec::new(),
        Mode::SoftDelete => {
            let is_deleted =
                |ends: &[Option<i64>]| Arc::new(ends.iter().map(|end| Some(end.is_some())).collect::<BooleanArray>());
            ends(&net).0.into_iter().map(|ends| vec![is_deleted(&ends), instants(ends)]).collect()
        }
        Mode::History => {
            let ends = ends(&net);
            // No reader of the source saw a row that its own transaction replaced.
            net.keep_added(|place| ends.get(place) != Some(times.get(place)));
            ends.0.into_iter().enumerate().map(|(batch, ends)| vec![began(batch), instants(ends)]).collect()
        }
        Mode::Append => {
            let columns = |(index, batch): (usize, &Changes)| {
                let ops = StringArray::from_iter((0..batch.len()).map(|row| appended_as(batch, row)));
                let orders = ops.iter().map(|op| {
                    clock.order += i64::from(op.is_some());
                    clock.truncated = if op == Some("truncate") { clock.order } else { clock.truncated };
                    clock.order
                });
                let orders = Arc::new(Int64Array::from_iter_values(orders));
                vec![Arc::new(ops), began(index), orders]
            };
            run.iter().enumerate().map(columns).collect()
        }
    };
    let is_stored = if manner == Manner::Merge { pair_up(&run, &mut net) } else { Marks::default() };

    let table = Table::clone(&run[0].table);
    let table = Arc::new(Table { columns: [table.columns, mode.bookkeeping()].concat(), ..table });
    for (batch, arrays) in run.iter_mut().zip(bookkeeping) {
        batch.table = table.clone();
        batch.columns.extend(arrays.into_iter().map(Into::into));
    }
    net.mosaics.iter_mut().for_each(|mosaic| mosaic.cells.resize(table.columns.len(), mosaic.place));
    Ok(Effect { run, net, manner, times, is_stored })
}

impl Net {
    fn keep_added(&mut self, mut keep: impl FnMut(Place) -> bool) {
        self.added.retain(|&place| keep(place));
        self.mosaics.retain(|mosaic| keep(mosaic.place));
    }
}

/// A row's `_op`. An update that the key does not show is a delete and an insert, so that the log alone gives the table.
fn appended_as(batch: &Changes, row: usize) -> Option<&'static str> {
    let is_parted = |row: usize| match batch.ops[row] {
        Op::MovedFrom => true,
        op => op == Op::Before && batch.table.identity == Identity::Multiset,
    };
    Some(match batch.ops[row] {
        Op::Read => "read",
        Op::Insert => "insert",
        Op::Update | Op::Patch if row > 0 && is_parted(row - 1) => "insert",
        Op::Update | Op::Patch => "update",
        Op::Before if !is_parted(row) => return None,
        Op::Before | Op::MovedFrom | Op::Delete => "delete",
        Op::DeleteChildren => "delete_children",
        Op::Truncate => "truncate",
    })
}

/// Coalesces only to fill in the cells that updates lack.
fn every_change(run: &[Changes]) -> Result<Net, Orphan> {
    let lacks_cells = |batch: &Changes| {
        let lacking = batch.lacking(0..batch.columns.len());
        let is_lacking = |row| lacking.as_ref().is_some_and(|lacking| lacking.value(row));
        batch.ops.iter().enumerate().any(|(row, &op)| op == Op::Patch || (op == Op::Update && is_lacking(row)))
    };
    let is_filled = run[0].table.identity.is_key() && run.iter().any(lacks_cells);
    let Net { mut added, mosaics, .. } = if is_filled { coalesce(run, Past::Kept)? } else { Net::default() };
    let rest = places(run)
        .filter(|&((batch, row), op)| !(is_filled && op.is_new_image()) && appended_as(&run[batch], row).is_some());
    added.extend(rest.map(|(place, _)| place));
    added.sort();
    Ok(Net { added, mosaics, ..Net::default() })
}

/// Leaves each key its last row, and no removal if it has one.
fn pair_up(run: &[Changes], net: &mut Net) -> Marks<bool> {
    let (identity, mut is_stored) = (&run[0].table.identity, Marks::new(run, |_, _| false));
    if !net.ended.is_empty() || !identity.is_key() {
        let mut last = Groups::<Option<Place>>::new(run, &identity.key());
        for place in net.added.iter().copied().chain(net.mosaics.iter().map(|mosaic| mosaic.place)) {
            let last = last.of(place);
            *last = Some(place).max(*last);
        }
        net.keep_added(|place| *last.of(place) == Some(place));
        net.removed
            .iter_mut()
            .filter(|_| identity.is_key())
            .for_each(|removal| removal.successor = *last.of(removal.place));
    }
    net.removed.retain(|removal| removal.successor.map(|row| is_stored.set(row, removal.stored > 0)).is_none());
    is_stored
}
