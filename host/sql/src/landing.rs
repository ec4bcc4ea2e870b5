//! Where and under which names a pipeline's tables are in the target.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Identity, Origin, Table, TableName};

use crate::layout::{Clock, Layout};
use crate::{Dialect, Field};

/// The tables of one copy of one source table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Family {
    pub origin: Origin,
    pub tables: Vec<Landed>,
    pub upkeep: Upkeep,
    /// Of a copy: it has all its rows, and waits to be handed over.
    pub is_whole: bool,
    /// Of a copy: the time of its latest row or change.
    pub latest: i64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Upkeep {
    Kept,
    /// It waits for a copy.
    Stale,
    /// It is no longer captured, so the user may have put something else in its place.
    Retired,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Landed {
    /// Its name in the pipeline.
    pub source: TableName,
    /// Its name in the target.
    pub name: TableName,
    /// Where its rows are until its copy is handed over.
    pub shadow: Option<TableName>,
    /// That of the table called `name`.
    pub chosen: Layout,
    pub columns: Vec<LandedColumn>,
    pub has_null_keys: bool,
    /// The columns that it is to have, while it has yet to drop or rename some.
    pub wanted: Option<Vec<Column>>,
    pub is_indexed: bool,
    /// The name of the index on its key, if the pipeline has made one.
    pub key_index: Option<String>,
    pub clock: Clock,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LandedColumn {
    /// As the pipeline has it, but with the type that it has been widened to.
    pub source: Column,
    pub name: String,
    /// What values are cast to, where someone else has given the column another type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_as: Option<String>,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Cell,
    /// With its place in the key, or in the parent's.
    Key(usize),
    /// It tells a parent's children apart.
    Index,
    /// The table has no key, and its index covers this column.
    Hashed,
}

impl Family {
    pub fn new(origin: Origin) -> Self {
        Self { origin, tables: Vec::new(), upkeep: Upkeep::Kept, is_whole: false, latest: 0 }
    }
}

impl LandedColumn {
    pub fn new(name: String, source: Column) -> Self {
        Self { source, name, stored_as: None, role: Role::Cell }
    }
}

/// `wanted`, or else the first of `wanted_2`, `wanted_3` and so on that is free, cut to fit.
pub fn free_name(wanted: &str, dialect: &dyn Dialect, is_taken: impl Fn(&str) -> bool) -> String {
    let with = |suffix: String| {
        format!("{}{suffix}", &wanted[..wanted.floor_char_boundary(dialect.longest_name() - suffix.len())])
    };
    let suffixes = std::iter::once(String::new()).chain((2..).map(|n| format!("_{n}")));
    suffixes.map(with).find(|name| !is_taken(name)).expect("the numbers have no end")
}

pub fn create_table(dialect: &dyn Dialect, name: &TableName, fields: &[Field]) -> String {
    let column = |field: &Field| format!("{} {}", dialect.identifier(&field.name), dialect.column_type(field.ty));
    format!("{} ({})", dialect.create_table(name), fields.iter().map(column).collect::<Vec<_>>().join(", "))
}

impl Landed {
    /// It has no columns until it is fitted.
    pub fn new(table: &Table, name: TableName, shadow: Option<TableName>, chosen: Layout) -> Self {
        let (source, has_null_keys, (columns, wanted, is_indexed, key_index, clock)) =
            (table.name.clone(), table.has_null_keys, Default::default());
        Self { source, name, shadow, chosen, columns, has_null_keys, wanted, is_indexed, key_index, clock }
    }

    pub fn place(&self) -> &TableName {
        self.shadow.as_ref().unwrap_or(&self.name)
    }

    /// That of the table at `place`.
    pub fn layout(&self) -> &Layout {
        const PLAIN: &Layout = &Layout::PLAIN;
        if self.shadow.is_some() { PLAIN } else { &self.chosen }
    }

    /// A source's column is known by its number, and a computed one by its name.
    pub fn find(&self, column: &Column) -> Option<usize> {
        let by_id = column.id.and_then(|id| self.columns.iter().position(|landed| landed.source.id == Some(id)));
        by_id.or_else(|| {
            self.columns.iter().position(|landed| landed.source.id.is_none() && landed.source.name == column.name)
        })
    }

    /// The shape of the rows that it holds.
    pub fn table(&self, origin: &Origin) -> Arc<Table> {
        let with_role = |role| {
            self.columns.iter().enumerate().filter(move |(_, column)| column.role == role).map(|(place, _)| place)
        };
        let (key, index): (Vec<_>, Vec<_>) =
            ((0..).map_while(|n| with_role(Role::Key(n)).next()).collect(), with_role(Role::Index).collect());
        let identity = match (key.is_empty(), index.is_empty()) {
            (true, _) => Identity::Multiset,
            (false, true) => Identity::Key(key),
            (false, false) => Identity::Children { parent: key, index },
        };
        let table = Table::captured(
            origin.clone(),
            self.columns.iter().map(|column| column.source.clone()).collect(),
            identity,
        );
        Arc::new(Table { name: self.source.clone(), has_null_keys: self.has_null_keys, ..table })
    }

    /// Whether the rows of this table can be found by the keys of `newer`.
    pub fn has_key_of(&self, newer: &Self) -> bool {
        let (old, new) = (Vec::from_iter(self.key()), Vec::from_iter(newer.key()));
        let is_same = |(old, new): (&&LandedColumn, &&LandedColumn)| {
            (&old.name, old.role) == (&new.name, new.role) && old.source.ty.widens_to(new.source.ty)
        };
        (self.has_null_keys, old.len()) == (newer.has_null_keys, new.len()) && old.iter().zip(&new).all(is_same)
    }

    pub fn key(&self) -> impl Iterator<Item = &LandedColumn> {
        self.columns.iter().filter(|column| matches!(column.role, Role::Key(_) | Role::Index))
    }
}
