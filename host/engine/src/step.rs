//! One plugin on one table in one shape: checks its plan, calls it, and follows what it discovers.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{
    Changes, Column, Content, FanOut, Identity, Output, OutputColumn, OutputRows, OutputTable, Plan, Result, Spoiled,
    Table, TableName, Transformer, fatal,
};

use crate::chain::Outputs;
use crate::guise::{Fitting, Guise, Known};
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
    tables: Vec<Arc<Table>>,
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

    fn work(&self) -> Work {
        let computed = |table: &OutputTable| {
            let computed = table.columns.iter().filter(|column| kept_column(column.content).is_none());
            (table.name.clone(), computed.map(|column| column.name.clone()).collect())
        };
        let reads = self.plan.reads.iter().map(|&column| self.guise.table.columns[column].clone());
        Work(reads.collect(), self.plan.tables.iter().map(computed).collect())
    }

    pub fn apply(&mut self, changes: Changes, learnt: &mut Learnt) -> Result<Outputs> {
        let (changes, has_rows) = (self.guise.put_on(changes), learnt.work.is_some());
        let is_other_work = !self.is_on_record && learnt.work.as_ref().is_some_and(|work| *work != self.work());
        let mut cause = is_other_work.then(|| "the columns that a transform reads or makes have changed".to_string());
        let rewrite = Rewrite::new(&changes, &self.plan);
        let output = self.call(&changes, &rewrite)?;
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
            let (batch, blind) = rewrite.output(planned, table.clone(), rows)?;
            outputs.batches.push(batch);
            outputs.spoiled =
                outputs.spoiled.or(blind.map(|row| Spoiled::for_lack_of_cells(origin, &changes.describe(row))));
        }
        Ok(outputs)
    }

    fn call(&mut self, changes: &Changes, rewrite: &Rewrite) -> Result<Output> {
        let is_projection = |table: &OutputTable| {
            table.fan_out == FanOut::One && table.columns.iter().all(|column| kept_column(column.content).is_some())
        };
        let nothing_to_do = self.plan.reads.is_empty() && self.plan.tables.iter().all(is_projection);
        if nothing_to_do || rewrite.shown().is_empty() {
            return Ok(Output { revision: None, tables: self.tables.iter().map(|_| OutputRows::default()).collect() });
        }
        let columns = self.plan.reads.iter().map(|&column| rewrite.show(column)).collect::<Result<Vec<_>>>()?;
        self.transformer.apply(rewrite.shown().len(), &columns).map_err(|rejection| {
            let row = rejection.row.and_then(|row| rewrite.shown().get(row));
            let at = row.map(|&row| format!("in {}: ", changes.describe(row as usize))).unwrap_or_default();
            fatal!("{at}{}", rejection.message)
        })
    }

    /// Takes on a plan that has grown. Returns a cause if the target cannot convert its rows to the new types.
    fn revise(&mut self, plan: Plan) -> Result<Option<String>> {
        let column_stays = |old: &OutputColumn, new: &OutputColumn| {
            old.name == new.name && kept_column(old.content) == kept_column(new.content)
        };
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

fn kept_column(content: Content) -> Option<usize> {
    match content {
        Content::Kept(column) => Some(column),
        Content::Computed(_) => None,
    }
}

fn output_tables(guise: &Guise, plan: &Plan) -> Result<Vec<Arc<Table>>> {
    let input = &guise.table;
    let mentioned =
        plan.tables.iter().flat_map(|table| &table.columns).filter_map(|column| kept_column(column.content));
    if let Some(column) = mentioned.chain(plan.reads.iter().copied()).find(|&column| column >= input.columns.len()) {
        return Err(fatal!("its plan uses column {column}, and the table has only {}", input.columns.len()));
    }
    plan.tables.iter().map(|planned| output_table(guise, planned).map(Arc::new)).collect()
}

fn output_table(guise: &Guise, planned: &OutputTable) -> Result<Table> {
    let input = &guise.table;
    let name = TableName::new(&input.name.schema, &planned.name);
    let mut names = BTreeSet::new();
    let is_bad = |name: &str| name.is_empty() || name.contains('\0');
    if is_bad(&planned.name)
        || planned.columns.iter().any(|column| is_bad(&column.name) || !names.insert(guise.true_name(&column.name)))
    {
        return Err(fatal!("its plan for {name} has a name that is empty, repeated or holds a NUL"));
    }
    if planned.columns.is_empty() {
        return Err(fatal!("it leaves {name} with no columns; exclude the table at the source"));
    }
    let mut ids = BTreeSet::new();
    let columns = planned.columns.iter().map(|column| {
        let (ty, id) = match column.content {
            // Of two copies of a column, the first is the one that the target follows by its number.
            Content::Kept(i) => (input.columns[i].ty, input.columns[i].id.filter(|&id| ids.insert(id))),
            Content::Computed(ty) => (ty, None),
        };
        Column { name: guise.true_name(&column.name).into(), ty, id }
    });
    Ok(Table {
        name,
        origin: input.origin.clone(),
        columns: columns.collect(),
        identity: output_identity(input, planned)?,
        has_null_keys: input.has_null_keys,
        filtered: input.filtered || planned.fan_out == FanOut::AtMostOne,
        upcoming: [&input.upcoming[..], &planned.upcoming].concat(),
    })
}

fn output_identity(input: &Table, planned: &OutputTable) -> Result<Identity> {
    let follow = |key: &[usize]| -> Result<Vec<usize>> {
        let place = |&column: &usize| {
            planned.columns.iter().position(|output| output.content == Content::Kept(column)).ok_or_else(|| {
                fatal!(
                    "it drops or replaces the key column {}, without which updates and deletes cannot find their rows; \
                     keep the column, or give the table another replica identity",
                    input.columns[column].name
                )
            })
        };
        key.iter().map(place).collect()
    };
    let is_computed = |&i: &usize| planned.columns.get(i).is_some_and(|column| kept_column(column.content).is_none());
    let many = planned.fan_out == FanOut::Many;
    if many == planned.child_key.is_empty() || !planned.child_key.iter().all(is_computed) {
        return Err(fatal!("a child table, and no other, needs computed columns as its child key"));
    }
    Ok(match &input.identity {
        Identity::Multiset if many => return Err(fatal!("it makes child rows, which need a parent with a key")),
        Identity::Multiset => Identity::Multiset,
        Identity::Key(key) if many => Identity::Children { parent: follow(key)?, index: planned.child_key.clone() },
        Identity::Key(key) => Identity::Key(follow(key)?),
        Identity::Children { parent, index } => {
            Identity::Children { parent: follow(parent)?, index: [follow(index)?, planned.child_key.clone()].concat() }
        }
    })
}
