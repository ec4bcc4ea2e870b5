//! Single changes, each a batch of one row or of an update's two, and how a later one absorbs one that cannot land.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::new_null_array;
use arrow_buffer::BooleanBuffer;
use tailrace_core::{Cells, Changes, Column, Identity, Keys, Op, Result, Stamp, Table};

/// The rows of each change.
pub fn spans(changes: &Changes) -> impl Iterator<Item = Range<usize>> {
    let ends = changes.ops.iter().enumerate().filter(|(_, op)| !op.leads_update()).map(|(row, _)| row + 1);
    ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end))
}

pub fn slice(changes: &Changes, rows: Range<usize>) -> Result<Changes> {
    changes.take(rows.map(|row| row as u32).collect())
}

pub fn singly(batches: &[Changes]) -> Result<Vec<Changes>> {
    batches.iter().flat_map(|batch| spans(batch).map(|rows| slice(batch, rows))).collect()
}

/// There is at least one part, and all have one shape.
pub fn concat(parts: &[Changes]) -> Result<Changes> {
    let cells = |column: usize| {
        let arrays: Vec<_> = parts.iter().map(|part| &*part.columns[column].values).collect();
        let absent = parts.iter().flat_map(|part| (0..part.len()).map(move |row| part.columns[column].is_absent(row)));
        let absent = Some(BooleanBuffer::from_iter(absent)).filter(|absent| absent.count_set_bits() > 0);
        Ok(Cells { values: arrow_select::concat::concat(&arrays)?, absent })
    };
    Ok(Changes {
        table: parts[0].table.clone(),
        ops: parts.iter().flat_map(|part| part.ops.clone()).collect(),
        stamps: parts.iter().flat_map(|part| part.stamps.clone()).collect(),
        columns: (0..parts[0].columns.len()).map(cells).collect::<Result<_>>()?,
    })
}

pub fn op(change: &Changes) -> Op {
    change.ops[change.len() - 1]
}

pub fn sequence(change: &Changes) -> u64 {
    change.stamps[change.len() - 1].sequence
}

/// Whether the row takes something from the one that the target has.
pub fn is_partial(changes: &Changes, row: usize) -> bool {
    let op = changes.ops[row];
    op == Op::Patch || (op == Op::Update && changes.columns.iter().any(|cells| cells.is_absent(row)))
}

/// Makes the cells of all other columns absent.
pub fn keeping(mut changes: Changes, is_kept: impl Fn(usize) -> bool) -> Changes {
    for (place, column) in changes.table.columns.iter().enumerate().filter(|(place, _)| !is_kept(*place)) {
        changes.columns[place] = Cells::all_absent(column.ty, changes.ops.len());
    }
    changes
}

fn image(change: &Changes, row: usize, op: Op) -> Result<Changes> {
    Ok(Changes { ops: vec![op], ..slice(change, row..row + 1)? })
}

/// What finds the row that the change starts from: its key, or without one all of it.
fn pointer(change: &Changes, op: Op) -> Result<Changes> {
    let identity = &change.table.identity;
    Ok(keeping(image(change, 0, op)?, |column| *identity == Identity::Multiset || identity.key().contains(&column)))
}

/// The same change with its old image cut down to the key. `None` if there is nothing to cut.
pub fn with_old_key(change: &Changes) -> Result<Option<Changes>> {
    if !change.table.identity.is_key() || change.ops[0].is_new_image() {
        return Ok(None);
    }
    concat(&[pointer(change, change.ops[0])?, slice(change, 1..change.len())?]).map(Some)
}

/// What the change means to a target that never had the old row. `None` if that makes no difference, or is not enough.
pub fn without_old(change: &Changes) -> Result<Option<Changes>> {
    match change.ops[..] {
        [Op::Delete | Op::DeleteChildren] => Ok(Some(Changes::empty(change.table.clone()))),
        [_, _] if !is_partial(change, 1) => image(change, 1, Op::Insert).map(Some),
        _ => Ok(None),
    }
}

