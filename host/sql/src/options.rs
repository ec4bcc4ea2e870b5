//! What the user has chosen for a target.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tailrace_core::{Table, TableName};

use crate::layout::{Layout, Mode, SourceColumn};

#[derive(Clone)]
pub struct Options {
    pub pipeline: String,
    /// Takes the place of each source table's schema.
    pub schema: Option<String>,
    pub interval: Duration,
    pub cycle_bytes: usize,
    /// A cycle's changes beyond this wait on disk.
    pub memory_bytes: usize,
    pub spill_folder: PathBuf,
    pub commits: Commits,
    /// Mirrors take changes one by one, in the source's order. It needs `Commits::Cycle`.
    pub is_continuous: bool,
    /// Other pipelines share the tables, and this column holds the name of each row's.
    pub source_column: Option<String>,
    /// Find every row that the target refuses, and not just the first. It needs `Commits::Cycle`.
    pub finds_all_rejected: bool,
    /// By `schema.table`, as the transforms leave it.
    pub tables: BTreeMap<String, TableOptions>,
}

/// What one of the target's transactions holds.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Commits {
    #[default]
    Cycle,
    Table,
    Statement,
}

#[derive(Clone, Default)]
pub struct TableOptions {
    /// Without one, that of the source table which it comes of.
    pub mode: Option<Mode>,
    /// `table` or `schema.table`.
    pub name: Option<String>,
    /// The user has made the table.
    pub is_users: bool,
    pub sort: Vec<String>,
    pub partition: Vec<String>,
}

impl Options {
    pub fn new(pipeline: &str) -> Self {
        Self {
            pipeline: pipeline.into(),
            schema: None,
            interval: Duration::from_millis(250),
            cycle_bytes: 30 << 20,
            memory_bytes: 80 << 20,
            spill_folder: std::env::temp_dir(),
            commits: Commits::Cycle,
            is_continuous: false,
            source_column: None,
            finds_all_rejected: false,
            tables: BTreeMap::new(),
        }
    }

    /// The name that a table is to have in the target, unless that is too long or taken.
    pub fn destination(&self, table: &TableName) -> TableName {
        let given = self.tables.get(&table.to_string()).and_then(|options| options.name.as_deref());
        match given.and_then(|name| name.split_once('.')) {
            Some((schema, name)) => TableName::new(schema, name),
            None => TableName::new(self.schema.as_deref().unwrap_or(&table.schema), given.unwrap_or(&table.name)),
        }
    }

    pub(crate) fn of(&self, table: &Table) -> TableOptions {
        self.tables.get(&table.name.to_string()).cloned().unwrap_or_default()
    }

    pub(crate) fn layout(&self, table: &Table) -> Layout {
        let TableOptions { mode, name, is_users, .. } = self.of(table);
        let inherited = self.tables.get(&table.origin.table.to_string()).and_then(|origin| origin.mode);
        let source = self.source_column.clone().map(|name| SourceColumn { name, value: self.pipeline.clone() });
        Layout { mode: mode.or(inherited).unwrap_or_default(), name, is_users, source }
    }
}
