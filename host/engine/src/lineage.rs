//! What a stage knows of each source table: which copy is current, how it stands, and what its transforms have learnt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Origin, Patterns, Reach, Result, Spoiled, State, Table, TableName, fatal};

use crate::Transform;
use crate::chain::Memory;
use crate::guise::Known;

pub const OWNER: &str = "stage";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Stored {
    format: u32,
    /// The first load has begun, so a table that appears now is one that the user may not have thought of.
    pub loaded: bool,
    pub reach: Reach,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Copying,
    Live,
    Spoiled(Spoiled),
    /// Nothing of it passes until the user has decided.
    Waiting(String),
    /// The source no longer has the table. The rest is kept, since it may only have been renamed.
    Retired,
}

#[derive(Serialize, Deserialize)]
pub struct Lineage {
    pub origin: Origin,
    pub standing: Standing,
    /// It appeared after the first load.
    pub is_unforeseen: bool,
    /// Its tables before the transforms, and the columns that have come through them.
    pub inputs: Vec<Arc<Table>>,
    pub passed: Vec<Column>,
    pub memory: Memory,
}

/// Why a table is not up to date.
#[derive(Clone)]
pub struct Lag {
    pub table: TableName,
    pub message: String,
    /// No run of the pipeline will end it.
    pub needs_user: bool,
}

impl Lineage {
    pub fn lag(&self) -> Option<Lag> {
        let table = self.origin.table.clone();
        let message = match &self.standing {
            Standing::Live | Standing::Retired => return None,
            Standing::Copying => format!("{table} is still being copied"),
            Standing::Spoiled(spoiled) => format!("{table} is stale ({})", spoiled.cause),
            Standing::Waiting(message) => message.clone(),
        };
        Some(Lag { table, message, needs_user: matches!(self.standing, Standing::Waiting(_)) })
    }

    /// What the transforms know, for a table that takes this one's place, whose columns can go only by their names.
    fn known_in(&self, inputs: &[Arc<Table>]) -> Vec<Known> {
        let renumber = |(known, unused): (&Known, u32)| {
            let mut known = known.clone();
            known.column.id = match columns(&self.inputs).find(|column| column.id == known.column.id) {
                Some(old) => columns(inputs).find(|new| new.name == old.name)?.id,
                None => Some(unused),
            };
            Some(known)
        };
        self.memory.known.iter().zip((0..u32::MAX).rev()).filter_map(renumber).collect()
    }

    /// The names of the columns that are excluded or masked: those that the transforms know, and the present ones.
    fn secrets(&self) -> impl Iterator<Item = &str> {
        let secrets = self.memory.known.iter().filter(|known| known.is_secret).map(|known| &known.column);
        let now = |secret: &Column| columns(&self.inputs).find(|column| column.id == secret.id);
        secrets.flat_map(move |secret| [secret, now(secret).unwrap_or(secret)]).map(|column| column.name.as_str())
    }
}

pub fn columns(tables: &[Arc<Table>]) -> impl Iterator<Item = &Column> {
    tables.iter().flat_map(|table| &table.columns)
}

pub struct Lineages<'a> {
    pub transforms: &'a [Transform],
    /// The tables that the user asked for. One that is written out never waits.
    selected: &'a Patterns,
    pub stored: Stored,
    pub by_name: BTreeMap<TableName, Lineage>,
}

impl<'a> Lineages<'a> {
    pub fn load(transforms: &'a [Transform], selected: &'a Patterns, state: &State) -> Result<Self> {
        let stored = state.get(OWNER)?.unwrap_or(Stored { format: FORMAT, loaded: false, reach: Reach::default() });
        if stored.format != FORMAT {
            return Err(fatal!("the checkpoint has format {}, from a later Tailrace; upgrade this one", stored.format));
        }
        let by_name = state.tables(OWNER)?.into_iter().map(|lineage: Lineage| (lineage.origin.table.clone(), lineage));
        Ok(Self { transforms, selected, stored, by_name: by_name.collect() })
    }

    /// What a new copy starts from, given the earlier ones of that name and of that table.
    pub fn successor(&self, origin: &Origin, inputs: Vec<Arc<Table>>) -> Lineage {
        let of_name = self.by_name.get(&origin.table);
        let of_table =
            self.by_name.values().filter(|other| other.origin.id == origin.id).max_by_key(|other| other.origin.copy);
        let discoveries = of_name.map(|earlier| &earlier.memory).filter(|memory| memory.suits(self.transforms));
        let mut memory = Memory::new(&origin.table, discoveries, of_table.map(|earlier| &earlier.memory));
        if let Some(replaced) = of_name.filter(|earlier| earlier.origin.id != origin.id) {
            memory.inherit(&replaced.memory, replaced.known_in(&inputs));
        }
        Lineage {
            origin: origin.clone(),
            standing: Standing::Copying,
            is_unforeseen: of_table.map_or(self.stored.loaded, |earlier| earlier.is_unforeseen),
            inputs,
            passed: [of_name, of_table].into_iter().flatten().flat_map(|earlier| earlier.passed.clone()).collect(),
            memory,
        }
    }

    /// A table that the user has not seen, such as one built for a swap, must not bring out what is kept back elsewhere.
    pub fn reason_to_wait(&self, lineage: &Lineage, outputs: &[Arc<Table>]) -> Option<String> {
        let table = &lineage.origin.table;
        if !lineage.is_unforeseen || self.selected.names(table) {
            return None;
        }
        let settled: BTreeSet<_> = lineage.passed.iter().map(|column| &*column.name).chain(lineage.secrets()).collect();
        let news: Vec<_> =
            columns(outputs).map(|column| &column.name).filter(|name| !settled.contains(name.as_str())).collect();
        let mut others = self.by_name.values().filter(|other| other.origin.id != lineage.origin.id);
        others.find_map(|other| {
            let column = news.iter().find(|name| other.secrets().any(|secret| secret.eq_ignore_ascii_case(name)))?;
            other.memory.has_transform(self.transforms).then(|| {
                format!(
                    "the new table {table} waits, because it has a column {column}, which is excluded or masked in {}; add \
                     the table to that transform's `tables` or to the source's `exclude`, or write \"{table}\" out in the \
                     source's `tables` to take it as it is",
                    other.origin.table
                )
            })
        })
    }
}
