//! One plugin on one table in one shape: checks its plan, calls it, and follows what it discovers.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{
    Changes, Column, Content, FanOut, Identity, Output, OutputColumn, OutputRows, OutputTable, Plan, Plugin, Result,
    Table, TableName, Transformer, fatal,
};

use crate::chain::Outputs;
use crate::rewrite::Rewrite;

/// What a step keeps in the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Learnt {
    discovered: Option<String>,
    /// The columns that were read for the rows of this copy, once there are rows.
    read: Option<Vec<Column>>,
    pub withheld: Option<Withheld>,
    #[serde(skip)]
    pub changed: bool,
}

/// The columns of a table that a plugin neither reads nor keeps.
#[derive(Serialize, Deserialize)]
pub struct Withheld {
    pub table: TableName,

    pub columns: Vec<Column>,
}

impl Learnt {
    pub fn for_new_copy(&self) -> Self {
        Self { discovered: self.discovered.clone(), ..Self::default() }
    }
}

pub struct Step {
    input: Arc<Table>,
    plan: Plan,
    tables: Vec<Arc<Table>>,
    transformer: Box<dyn Transformer>,
}

impl Step {
    pub fn prepare(plugin: &dyn Plugin, input: Arc<Table>, learnt: &mut Learnt) -> Result<Self> {
        let (plan, transformer) = plugin.prepare(&input, learnt.discovered.as_deref())?;
        let tables = output_tables(&input, &plan)?;
        let kept = plan.tables.iter().flat_map(|table| &table.columns).map(|column| column.content);
        let used: BTreeSet<_> = kept.filter_map(kept_column).chain(plan.reads.iter().copied()).collect();
        let withheld = input.columns.iter().enumerate().filter(|(i, _)| !used.contains(i));
        let columns = withheld.map(|(_, column)| column.clone()).collect();
        learnt.withheld = Some(Withheld { table: input.name.clone(), columns });
        learnt.changed = true;
        Ok(Self { input, plan, tables, transformer })
    }

    pub fn takes(&self, table: &Arc<Table>) -> bool {
        self.input == *table
    }

    pub fn apply(&mut self, changes: &Changes, learnt: &mut Learnt) -> Result<Outputs> {
        let rewrite = Rewrite::new(changes, &self.plan);
        let output = self.call(changes, &rewrite)?;
        let mut cause = None;
        if let Some((plan, discovered)) = output.revision {
            cause = self.revise(plan)?.filter(|_| learnt.read.is_some());
            (learnt.discovered, learnt.changed) = (Some(discovered), true);
        }
        let read = || self.plan.reads.iter().map(|&i| &self.input.columns[i]);
        if !changes.is_empty() && !learnt.read.as_ref().is_some_and(|before| before.iter().eq(read())) {
            if learnt.read.replace(read().cloned().collect()).is_some() {
                cause = Some("the columns that a transform reads have changed".into());
            }
            learnt.changed = true;
        }
        let mut batches = Vec::new();
        for ((planned, table), rows) in self.plan.tables.iter().zip(&self.tables).zip(output.tables) {
            let (batch, blind) = rewrite.output(planned, table.clone(), rows)?;
            batches.push(batch);
            cause = cause.or(blind.map(|row| {
                format!(
                    "a transform needs a large value that the source left out of an update to {}; REPLICA IDENTITY \
                     FULL on the table avoids this",
                    changes.describe(row)
                )
            }));
        }
        Ok(Outputs { batches, spoiled: cause })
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
        let mut tables = output_tables(&self.input, &plan)?;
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

fn output_tables(input: &Table, plan: &Plan) -> Result<Vec<Arc<Table>>> {
    let mentioned =
        plan.tables.iter().flat_map(|table| &table.columns).filter_map(|column| kept_column(column.content));
    if let Some(column) = mentioned.chain(plan.reads.iter().copied()).find(|&column| column >= input.columns.len()) {
        return Err(fatal!("its plan uses column {column}, and the table has only {}", input.columns.len()));
    }
    plan.tables.iter().map(|planned| output_table(input, planned).map(Arc::new)).collect()
}

fn output_table(input: &Table, planned: &OutputTable) -> Result<Table> {
    let name = TableName::new(&input.name.schema, &planned.name);
    let mut names = BTreeSet::new();
    let is_bad = |name: &str| name.is_empty() || name.contains('\0');
    if is_bad(&planned.name) || planned.columns.iter().any(|column| is_bad(&column.name) || !names.insert(&column.name))
    {
        return Err(fatal!("its plan for {name} has a name that is empty, repeated or holds a NUL"));
    }
    if planned.columns.is_empty() {
        return Err(fatal!("it leaves {name} with no columns; exclude the table at the source"));
    }
    let columns = planned.columns.iter().map(|column| match column.content {
        Content::Kept(i) => Column { name: column.name.clone(), ..input.columns[i].clone() },
        Content::Computed(ty) => Column { name: column.name.clone(), ty, id: None },
    });
    Ok(Table {
        name,
        origin: input.origin.clone(),
        columns: columns.collect(),
        identity: output_identity(input, planned)?,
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
