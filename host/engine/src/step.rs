//! One plugin on one table in one shape: calls it, and follows what it discovers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{
    Changes, Column, FanOut, Output, OutputColumn, OutputRows, OutputTable, Plan, Rejection, Result, Spoiled, Table,
    Transformer, fatal,
};

use crate::cellwise;
use crate::chain::Outputs;
use crate::guise::{Fitting, Guise, Known};
use crate::planned::output_tables;
use crate::rewrite::Rewrite;

/// What a step keeps in the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Learnt {
    pub discovered: Option<String>,
    /// What was done with the rows of this copy, once there are rows.
    work: Option<Work>,
    #[serde(skip)]
    pub changed: bool,
}

/// The columns that a plan reads, and its tables with their computed columns. It keeps the others as they are.
#[derive(PartialEq, Serialize, Deserialize)]
struct Work(Vec<Column>, Vec<(String, Vec<String>)>);

impl Learnt {
    pub fn for_new_copy(&self) -> Self {
        Self { discovered: self.discovered.clone(), ..Self::default() }
    }
}

pub struct Step {
    input: Arc<Table>,
    guise: Guise,
    pub known: Vec<Known>,
    plan: Plan,
    pub tables: Vec<Arc<Table>>,
    transformer: Box<dyn Transformer>,
    /// `Learnt` has this plan's work.
    is_on_record: bool,
}

impl Step {
    pub fn new(input: Arc<Table>, Fitting { guise, plan, transformer, known }: Fitting) -> Result<Self> {
        Ok(Self { input, tables: output_tables(&guise, &plan)?, guise, known, plan, transformer, is_on_record: false })
    }

    pub fn takes(&self, table: &Arc<Table>) -> bool {
        self.input == *table
    }

    pub fn computed_secrets(&self) -> Vec<&Column> {
        self.guise.computed_secrets(&self.plan)
    }

