//! What the target has, whoever has made it.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_core::{Result, TableName};

use crate::{Client, Dialect};

/// A table's columns by their folded names, each with its own spelling and its type.
pub type Columns = BTreeMap<String, (String, String)>;

pub fn folded(dialect: &dyn Dialect, name: &TableName) -> TableName {
    TableName::new(dialect.fold(&name.schema), dialect.fold(&name.name))
}

pub fn list_tables(client: &mut dyn Client) -> Result<Vec<TableName>> {
    let rows = client.query(&client.dialect().list_tables())?;
    Ok(rows.into_iter().map(|row| TableName::new(&row[0], &row[1])).collect())
}

/// By the tables' folded names.
pub fn list_columns(client: &mut dyn Client, table: Option<&TableName>) -> Result<BTreeMap<TableName, Columns>> {
    let (rows, dialect) = (client.query(&client.dialect().list_columns(table))?, client.dialect());
    let mut tables = BTreeMap::<_, Columns>::new();
    for row in rows {
        let columns = tables.entry(folded(dialect, &TableName::new(&row[0], &row[1]))).or_default();
        columns.insert(dialect.fold(&row[2]), (row[2].clone(), row[3].clone()));
    }
    Ok(tables)
}

/// Empty if there is no such table.
pub fn columns_of(client: &mut dyn Client, table: &TableName) -> Result<Columns> {
    Ok(list_columns(client, Some(table))?.remove(&folded(client.dialect(), table)).unwrap_or_default())
}

/// The foreign keys, each as the child and the parent, folded.
#[derive(Clone, Default)]
pub struct References(Vec<(TableName, TableName)>);

impl References {
    pub fn read(client: &mut dyn Client) -> Result<Self> {
        let rows = client.query(&client.dialect().list_references())?;
        let name = |parts: &[String]| folded(client.dialect(), &TableName::new(&parts[0], &parts[1]));
        Ok(Self(rows.iter().map(|row| (name(&row[..2]), name(&row[2..]))).collect()))
    }

    /// Outside a cycle of keys, it is higher for a child than for its parent.
    pub fn rank(&self, table: &TableName) -> usize {
        reachable(table, |child, found| found.extend(self.0.iter().filter(|key| key.0 == *child).map(|key| &key.1)))
            .len()
    }

    /// The table and all that keys join it to, however indirectly.
    pub fn relatives<'a>(&'a self, table: &'a TableName) -> BTreeSet<&'a TableName> {
        reachable(table, |table, found| {
            found.extend(
                self.0.iter().filter(|key| key.0 == *table || key.1 == *table).flat_map(|key| [&key.0, &key.1]),
            );
        })
    }

    /// The tables that refer to this one, however indirectly.
    pub fn descendants<'a>(&'a self, table: &'a TableName) -> BTreeSet<&'a TableName> {
        let children =
            |parent: &TableName| Vec::from_iter(self.0.iter().filter(|key| key.1 == *parent).map(|key| &key.0));
        children(table)
            .into_iter()
            .flat_map(|child| reachable(child, |parent, found| found.extend(children(parent))))
            .collect()
    }

    pub fn refers_to_itself(&self, table: &TableName) -> bool {
        self.0.iter().any(|key| key.0 == *table && key.1 == *table)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn reachable<'a>(start: &'a TableName, step: impl Fn(&TableName, &mut Vec<&'a TableName>)) -> BTreeSet<&'a TableName> {
    let (mut seen, mut found) = (BTreeSet::new(), vec![start]);
    while let Some(table) = found.pop() {
        if seen.insert(table) {
            step(table, &mut found);
        }
    }
    seen
}
