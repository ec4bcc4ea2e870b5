//! The tables and changes that a part is run on, from `tests/shapes`. `main.toml` explains each setting.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use tailrace_tests::repository;

use crate::parts::Part;

pub const MAIN: &str = "main";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    pub note: String,
    #[serde(default)]
    pub also: Vec<Part>,
    pub tables: u64,
    pub rows: u64,
    load_rows: Option<u64>,
    pub changes: u64,
    pub transaction: u64,
    mix: Mix,
    pub rate: u64,
    key_type: String,
    key: String,
    pub keyless: bool,
    repeat: u32,
    columns: String,
    values: String,
    update: String,
    before: String,
    pub filter: String,
    pub exclude: String,
    pub split: String,
    pub source: String,
    pub sink: String,
}

#[derive(Clone, Deserialize)]
struct Mix {
    updates: u64,
    inserts: u64,
    deletes: u64,
}

impl Shape {
    /// The main one first.
    pub fn names() -> Vec<String> {
        let stem = |file: fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned());
        let mut names: Vec<_> = fs::read_dir(folder()).unwrap().filter_map(|file| stem(file.unwrap())).collect();
        names.sort_by_key(|name| (name != MAIN, name.clone()));
        names
    }

    pub fn read(name: &str, scale: f64) -> Self {
        let read = |name| -> toml::Table {
            let text = fs::read_to_string(folder().join(format!("{name}.toml")));
            let text = text.unwrap_or_else(|_| panic!("there is no shape {name}, only {:?}", Self::names()));
            text.parse().unwrap_or_else(|error| panic!("{name}.toml: {error}"))
        };
        let mut settings = read(MAIN);
        settings.retain(|key, _| key != "also" && key != "load_rows");
        settings.extend(read(name));
        let shape: Self = settings.try_into().unwrap_or_else(|error| panic!("{name}.toml: {error}"));

        let scaled = |count: u64| (count as f64 * scale).ceil() as u64;
        // The updates of a transaction are of distinct even rows.
        let rows = |count| scaled(count).max(2 * shape.transaction * shape.tables).next_multiple_of(2 * shape.tables);
        Self {
            name: name.into(),
            rows: rows(shape.rows),
            load_rows: shape.load_rows.map(rows),
            changes: shape.whole_turns(scaled(shape.changes), shape.transaction),
            ..shape
        }
    }

    pub fn with_rows(&self, rows: u64) -> Self {
        Self { rows, ..self.clone() }
    }

    pub fn load_rows(&self) -> u64 {
        self.load_rows.unwrap_or(self.rows)
    }

    /// Rounds up, so that each table has as many transactions.
    pub fn whole_turns(&self, changes: u64, transaction: u64) -> u64 {
        changes.max(1).next_multiple_of(transaction * self.tables)
    }

    pub fn table_names(&self) -> Vec<String> {
        (0..self.tables).map(|index| format!("public.t{index}")).collect()
    }

    /// Makes the tables, with the same rows each time.
    pub fn sql(&self) -> String {
        let repeated = |text: &str| -> String {
            let copies = |line: &str| if line.contains("{i}") { self.repeat } else { 1 };
            let lines = text.lines().flat_map(|line| (1..=copies(line)).map(|i| line.replace("{i}", &i.to_string())));
            lines.map(|line| line + "\n").collect()
        };
        let settings = [
            ("before", self.before.clone()),
            ("key_type", self.key_type.clone()),
            ("key", self.key.clone()),
            ("columns", repeated(&self.columns)),
            ("values", repeated(&self.values)),
            ("update", self.update.clone()),
            ("identity", if self.keyless { "REPLICA IDENTITY FULL" } else { "ADD PRIMARY KEY (id)" }.into()),
            ("tables", self.tables.to_string()),
            ("table_rows", (self.rows / self.tables).to_string()),
            ("updates", self.mix.updates.to_string()),
            ("inserts", self.mix.inserts.to_string()),
            ("deletes", self.mix.deletes.to_string()),
        ];
        let fill = |sql: String, (name, value): &(&str, String)| sql.replace(&format!("{{{name}}}"), value);
        settings.iter().fold(include_str!("workload.sql").into(), fill)
    }
}

fn folder() -> PathBuf {
    repository().join("tests/shapes")
}
