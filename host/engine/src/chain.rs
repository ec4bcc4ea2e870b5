//! A stage's transforms, in order, as they apply to the tables of one origin.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Changes, Column, Patterns, Plugin, Result, Spoiled, Table, TableName, fatal};

use crate::guise::{Fate, Known, Tailor};
use crate::step::{Learnt, Step};
use crate::withheld::{Withheld, Withholding};

pub struct Transform {
    pub plugin: Box<dyn Plugin>,
    pub tables: Patterns,
}

/// What a chain keeps in the checkpoint.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    origin: TableName,
    /// What the source table was called before. Transforms follow it.
    former_names: BTreeSet<TableName>,
    pub known: Vec<Known>,
    /// Every table name along the chain.
    pub names: BTreeSet<TableName>,
    /// Each of those names with the digest of each transform that applies to it, in order.
    recipe: Vec<(TableName, String)>,
    /// By the place of a step.
    learnt: BTreeMap<String, Learnt>,
    #[serde(default)]
    withheld: Withheld,
    #[serde(skip)]
    changed: bool,
}

impl Memory {
    /// For a new copy. Discoveries go with the name, so that tables and columns keep theirs; the rest with the table.
    pub fn new(origin: &TableName, of_name: Option<&Self>, of_table: Option<&Self>) -> Self {
        let learnt = of_name.iter().flat_map(|memory| &memory.learnt);
        let former_names = of_table.iter().flat_map(|memory| memory.former_names.iter().chain([&memory.origin]));
        Self {
            origin: origin.clone(),
            former_names: former_names.filter(|&name| name != origin).cloned().collect(),
            known: of_table.map(|memory| memory.known.clone()).unwrap_or_default(),
            names: BTreeSet::new(),
            recipe: Vec::new(),
            learnt: learnt.map(|(place, learnt)| (place.clone(), learnt.for_new_copy())).collect(),
            withheld: Withheld::default(),
            changed: false,
        }
    }

    /// For a table that was swapped in for the one that `replaced` is of.
    pub fn inherit(&mut self, replaced: &Self, known: Vec<Known>) {
        self.former_names.extend(replaced.former_names.iter().cloned());
        self.known.extend(known);
    }

    /// Whether the rows so far were made by the transforms that would make them now.
    pub fn suits(&self, transforms: &[Transform]) -> bool {
        self.recipe == self.recipe(transforms)
    }

    pub fn has_transform(&self, transforms: &[Transform]) -> bool {
        !self.recipe(transforms).is_empty()
    }

    /// Whether a transform masks part of this table's key.
    pub fn hides_key(&self, table: &Table) -> bool {
        let secrets = self.known.iter().filter(|known| known.fate == Fate::Secret);
        let is_secret = |column: &Column| secrets.clone().any(|known| known.column.id == column.id);
        table.identity.key().into_iter().any(|column| is_secret(&table.columns[column]))
    }

    /// Refuses a table that comes out of the chain with what a transform withholds from the source table.
    pub fn check_output(&self, table: &Table, transforms: &[Transform]) -> Result<()> {
        let refusal = |withholding: &Withholding| {
            let name = self.withheld.name_in(withholding, table)?;
            Some(withholding.refusal(self.author(withholding, transforms)?, &table.name, name))
        };
        self.withheld.iter().find_map(refusal).map_or(Ok(()), Err)
    }

    /// Foretells the refusal of child tables that no transform is meant for.
    pub fn warnings(&self, transforms: &[Transform]) -> Vec<String> {
        let is_bare = |child: &TableName| !transforms.iter().any(|transform| transform.tables.matches(child));
        let risky = self.withheld.iter().filter(|withholding| withholding.future_child.as_ref().is_some_and(is_bare));
        risky.filter_map(|withholding| Some(withholding.warning(self.author(withholding, transforms)?))).collect()
    }

    /// The plugin's name, unless the pipeline's file no longer has that transform.
    fn author<'t>(&self, Withholding { digest, table, .. }: &Withholding, all: &'t [Transform]) -> Option<&'t str> {
        let is_it = |transform: &&Transform| transform.plugin.digest() == digest && self.applies(transform, all, table);
        all.iter().find(is_it).map(|transform| transform.plugin.name())
    }

    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    fn applies(&self, transform: &Transform, all: &[Transform], table: &TableName) -> bool {
        let was_called = |former: &TableName| {
            let suffix = table.name.strip_prefix(&self.origin.name).unwrap_or_default();
            TableName::new(&former.schema, format!("{}{suffix}", former.name))
        };
        let has_twin =
            || all.iter().any(|twin| twin.plugin.digest() == transform.plugin.digest() && twin.tables.matches(table));
        transform.tables.matches(table)
            || (table.name.starts_with(&self.origin.name)
                && self.former_names.iter().any(|former| transform.tables.matches(&was_called(former)))
                && !has_twin())
    }

    fn recipe(&self, transforms: &[Transform]) -> Vec<(TableName, String)> {
        let uses = |transform: &Transform| {
            let matching = self.names.iter().filter(|name| self.applies(transform, transforms, name));
            matching.map(|name| (name.clone(), transform.plugin.digest().to_string())).collect::<Vec<_>>()
        };
        transforms.iter().flat_map(uses).collect()
    }

    fn meet(&mut self, name: &TableName, transforms: &[Transform]) {
        if !self.names.contains(name) {
            self.names.insert(name.clone());
            self.recipe = self.recipe(transforms);
            self.changed = true;
        }
    }
}

