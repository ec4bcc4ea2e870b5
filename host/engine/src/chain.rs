//! A stage's transforms, in order, as they apply to the tables of one origin.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Changes, Column, Patterns, Plugin, Result, Table, TableName, fatal};

use crate::step::{Learnt, Step, Withheld};

pub struct Transform {
    pub plugin: Box<dyn Plugin>,
    pub tables: Patterns,
}

/// The tables that `transforms` make of `table`, before any row is seen.
pub fn plan(transforms: &[Transform], table: Arc<Table>) -> Result<Vec<Arc<Table>>> {
    let outputs = Chain::new(transforms).run(Changes::empty(table), &mut Memory::default())?;
    Ok(outputs.batches.into_iter().map(|batch| batch.table).collect())
}

/// What a chain keeps in the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    /// Every table name along the chain.
    names: BTreeSet<TableName>,
    /// Each of those names with the digest of each transform that matches it, in order.
    recipe: Vec<(TableName, String)>,
    /// By the place of a step: see `place`.
    learnt: BTreeMap<String, Learnt>,
    /// The source no longer has the table, so nothing can be copied.
    retired: bool,
    #[serde(skip)]
    changed: bool,
}

impl Memory {
    /// Whether the rows so far were made by the transforms that would make them now.
    pub fn suits(&self, transforms: &[Transform]) -> bool {
        self.recipe == recipe(transforms, &self.names)
    }

    /// The columns that were dropped from tables which still have a transform.
    pub fn withheld<'a>(&'a self, transforms: &'a [Transform]) -> impl Iterator<Item = &'a Column> {
        let stands =
            |withheld: &&Withheld| transforms.iter().any(|transform| transform.tables.matches(&withheld.table));
        self.learnt
            .values()
            .filter_map(|learnt| learnt.withheld.as_ref())
            .filter(stands)
            .flat_map(|withheld| &withheld.columns)
    }

    /// Discoveries outlive a copy, so that tables and columns keep their names.
    pub fn for_new_copy(&self) -> Self {
        let learnt = self.learnt.iter().map(|(place, learnt)| (place.clone(), learnt.for_new_copy())).collect();
        Self { learnt, ..Self::default() }
    }

    pub fn retire(&mut self) {
        self.retired = true;
    }

    pub fn is_retired(&self) -> bool {
        self.retired
    }

    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    fn meet(&mut self, name: &TableName, transforms: &[Transform]) {
        if !self.names.contains(name) {
            self.names.insert(name.clone());
            self.recipe = recipe(transforms, &self.names);
            self.changed = true;
        }
    }
}

fn recipe(transforms: &[Transform], names: &BTreeSet<TableName>) -> Vec<(TableName, String)> {
    let uses = |transform: &Transform| {
        let matching = names.iter().filter(|name| transform.tables.matches(name));
        matching.map(|name| (name.clone(), transform.plugin.digest().to_string())).collect::<Vec<_>>()
    };
    transforms.iter().flat_map(uses).collect()
}

/// Counts only the transforms of this table, so that adding one for another table moves nothing.
fn place(transforms: &[Transform], index: usize, table: &TableName) -> String {
    let earlier = transforms[..index].iter().filter(|transform| transform.tables.matches(table)).count();
    format!("{}/{earlier}", table.quoted())
}

pub struct Outputs {
    /// One for each output table, some of them empty.
    pub batches: Vec<Changes>,
    /// Why the origin must be copied again, if it must.
    pub spoiled: Option<String>,
}

pub struct Chain<'a> {
    transforms: &'a [Transform],
    steps: BTreeMap<String, Step>,
}

impl<'a> Chain<'a> {
    pub fn new(transforms: &'a [Transform]) -> Self {
        Self { transforms, steps: BTreeMap::new() }
    }

    pub fn run(&mut self, changes: Changes, memory: &mut Memory) -> Result<Outputs> {
        memory.meet(&changes.table.name, self.transforms);
        let mut outputs = Outputs { batches: vec![changes], spoiled: None };
        for (index, transform) in self.transforms.iter().enumerate() {
            for batch in std::mem::take(&mut outputs.batches) {
                if !transform.tables.matches(&batch.table.name) {
                    outputs.batches.push(batch);
                    continue;
                }
                let name = batch.table.name.clone();
                let made = self.step(index, batch, memory);
                let made =
                    made.map_err(|error| error.within(format_args!("plugin {} on {name}", transform.plugin.name())))?;
                outputs.spoiled = outputs.spoiled.or(made.spoiled);
                outputs.batches.extend(made.batches);
            }
            let mut names = BTreeSet::new();
            for name in outputs.batches.iter().map(|batch| &batch.table.name) {
                memory.meet(name, self.transforms);
                if !names.insert(name) {
                    return Err(fatal!(
                        "plugin {} makes a second table named {name}; rename one",
                        transform.plugin.name()
                    ));
                }
            }
        }
        Ok(outputs)
    }

    fn step(&mut self, index: usize, batch: Changes, memory: &mut Memory) -> Result<Outputs> {
        let place = place(self.transforms, index, &batch.table.name);
        let learnt = memory.learnt.entry(place.clone()).or_default();
        let prepare = |learnt: &mut Learnt| Step::prepare(&*self.transforms[index].plugin, batch.table.clone(), learnt);
        let step = match self.steps.entry(place) {
            Entry::Occupied(step) if step.get().takes(&batch.table) => step.into_mut(),
            entry => entry.insert_entry(prepare(learnt)?).into_mut(),
        };
        let outputs = step.apply(&batch, learnt)?;
        memory.changed |= std::mem::take(&mut learnt.changed);
        Ok(outputs)
    }
}
