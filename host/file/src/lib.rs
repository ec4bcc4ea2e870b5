//! Reads tables from files: CSV, JSON Lines of plain rows, and JSON Lines of Debezium change events.
//!
//! The files are read in passes, so that no rows are held. The *survey* finds the tables, their columns and their
//! types. *Settling* checks the values and keys, and finds the events whose rows are left in the end. Each later pass
//! decodes rows into batches. Every pass must see the very bytes that the survey saw, or it fails.

mod admin;
mod batches;
mod csv;
mod debezium;
mod files;
mod folder;
mod infer;
mod json;
mod layout;
mod lines;
mod logical;
mod number;
mod record;
mod render;
mod settle;
mod source;
mod survey;
mod temporal;
#[cfg(test)]
mod tests;
mod type_name;
mod value;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use tailrace_core::{Patterns, TableName, Type};

pub use admin::FileAdmin;
pub use files::Files;
pub use folder::Folder;
pub use render::{render_cell, render_changes};
pub use source::FileSource;
pub use type_name::parse_type;

const LONGEST_LINE: usize = 64 << 20;
const MOST_COLUMNS: usize = 4096;
const MOST_TABLES: usize = 10_000;
const DEEPEST_JSON: usize = 512;

#[derive(Clone)]
pub struct Config {
    /// A file, or a folder of them.
    pub path: PathBuf,
    pub tables: Patterns,
    pub exclude: Patterns,
    /// By `schema.table`.
    pub settings: BTreeMap<String, Settings>,
    /// A file that capture locks while it runs, for other commands to see.
    pub lock: Option<PathBuf>,
}

/// What the files cannot say of a table.
#[derive(Clone, Default, Serialize)]
pub struct Settings {
    /// An empty one says that the table has none, and that its old images are whole.
    pub key: Option<Vec<String>>,
    pub types: BTreeMap<String, Type>,
}

impl Config {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let (tables, (exclude, settings)) = (vec!["*".to_string()].into(), Default::default());
        Self { path: path.into(), tables, exclude, settings, lock: None }
    }

    fn selects(&self, table: &TableName) -> bool {
        self.tables.matches(table) && !self.exclude.matches(table)
    }

    fn digest(&self) -> String {
        digest(&(&self.tables, &self.exclude, &self.settings))
    }
}

fn digest(value: &impl Serialize) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(value).unwrap_or_default()))
}