#[derive(Default)]
pub struct Outputs {
    /// One for each output table, some of them empty.
    pub batches: Vec<Changes>,
    /// The origin must be copied again.
    pub spoiled: Option<Spoiled>,
}

impl Outputs {
    pub fn extend(&mut self, later: Self) {
        self.spoiled = self.spoiled.take().or(later.spoiled);
        self.batches.extend(later.batches);
    }

    pub fn tables(&self) -> Vec<Arc<Table>> {
        self.batches.iter().map(|batch| batch.table.clone()).collect()
    }
}

pub struct Chain<'a> {
    pub transforms: &'a [Transform],
    steps: BTreeMap<String, Step>,
    /// The transform at which the last run failed, if it did.
    pub failed: usize,
    /// What the transforms before it found. They will not find it again, so the next run tells it.
    untold: Option<Spoiled>,
}

impl<'a> Chain<'a> {
    pub fn new(transforms: &'a [Transform]) -> Self {
        Self { transforms, steps: BTreeMap::new(), failed: 0, untold: None }
    }

    /// Starts afresh on all of an origin's tables, and forgets the columns that no transform cares for any more.
    pub fn plan(&mut self, inputs: &[Arc<Table>], memory: &mut Memory) -> Result<Outputs> {
        self.steps.clear();
        memory.withheld = Withheld::default();
        let outputs = self.run(inputs.iter().cloned().map(Changes::empty).collect(), memory)?;
        memory.known.retain(|known| self.steps.values().any(|step| step.known.contains(known)));
        Ok(outputs)
    }

    /// The tables that empty batches become.
    pub fn shapes(&mut self, batches: Vec<Changes>, memory: &mut Memory) -> Result<Vec<Arc<Table>>> {
        let outputs = self.run(batches, memory)?;
        self.untold.clone_from(&outputs.spoiled);
        Ok(outputs.tables())
    }

    pub fn run(&mut self, batches: Vec<Changes>, memory: &mut Memory) -> Result<Outputs> {
        batches.iter().for_each(|batch| memory.meet(&batch.table.name, self.transforms));
        let inputs = Outputs { batches, spoiled: self.untold.take() };
        let outputs =
            (0..self.transforms.len()).try_fold(inputs, |inputs, index| self.run_one(index, inputs, memory))?;
        // With each batch, since any may bring a table that has just been discovered, here or in an earlier stage.
        outputs.batches.iter().try_for_each(|batch| memory.check_output(&batch.table, self.transforms))?;
        Ok(outputs)
    }

    pub fn run_one(&mut self, index: usize, inputs: Outputs, memory: &mut Memory) -> Result<Outputs> {
        let (transform, mut outputs) = (&self.transforms[index], Outputs { batches: Vec::new(), ..inputs });
        for batch in inputs.batches {
            if !memory.applies(transform, self.transforms, &batch.table.name) {
                outputs.batches.push(batch);
                continue;
            }
            let name = batch.table.name.clone();
            let made = self.step(index, batch, memory);
            if made.is_err() {
                (self.failed, self.untold) = (index, outputs.spoiled.take());
            }
            let made =
                made.map_err(|error| error.within(format_args!("plugin {} on {name}", transform.plugin.name())))?;
            outputs.extend(made);
        }
        let mut names = BTreeSet::new();
        for name in outputs.batches.iter().map(|batch| &batch.table.name) {
            memory.meet(name, self.transforms);
            if !names.insert(name) {
                return Err(fatal!("plugin {} makes a second table named {name}; rename one", transform.plugin.name()));
            }
        }
        Ok(outputs)
    }

    /// `None` if that transform does not apply to the table.
    pub fn step_for(&mut self, index: usize, table: &Arc<Table>, memory: &mut Memory) -> Result<Option<&Step>> {
        if !memory.applies(&self.transforms[index], self.transforms, &table.name) {
            return Ok(None);
        }
        self.step(index, Changes::empty(table.clone()), memory)?;
        Ok(self.steps.get(&self.place(index, &table.name, memory)))
    }

    /// Only this table's transforms count, so that adding one for another table moves nothing.
    fn place(&self, index: usize, name: &TableName, memory: &Memory) -> String {
        let all = self.transforms;
        let earlier = all[..index].iter().filter(|transform| memory.applies(transform, all, name)).count();
        format!("{}/{earlier}", name.quoted())
    }

    fn step(&mut self, index: usize, batch: Changes, memory: &mut Memory) -> Result<Outputs> {
        let (all, place) = (self.transforms, self.place(index, &batch.table.name, memory));
        let learnt = memory.learnt.entry(place.clone()).or_default();
        let mut newly_planned = None;
        let step = match self.steps.entry(place) {
            Entry::Occupied(step) if step.get().takes(&batch.table) => step.into_mut(),
            entry => {
                let (plugin, discovered) = (&*all[index].plugin, learnt.discovered.as_deref());
                let fitting = Tailor { plugin, input: &batch.table, discovered }.fit(&memory.known)?;
                let news: Vec<_> =
                    fitting.known.iter().filter(|known| !memory.known.contains(known)).cloned().collect();
                memory.changed |= !news.is_empty();
                memory.known.extend(news);
                newly_planned = Some(batch.table.clone());
                entry.insert_entry(Step::new(batch.table.clone(), fitting)?).into_mut()
            }
        };
        // The step goes on after a row that it rejects.
        let outputs = step.apply(batch, learnt);
        memory.changed |= std::mem::take(&mut learnt.changed);
        if let Some(input) = newly_planned {
            memory.changed |= memory.withheld.note(&all[index], &input, step, &step.tables);
        }
        outputs
    }
}
