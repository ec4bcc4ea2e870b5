use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Type;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }

    /// The name in standard SQL. Unlike `Display`, it tells all tables apart.
    pub fn quoted(&self) -> String {
        format!("{}.{}", Self::quote(&self.schema), Self::quote(&self.name))
    }

    /// Any identifier in standard SQL.
    pub fn quote(identifier: &str) -> String {
        format!("\"{}\"", identifier.replace('"', "\"\""))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

/// The copy of a source table that rows descend from. All tables of one origin are copied, swapped in and held back
/// together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The kind of source, by Debezium's name for it.
    pub connector: String,
    pub database: String,
    pub table: TableName,
    /// The source's own number for the table, which a rename keeps.
    pub id: u64,
    /// When the copy began, which tells it from every other.
    pub copy: u64,
}

impl Origin {
    pub const FILE_CONNECTOR: &str = "file";

    /// Whether a renamed column can be told from one that was dropped for another. Files know columns only by name.
    pub fn shows_renames(&self) -> bool {
        self.connector != Self::FILE_CONNECTOR
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(flatten)]
    pub ty: Type,
    /// The source's own number for the column, which a rename keeps. A computed column has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
}

/// What a change points at. The numbers are indexes of columns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// One row for each key.
    Key(Vec<usize>),
    /// No key: the table is a count of each distinct row, and every old image is whole.
    Multiset,
    /// Rows that are replaced as a set for each `parent`, within which `index` tells them apart.
    Children { parent: Vec<usize>, index: Vec<usize> },
}

impl Identity {
    pub fn is_key(&self) -> bool {
        matches!(self, Self::Key(_))
    }

    /// The columns that tell all rows apart.
    pub fn key(&self) -> Vec<usize> {
        match self {
            Self::Children { parent, index } => [parent.as_slice(), index].concat(),
            _ => self.group().to_vec(),
        }
    }

    /// The columns by which rows are deleted, and so by which changes must stay in order.
    pub fn group(&self) -> &[usize] {
        match self {
            Self::Key(key) | Self::Children { parent: key, .. } => key,
            Self::Multiset => &[],
        }
    }
}

/// A table in one shape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    pub origin: Origin,
    pub columns: Vec<Column>,
    pub identity: Identity,
    /// A cell of the key may be NULL, which then counts as a value.
    pub has_null_keys: bool,
    /// A transform drops some rows, so an update may concern a row that the target lacks.
    pub filtered: bool,
    /// What the names of columns that a transform may yet add start with.
    pub upcoming: Vec<String>,
}

impl Table {
    /// The index of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// A table as its source has it.
    pub fn captured(origin: Origin, columns: Vec<Column>, identity: Identity) -> Self {
        let name = origin.table.clone();
        Self { name, origin, columns, identity, has_null_keys: false, filtered: false, upcoming: Vec::new() }
    }
}
