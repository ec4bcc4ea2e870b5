//! The tables that a plugin's plan makes, once the plan has been checked.

use std::collections::BTreeSet;
use std::sync::Arc;

use tailrace_core::{
    Column, Content, Conversion, FanOut, Identity, OutputTable, Plan, Result, Table, TableName, fatal,
};

use crate::guise::Guise;

/// In all of one plan's tables.
const MOST_COLUMNS: usize = 65_536;

pub fn output_tables(guise: &Guise, plan: &Plan) -> Result<Vec<Arc<Table>>> {
    let input = &guise.table;
    let contents = || plan.tables.iter().flat_map(|table| &table.columns).map(|column| column.content);
    if contents().count().max(plan.reads.len()) > MOST_COLUMNS {
        return Err(fatal!("its plan has more than {MOST_COLUMNS} columns"));
    }
    let mentioned = contents().filter_map(Content::kept);
    if let Some(column) = mentioned.chain(plan.reads.iter().copied()).find(|&column| column >= input.columns.len()) {
        return Err(fatal!("its plan uses column {column}, and the table has only {}", input.columns.len()));
    }
    if contents().filter_map(Content::conversion).any(|conversion| !plan.reads.contains(&conversion.source)) {
        return Err(fatal!("its plan converts a column that it does not read"));
    }
    let is_cellwise = plan.is_cellwise();
    plan.tables.iter().map(|planned| output_table(guise, planned, is_cellwise).map(Arc::new)).collect()
}

fn output_table(guise: &Guise, planned: &OutputTable, is_cellwise: bool) -> Result<Table> {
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
    let keeps = |source| planned.columns.iter().any(|column| column.content == Content::Kept(source));
    let columns = planned.columns.iter().map(|column| {
        let (ty, id) = match column.content {
            // Of two copies of a column, the first is the one that the target follows by its number.
            Content::Kept(i) => (input.columns[i].ty, input.columns[i].id.filter(|&id| ids.insert(id))),
            // A cast is the same column, and stays a secret if a later transform makes it one.
            Content::Converted(Conversion { source, ty, is_revealing: true, .. }) if !keeps(source) => {
                (ty, input.columns[source].id.filter(|&id| ids.insert(id)))
            }
            Content::Computed(ty) | Content::Converted(Conversion { ty, .. }) => (ty, None),
        };
        Column { name: guise.true_name(&column.name).into(), ty, id }
    });
    Ok(Table {
        name,
        origin: input.origin.clone(),
        columns: columns.collect(),
        identity: output_identity(input, planned, is_cellwise)?,
        has_null_keys: input.has_null_keys,
        filtered: input.filtered || planned.fan_out == FanOut::AtMostOne,
        upcoming: [&input.upcoming[..], &planned.upcoming].concat(),
    })
}

fn output_identity(input: &Table, planned: &OutputTable, is_cellwise: bool) -> Result<Identity> {
    let follow = |key: &[usize]| -> Result<Vec<usize>> {
        let place = |&column: &usize| {
            let contents = || planned.columns.iter().map(|output| output.content);
            let stands_in =
                |conversion: Conversion| is_cellwise && conversion.source == column && conversion.is_one_to_one;
            let kept = contents().position(|content| content == Content::Kept(column));
            kept.or(contents().position(|content| content.conversion().is_some_and(stands_in))).ok_or_else(|| {
                fatal!(
                    "it drops or replaces the key column {}, without which updates and deletes cannot find their rows; \
                     keep the column, hide it with `mask` and method = \"hash\", or give the table another replica identity",
                    input.columns[column].name
                )
            })
        };
        key.iter().map(place).collect()
    };
    let is_computed = |&i: &usize| planned.columns.get(i).is_some_and(|column| column.content.kept().is_none());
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
