//! Runs a stage's transforms as a new copy would, outside the stage and with no effect on it.

use std::sync::Arc;

use tailrace_core::{Changes, Origin, Patterns, Result, Spoiled, State, Table, TableName};

use crate::chain::{Chain, Memory, Outputs};
use crate::lineage::{Lineages, Standing};
use crate::{Lag, Transform};

pub struct Rehearsal<'a>(Lineages<'a>);

/// The tables of one origin on their way through a stage.
pub struct Run<'a> {
    chain: Chain<'a>,
    memory: Memory,
}

impl<'a> Rehearsal<'a> {
    /// `state` is the stage's.
    pub fn new(transforms: &'a [Transform], selected: &'a Patterns, state: &State) -> Result<Self> {
        Lineages::load(transforms, selected, state).map(Self)
    }

    /// `None` if the stage is keeping a copy of that very table up to date.
    pub fn lag(&self, origin: &Origin) -> Option<Lag> {
        match self.0.get(&origin.table) {
            Some(lineage) if lineage.origin.id == origin.id && !matches!(lineage.standing, Standing::Retired) => {
                lineage.lag()
            }
            _ => {
                let table = origin.table.clone();
                Some(Lag { message: format!("{table} has yet to be copied"), table, needs_user: false })
            }
        }
    }

    /// Whether these very transforms have seen all of the table's rows.
    pub fn has_copied(&self, origin: &Origin) -> bool {
        self.lag(origin).is_none() && self.0.get(&origin.table).is_some_and(|it| it.memory.suits(self.0.transforms))
    }

    /// The stage's copy of a table, and whether a run of the pipeline has more to do for it.
    pub fn copy_of(&self, table: &TableName) -> Option<(&Origin, bool)> {
        self.0.get(table).map(|lineage| (&lineage.origin, lineage.lag().is_some_and(|lag| !lag.needs_user)))
    }

    /// The tables that the transforms have met, each after its source table.
    pub fn names(&self) -> impl Iterator<Item = (&TableName, &TableName)> {
        self.0.current().flat_map(|lineage| lineage.memory.names.iter().map(|name| (&lineage.origin.table, name)))
    }

    /// `inputs` are the origin's tables as they reach the stage.
    pub fn begin(&self, origin: &Origin, inputs: &[Arc<Table>]) -> Run<'a> {
        Run { chain: Chain::new(self.0.transforms), memory: self.0.successor(origin, inputs.to_vec()).memory }
    }
}

impl Run<'_> {
    /// The tables that the stage's transform at `index` makes of `tables`.
    pub fn plan_one(&mut self, index: usize, tables: &[Arc<Table>]) -> Result<Vec<Arc<Table>>> {
        let inputs = Outputs { batches: tables.iter().cloned().map(Changes::empty).collect(), spoiled: None };
        Ok(self.chain.run_one(index, inputs, &mut self.memory)?.tables())
    }

    /// Checks the tables that the last transform has left, and returns warnings.
    pub fn finish(&self, tables: &[Arc<Table>]) -> Result<Vec<String>> {
        tables.iter().try_for_each(|table| self.memory.check_output(table, self.chain.transforms))?;
        Ok(self.memory.warnings(self.chain.transforms))
    }
}

/// A source table on its way through all stages.
pub struct Course<'a> {
    runs: Vec<Run<'a>>,
    /// The tables that come of it, as far as its rows have shown.
    pub outputs: Vec<Arc<Table>>,
    /// Why a pipeline would have copied it again.
    pub spoiled: Option<Spoiled>,
}

impl<'a> Course<'a> {
    pub fn begin(stages: &[Rehearsal<'a>], table: &Arc<Table>) -> Result<Self> {
        let mut this = Self { runs: Vec::new(), outputs: vec![table.clone()], spoiled: None };
        for stage in stages {
            let mut run = stage.begin(&table.origin, &this.outputs);
            this.outputs =
                run.chain.run(this.outputs.into_iter().map(Changes::empty).collect(), &mut run.memory)?.tables();
            this.runs.push(run);
        }
        Ok(this)
    }

    /// One batch for each output table, some of them empty.
    pub fn transform(&mut self, changes: Changes) -> Result<Vec<Changes>> {
        let (input, mut batches) = (changes.table.clone(), vec![changes]);
        for index in 0..self.runs.len() {
            let Run { chain, memory } = &mut self.runs[index];
            let outputs = chain.run(batches, memory).map_err(|error| error.discreet(|table| self.hides_key(table)))?;
            let spoiled = outputs.spoiled.map(|spoiled| match spoiled.lacks_cells && self.hides_key(&input) {
                true => Spoiled::for_lack_of_cells(&spoiled.origin, "a row"),
                false => spoiled,
            });
            (batches, self.spoiled) = (outputs.batches, self.spoiled.take().or(spoiled));
        }
        self.outputs = batches.iter().map(|batch| batch.table.clone()).collect();
        Ok(batches)
    }

    fn hides_key(&self, table: &Table) -> bool {
        self.runs.iter().any(|run| run.memory.hides_key(table))
    }

    /// Every table name along the way.
    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.runs.iter().flat_map(|run| &run.memory.names)
    }

    pub fn has_transform(&self) -> bool {
        self.runs.iter().any(|run| run.memory.has_transform(run.chain.transforms))
    }
}
