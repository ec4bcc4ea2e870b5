//! A rejected change and those that wait behind it, and how they are kept in the checkpoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tailrace_core::{Changes, Origin, Result, State, Table, TableName, Ticket, Type, calendar, fatal};

use super::change::{concat, sequence, singly};

pub const OWNER: &str = "quarantine";
pub const FORMAT: u32 = 1;
/// An entry is one message in Kafka, which takes 1 MB unless it is told otherwise.
const MOST_ENTRY_BYTES: usize = 768 << 10;
const MOST_CELL_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub format: u32,
    /// How many cases there have been.
    pub opened: u64,
}

/// Who rejected a change. A plugin's is held as it entered the stage, and the target's as it left.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    Plugin,
    Target,
}

/// What there is of a case's changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    /// All that a replay needs.
    Enough,
    /// Enough to replay a delete.
    Keys,
    Nothing,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub gate: Gate,
    pub origin: Origin,
    pub table: TableName,
    /// The words that name the first row.
    pub row: String,
    pub cause: String,
    pub count: usize,
    pub kept: Kept,
    /// It holds nothing back any more, and only marks the keys whose rows the target has wrong.
    pub(crate) is_discarded: bool,
    /// Their digests.
    pub(crate) keys: BTreeSet<String>,
    pub(crate) key_types: Vec<Type>,
    packed: Vec<(Arc<Table>, String)>,
    /// Singly, in order.
    #[serde(skip)]
    pub(crate) changes: Vec<Changes>,
    #[serde(skip)]
    cell_bytes: usize,
    #[serde(skip)]
    pub(crate) entry_bytes: usize,
}

/// The cases that a stage with this state holds.
pub fn cases(state: &State) -> Result<Vec<Case>> {
    Ok(Case::all(state)?.into_iter().filter(|case| !case.is_discarded).collect())
}

pub fn key_types(table: &Table) -> Vec<Type> {
    match table.identity.group() {
        [] => table.columns.iter().map(|column| column.ty).collect(),
        group => group.iter().map(|&column| table.columns[column].ty).collect(),
    }
}

impl Case {
    pub(crate) fn new(id: u64, gate: Gate, table: &Table, row: String, cause: String) -> Self {
        Self {
            ticket: Ticket { id, since: calendar::now(), retries: 0 },
            gate,
            origin: table.origin.clone(),
            table: table.name.clone(),
            row,
            cause,
            count: 0,
            kept: Kept::Enough,
            is_discarded: false,
            keys: BTreeSet::new(),
            key_types: key_types(table),
            packed: Vec::new(),
            changes: Vec::new(),
            cell_bytes: 0,
            entry_bytes: 0,
        }
    }

    pub(crate) fn all(state: &State) -> Result<Vec<Self>> {
        match state.get::<Stored>(OWNER)? {
            Some(Stored { format, .. }) if format != FORMAT => {
                Err(fatal!("the quarantine has format {format}, from a later Tailrace; upgrade this one"))
            }
            _ => state.tables(OWNER),
        }
    }

    /// Puts a change in its place in commit order. A case that grows too large goes on with only a count.
    pub(crate) fn add(&mut self, change: Changes, kept: Kept) {
        let size = |column| (0..change.len()).map(|row| change.reader(column).size(row)).sum::<usize>();
        self.cell_bytes += (0..change.columns.len()).map(size).sum::<usize>();
        self.count += 1;
        self.changes.insert(self.changes.partition_point(|other| sequence(other) <= sequence(&change)), change);
        self.keep(if self.cell_bytes > MOST_CELL_BYTES { Kept::Nothing } else { kept });
    }

    pub(crate) fn keep(&mut self, at_most: Kept) {
        self.kept = self.kept.max(at_most);
        if self.kept == Kept::Nothing {
            self.changes.clear();
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.count += other.count - other.changes.len();
        self.keys.extend(other.keys);
        other.changes.into_iter().for_each(|change| self.add(change, other.kept));
        self.keep(other.kept);
    }

    pub(crate) fn replace_changes(&mut self, changes: impl IntoIterator<Item = Changes>) {
        (self.count, self.cell_bytes, self.changes) = (0, 0, Vec::new());
        changes.into_iter().for_each(|change| self.add(change, Kept::Enough));
    }

    pub(crate) fn unpack(&mut self) -> Result<()> {
        self.entry_bytes = self.measure();
        let batches = std::mem::take(&mut self.packed).into_iter().map(|(table, text)| {
            let damaged = |_| fatal!("stored changes to {} are damaged", self.table);
            Changes::unpack(table, &BASE64_STANDARD.decode(text).map_err(damaged)?[..])
        });
        let batches = batches.collect::<Result<Vec<_>>>()?;
        if self.kept != Kept::Nothing {
            self.replace_changes(singly(&batches)?);
        }
        Ok(())
    }

    pub(crate) fn save(&mut self, state: &mut State) -> Result<()> {
        for alike in self.changes.chunk_by(|a, b| a.table == b.table) {
            let mut bytes = Vec::new();
            concat(alike)?.pack(&mut bytes)?;
            self.packed.push((alike[0].table.clone(), BASE64_STANDARD.encode(bytes)));
        }
        if self.measure() > MOST_ENTRY_BYTES {
            self.packed.clear();
            self.keep(Kept::Nothing);
        }
        self.entry_bytes = self.measure();
        state.set(Self::entry(self.ticket.id), self);
        self.packed.clear();
        Ok(())
    }

    fn measure(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |json| json.len())
    }

    pub(crate) fn entry(id: u64) -> String {
        format!("{OWNER}/{id}")
    }
}
