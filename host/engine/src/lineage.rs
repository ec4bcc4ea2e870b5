//! What a stage knows of each source table: which copy is current, how it stands, and what its transforms have learnt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Boundary, Column, Origin, Patterns, Reach, Result, Spoiled, State, Table, TableName, fatal};

use crate::Transform;
use crate::chain::Memory;
use crate::guise::Known;
use crate::suspects::Suspect;

const OWNER: &str = "stage";
const FORMAT: u32 = 1;
const MOST_OUSTED: usize = 8;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// The first load has begun, so a table that appears now is one that the user may not have thought of.
    loaded: bool,
    reach: Reach,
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
    /// An earlier copy had its name.
    pub is_repeat: bool,
    /// Its tables before the transforms, and the columns that have come through them.
    pub inputs: Vec<Arc<Table>>,
    pub passed: Vec<Column>,
    pub memory: Memory,
    /// The columns that it waits because of, under the names that they had then.
    pub suspects: Vec<Suspect>,
    /// The tables with transforms that had its name before, latest first. They may come back under others.
    pub ousted: Vec<Lineage>,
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
    /// Its changes pass.
    pub fn is_sound(&self) -> bool {
        matches!(self.standing, Standing::Copying | Standing::Live)
    }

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
            known.column.id = match self.now(&known.column) {
                Some(old) => columns(inputs).find(|new| new.name == old.name)?.id,
                None => Some(unused),
            };
            Some(known)
        };
        self.memory.known.iter().zip((0..u32::MAX).rev()).filter_map(renumber).collect()
    }

    /// Whether a transform masks part of this table's key.
    pub fn hides_key(&self, table: &Table) -> bool {
        self.memory.hides_key(table)
    }

    /// A column that the transforms know, under its present name.
    pub fn now<'a>(&'a self, known: &'a Column) -> Option<&'a Column> {
        columns(&self.inputs).find(|column| column.id == known.id)
    }
}

pub fn columns(tables: &[Arc<Table>]) -> impl Iterator<Item = &Column> {
    tables.iter().flat_map(|table| &table.columns)
}

pub struct Lineages<'a> {
    pub transforms: &'a [Transform],
    /// The tables that the user asked for.
    pub selected: &'a Patterns,
    stored: Stored,
    by_name: BTreeMap<TableName, Lineage>,
    unsaved: BTreeSet<TableName>,
}

/// How far the stage with this state has come.
pub fn reach(state: &State) -> Result<Reach> {
    Ok(state.get::<Stored>(OWNER)?.map(|stored| stored.reach).unwrap_or_default())
}

impl<'a> Lineages<'a> {
    pub fn load(transforms: &'a [Transform], selected: &'a Patterns, state: &State) -> Result<Self> {
        let stored = state.get(OWNER)?.unwrap_or(Stored { format: FORMAT, loaded: false, reach: Reach::default() });
        if stored.format != FORMAT {
            return Err(fatal!("the checkpoint has format {}, from a later Tailrace; upgrade this one", stored.format));
        }
        let by_name = state.tables(OWNER)?.into_iter().map(|lineage: Lineage| (lineage.origin.table.clone(), lineage));
        Ok(Self { transforms, selected, stored, by_name: by_name.collect(), unsaved: BTreeSet::new() })
    }

    /// Adds to the boundary's state what has changed since the last call.
    pub fn save(&mut self, boundary: &mut Boundary) {
        self.stored.reach = boundary.reach;
        boundary.state.set(OWNER, &self.stored);
        for table in std::mem::take(&mut self.unsaved) {
            boundary.state.set(State::table_key(OWNER, &table), &self.by_name[&table]);
        }
    }

    /// The copies of the first load have all begun.
    pub fn close_first_load(&mut self) {
        self.stored.loaded |= !self.by_name.is_empty();
    }

    pub fn current(&self) -> impl Iterator<Item = &Lineage> + Clone {
        self.by_name.values()
    }

    pub fn all(&self) -> impl Iterator<Item = &Lineage> {
        self.current().chain(self.current().flat_map(|lineage| &lineage.ousted))
    }

    pub fn get(&self, table: &TableName) -> Option<&Lineage> {
        self.by_name.get(table)
    }

    /// `edit` also returns whether it has changed what is stored.
    pub fn edit<T>(&mut self, table: &TableName, edit: impl FnOnce(&mut Lineage) -> (T, bool)) -> Result<T> {
        let (result, is_changed) = edit(self.by_name.get_mut(table).ok_or_else(|| {
            fatal!("changes to {table} came before its first load; start over with `tailrace drop` and `tailrace run`")
        })?);
        self.unsaved.extend(is_changed.then(|| table.clone()));
        Ok(result)
    }

    pub fn store(&mut self, mut lineage: Lineage) {
        if let Some(mut earlier) = self.by_name.remove(&lineage.origin.table) {
            lineage.ousted = std::mem::take(&mut earlier.ousted);
            if earlier.memory.has_transform(self.transforms) || !earlier.suspects.is_empty() {
                lineage.ousted.insert(0, earlier);
            }
            lineage.ousted.retain(|ousted| ousted.origin.id != lineage.origin.id);
            lineage.ousted.truncate(MOST_OUSTED);
        }
        self.unsaved.insert(lineage.origin.table.clone());
        self.by_name.insert(lineage.origin.table.clone(), lineage);
    }

    /// The lineage that has this origin's name, if it is of another table.
    pub fn replaced_by(&self, origin: &Origin) -> Option<&Lineage> {
        self.get(&origin.table).filter(|earlier| earlier.origin.id != origin.id)
    }

    /// What a new copy starts from, given the earlier ones of that name and of that table.
    pub fn successor(&self, origin: &Origin, inputs: Vec<Arc<Table>>) -> Lineage {
        let of_name = self.get(&origin.table);
        let of_table = self.all().filter(|other| other.origin.id == origin.id).max_by_key(|other| other.origin.copy);
        let discoveries = of_name.map(|earlier| &earlier.memory).filter(|memory| memory.suits(self.transforms));
        let mut memory = Memory::new(&origin.table, discoveries, of_table.map(|earlier| &earlier.memory));
        if let Some(replaced) = self.replaced_by(origin) {
            memory.inherit(&replaced.memory, replaced.known_in(&inputs));
        }
        let suspects = of_table.map(|earlier| earlier.suspects.clone()).unwrap_or_default();
        memory.known.extend(suspects.iter().map(|suspect| Known::secret(&suspect.column)));
        let passed = [of_name, of_table].into_iter().flatten().flat_map(|earlier| &earlier.passed);
        let passed: BTreeMap<_, _> = passed.map(|column| (&column.name, column)).collect();
        Lineage {
            origin: origin.clone(),
            standing: Standing::Copying,
            is_repeat: of_name.is_some(),
            is_unforeseen: of_table.map_or(self.stored.loaded, |earlier| earlier.is_unforeseen),
            inputs,
            passed: passed.into_values().cloned().collect(),
            memory,
            suspects,
            ousted: Vec::new(),
        }
    }
}