/// The change in a later shape of its table. `None` if a type has changed.
pub fn conform(change: &Changes, table: &Arc<Table>) -> Option<Changes> {
    let cells = |new: &Column| {
        let is_same = |old: &Column| if old.id.and(new.id).is_some() { old.id == new.id } else { old.name == new.name };
        match change.table.columns.iter().position(is_same) {
            Some(place) => (change.table.columns[place].ty == new.ty).then(|| change.columns[place].clone()),
            None => Some(new_null_array(&new.ty.arrow(), change.len()).into()),
        }
    };
    // The copy that a row was read for may have ended.
    let ops = change.ops.iter().map(|&op| if op == Op::Read { Op::Insert } else { op }).collect();
    let columns = table.columns.iter().map(cells).collect::<Option<_>>()?;
    Some(Changes { table: table.clone(), ops, stamps: change.stamps.clone(), columns })
}

#[derive(PartialEq)]
pub enum Sequel {
    /// The next change has taken the first one's place, and does what is left of both.
    Absorbed,
    /// The first change is the last word on its row.
    None,
    /// The row changes again, but only after other rows of the case.
    Tangled,
}

/// Gets rid of the first of `changes`, which cannot land, if a later one supersedes it.
pub fn supersede(changes: &mut VecDeque<Changes>) -> Result<Sequel> {
    let first = &changes[0];
    let key = Keys::of(first).get(first.len() - 1);
    let follows = |later: &Changes| {
        Keys::of(later).get(0) == key
            && match first.table.identity {
                Identity::Key(_) => true,
                Identity::Multiset => op(first).is_new_image() && !later.ops[0].is_new_image(),
                Identity::Children { .. } => op(later) == Op::DeleteChildren,
            }
    };
    match changes.iter().skip(1).position(follows) {
        None => return Ok(Sequel::None),
        Some(between) if matches!(first.table.identity, Identity::Children { .. }) => drop(changes.drain(..=between)),
        Some(0) => {
            changes[1] = fold(first, &changes[1])?;
            changes.drain(..if changes[1].is_empty() { 2 } else { 1 });
        }
        Some(_) => return Ok(Sequel::Tangled),
    }
    Ok(Sequel::Absorbed)
}

/// One change from where `first` starts to where `next` ends.
fn fold(first: &Changes, next: &Changes) -> Result<Changes> {
    let is_keyless = first.table.identity == Identity::Multiset;
    if let Some(rest) = without_old(next)?.filter(|_| is_keyless && op(first) == Op::Insert) {
        return Ok(rest);
    }
    let stamp = next.stamps[next.len() - 1];
    // As from a source, each image has a number of its own, by which a reader of Kafka puts them back in order.
    let old = |op: Op| {
        let sequence = stamp.sequence.saturating_sub(op.leads_update().into());
        pointer(first, op).map(|old| Changes { stamps: vec![Stamp { sequence, ..stamp }], ..old })
    };
    if op(next) == Op::Delete {
        return old(Op::Delete);
    }
    let (mut new, earlier) = (image(next, next.len() - 1, Op::Update)?, image(first, first.len() - 1, Op::Update)?);
    for (cells, earlier) in new.columns.iter_mut().zip(earlier.columns).filter(|(cells, _)| cells.is_absent(0)) {
        *cells = earlier;
    }
    if is_partial(&new, 0) && [op(first), op(next)].contains(&Op::Patch) {
        new.ops[0] = Op::Patch;
    }
    match Keys::of(first).get(0) == Keys::of(&new).get(0) {
        _ if is_keyless => concat(&[old(Op::Before)?, new]),
        false => concat(&[old(Op::MovedFrom)?, new]),
        true if op(first) == Op::Insert => Ok(Changes { ops: vec![Op::Insert], ..new }),
        true => Ok(new),
    }
}