    /// The input's columns that the plugin sees.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.plan.reads.iter().filter_map(|&column| self.guise.true_place(column))
    }

    /// Each output table, and for each of its columns the input's column whose values it gives away.
    pub fn shows(&self) -> impl Iterator<Item = (Arc<Table>, Vec<Option<usize>>)> {
        let source = |column: &OutputColumn| {
            let revealed = column.content.conversion().filter(|conversion| conversion.is_revealing);
            self.guise.true_place(column.content.kept().or(revealed.map(|conversion| conversion.source))?)
        };
        let sources = self.plan.tables.iter().map(move |table| table.columns.iter().map(source).collect());
        self.tables.iter().cloned().zip(sources)
    }

    /// Whether there may be a row of which no table gets anything.
    pub fn drops_rows(&self) -> bool {
        self.plan.tables.iter().all(|table| table.fan_out != FanOut::One)
    }

    fn work(&self) -> Work {
        let computed = |table: &OutputTable| {
            let computed = table.columns.iter().filter(|column| column.content.kept().is_none());
            (table.name.clone(), computed.map(|column| column.name.clone()).collect())
        };
        let reads = self.plan.reads.iter().map(|&column| self.guise.table.columns[column].clone());
        Work(reads.collect(), self.plan.tables.iter().map(computed).collect())
    }

    pub fn apply(&mut self, changes: Changes, learnt: &mut Learnt) -> Result<Outputs> {
        let (changes, has_rows) = (self.guise.put_on(changes), learnt.work.is_some());
        let is_other_work = !self.is_on_record && learnt.work.as_ref().is_some_and(|work| *work != self.work());
        let mut cause = is_other_work.then(|| "the columns that a transform reads or makes have changed".to_string());
        let rewrite = (!self.plan.is_cellwise()).then(|| Rewrite::new(&changes, &self.plan));
        let output = self.call(&changes, rewrite.as_ref().map(Rewrite::shown))?;
        if let Some((plan, discovered)) = output.revision {
            cause = cause.or(self.revise(plan)?.filter(|_| has_rows));
            (learnt.discovered, self.is_on_record) = (Some(discovered), false);
        }
        if !self.is_on_record && !changes.is_empty() {
            (learnt.work, learnt.changed, self.is_on_record) = (Some(self.work()), true, true);
        }
        let origin = &self.input.origin;
        let mut outputs = Outputs { batches: Vec::new(), spoiled: cause.map(|cause| Spoiled::new(origin, cause)) };
        for ((planned, table), rows) in self.plan.tables.iter().zip(&self.tables).zip(output.tables) {
            let (batch, blind) = match &rewrite {
                Some(rewrite) => rewrite.output(planned, table.clone(), rows)?,
                None => (cellwise::output(&changes, planned, table.clone(), rows.computed)?, None),
            };
            outputs.batches.push(batch);
            outputs.spoiled =
                outputs.spoiled.or(blind.map(|row| Spoiled::for_lack_of_cells(origin, &changes.describe(row))));
        }
        Ok(outputs)
    }

    /// Shows the plugin these rows, or all.
    fn call(&mut self, changes: &Changes, shown: Option<&[u32]>) -> Result<Output> {
        let rows = shown.map_or(changes.len(), <[u32]>::len);
        if rows == 0 || !self.plan.needs_call() {
            return Ok(Output { revision: None, tables: self.tables.iter().map(|_| OutputRows::default()).collect() });
        }
        let some = shown.filter(|_| rows < changes.len()).map(|shown| shown.to_vec().into());
        let show = |&column: &usize| {
            let cells = &changes.columns[column];
            some.as_ref().map_or(Ok(cells.values.clone()), |some| cells.take(some).map(|cells| cells.values))
        };
        let columns = self.plan.reads.iter().map(show).collect::<Result<Vec<_>>>()?;
        self.transformer.apply(rows, &columns).map_err(|Rejection { message, row }| {
            match row.filter(|&row| row < rows) {
                Some(row) => fatal!("{message}").in_row(changes, shown.map_or(row, |shown| shown[row] as usize)),
                None => fatal!("{message}"),
            }
        })
    }

    /// Takes on a plan that has grown. Returns a cause if the target cannot convert its rows to the new types.
    fn revise(&mut self, plan: Plan) -> Result<Option<String>> {
        let column_stays =
            |old: &OutputColumn, new: &OutputColumn| old.name == new.name && old.content.kept() == new.content.kept();
        let table_grows = |old: &OutputTable, new: &OutputTable| {
            (&old.name, old.fan_out, &old.child_key) == (&new.name, new.fan_out, &new.child_key)
                && extends(&old.columns, &new.columns, column_stays)
        };
        let grows =
            self.plan.open && plan.reads == self.plan.reads && extends(&self.plan.tables, &plan.tables, table_grows);
        // The rows shown to the plugin were chosen for the old plan, and earlier rows would be missing from the table.
        if !grows || plan.tables[self.plan.tables.len()..].iter().any(|table| table.fan_out == FanOut::One) {
            return Err(fatal!(
                "its revision does more than add to an open plan; only columns, wider types and tables whose fan-out \
                 is not `one` may be added"
            ));
        }
        let mut tables = output_tables(&self.guise, &plan)?;
        let mut cause = None;
        for (old, new) in self.tables.iter().zip(&mut tables) {
            if let Some((old, new)) = old.columns.iter().zip(&new.columns).find(|(old, new)| !old.ty.widens_to(new.ty))
            {
                cause = Some(format!("column {} changed from {} to {}", old.name, old.ty, new.ty));
            }
            if old == new {
                *new = old.clone();
            }
        }
        (self.plan, self.tables) = (plan, tables);
        Ok(cause)
    }
}

fn extends<T>(old: &[T], new: &[T], stays: impl Fn(&T, &T) -> bool) -> bool {
    old.len() <= new.len() && old.iter().zip(new).all(|(old, new)| stays(old, new))
}
