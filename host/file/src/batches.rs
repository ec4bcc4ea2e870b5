//! Decodes rows into batches of a bounded size.

use std::collections::BTreeMap;

use tailrace_core::{CellsBuilder, Changes, ChangesBuilder, Op, Result, Stamp, TableName};

use crate::layout::{Layout, Row};
use crate::record::{Cell, Kind, Record};
use crate::value::Out;

const BATCH_BYTES: usize = 2 << 20;
/// About what a cell takes beside its value.
const CELL_BYTES: usize = 12;
/// What Debezium puts in the other columns of an old image that is only a key, where they may not be null.
const FILLERS: [&str; 9] =
    ["", "0", "0.0", "false", "AA==", "{}", "[]", "00:00:00", "00000000-0000-0000-0000-000000000000"];

pub struct Batches<'a> {
    builders: BTreeMap<&'a TableName, ChangesBuilder>,
    bytes: usize,
    sequence: u64,
    visit: &'a mut dyn FnMut(Changes) -> Result<()>,
}

impl<'a> Batches<'a> {
    pub fn new(visit: &'a mut dyn FnMut(Changes) -> Result<()>) -> Self {
        Self { builders: BTreeMap::new(), bytes: 0, sequence: 0, visit }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        std::mem::take(&mut self.builders).into_values().try_for_each(|mut builder| (self.visit)(builder.finish()?))
    }

    pub fn push(&mut self, layout: &'a Layout, op: Op, row: &Row) -> Result<()> {
        let table = &layout.table;
        let builder = self.builders.entry(&table.name).or_insert_with(|| ChangesBuilder::new(table.clone()));
        let is_whole = matches!(op, Op::Read | Op::Insert) || (layout.key().is_empty() && op != Op::Truncate);
        for (column, (cell, out)) in row.iter().zip(&mut builder.columns).enumerate() {
            self.bytes += CELL_BYTES;
            match cell {
                Cell::Missing | Cell::Unavailable if !is_whole => out.push_absent_cell(),
                cell => layout.decode(column, cell, &mut Metered { out, bytes: &mut self.bytes })?,
            }
        }
        self.sequence += u64::from(!op.leads_update());
        builder.end_row(op, Stamp { sequence: self.sequence + u64::from(op.leads_update()), ..Stamp::default() });
        if self.bytes >= BATCH_BYTES && !op.leads_update() { self.flush() } else { Ok(()) }
    }

    /// A row or an event as the change that it is, after all that came before it.
    pub fn push_change(&mut self, layout: &'a Layout, record: &Record) -> Result<()> {
        if !self.builders.contains_key(&layout.table.name) {
            self.flush()?;
        }
        let new = layout.align(&record.after)?;
        let old = record.before.as_ref().map(|old| layout.align(old)).transpose()?;
        let old = old.filter(|old| layout.gap_in_key(old).is_none()).map(|old| without_fillers(layout, old));
        let op = match (record.kind, old) {
            (Kind::Delete, Some(old)) => return self.push(layout, Op::Delete, &old),
            (Kind::Update, Some(old)) => {
                let key = |row| layout.identify(row, &mut Vec::new());
                let has_moved = !layout.key().is_empty() && key(&old)? != key(&new)?;
                self.push(layout, if has_moved { Op::MovedFrom } else { Op::Before }, &old)?;
                Op::Update
            }
            (Kind::Truncate, _) => Op::Truncate,
            (Kind::Update, None) => Op::Update,
            // An insert is whole.
            _ if new.iter().any(|cell| matches!(cell, Cell::Unavailable)) => Op::Update,
            (Kind::Create, _) => Op::Insert,
            _ => Op::Read,
        };
        self.push(layout, op, &new)
    }
}

/// Counts values as they are decoded, since a short text such as `1e16000` can be a long one.
struct Metered<'a> {
    out: &'a mut CellsBuilder,
    bytes: &'a mut usize,
}

impl Out for Metered<'_> {
    fn value(&mut self, bytes: &[u8]) {
        *self.bytes += size_of::<i32>() + bytes.len();
        self.out.push_bytes(bytes);
    }

    fn null_element(&mut self) {
        *self.bytes += CELL_BYTES;
        self.out.push_null();
    }

    fn null_cell(&mut self) {
        self.out.push_null_cell();
    }

    fn end_list(&mut self) {
        self.out.end_list();
    }
}

/// A filter that took fillers for values would drop the delete of a row that it had passed. A key alone is never wrong.
fn without_fillers<'r>(layout: &Layout, mut old: Row<'r>) -> Row<'r> {
    let others = || (0..layout.table.columns.len()).filter(|column| !layout.key().contains(column));
    let is_filler = |text: &str| FILLERS.contains(&text) || text.starts_with("1970-01-01") || text.parse() == Ok(0.0);
    if !layout.key().is_empty() && !others().any(|i| matches!(old[i], Cell::Value(_, text) if !is_filler(text))) {
        others().for_each(|column| old[column] = &Cell::Missing);
    }
    old
}
