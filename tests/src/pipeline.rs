//! A pipeline file in a folder of its own, and the commands that take it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use toml::{Table, Value};

use crate::scratch::Scratch;
use crate::{Database, Kafka, Outcome, Process, Relay, Rows, checksum, ensure, paths};

const FILE: &str = "pipeline.toml";

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Direct,
    /// Through the shared broker.
    Kafka,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Duckdb,
    Postgres,
}

pub struct Pipeline {
    /// The target, unless that is DuckDB.
    pub postgres: Option<Arc<Database>>,
    folder: Scratch,
    variables: Vec<(String, String)>,
}

impl Pipeline {
    /// Named after the database, and taking all of its schema `public`.
    pub fn new(source: &Database, route: Route) -> Self {
        let pipeline = Self::from_text(&format!(
            "name = '{}'
             source = {{ type = 'postgres', url = '{}', tables = ['public.*'] }}
             target = {{ type = 'duckdb', path = 'target.duckdb' }}",
            source.name,
            source.url()
        ));
        match route {
            Route::Direct => pipeline,
            Route::Kafka => pipeline.through(Kafka::shared()),
        }
    }

    pub fn from_text(text: &str) -> Self {
        let folder = Scratch::new("pipeline");
        folder.write(FILE, text);
        Self { postgres: None, folder, variables: Vec::new() }
    }

    /// A Postgres target is a new database on the source's server.
    pub fn on(self, target: Target, source: &Database) -> Self {
        match target {
            Target::Duckdb => self,
            Target::Postgres => self.into_postgres(Database::on(source.server.clone()).into()),
        }
    }

    pub fn into_postgres(mut self, target: Arc<Database>) -> Self {
        let mut config = self.config();
        config.get_mut("target").and_then(Value::as_table_mut).map(|target| target.remove("path"));
        self.folder.write(FILE, config.to_string());
        self.configure(&format!("target = {{ type = 'postgres', url = '{}' }}", target.url()));
        self.postgres = Some(target);
        self
    }

    pub fn target(&self) -> Target {
        if self.postgres.is_some() { Target::Postgres } else { Target::Duckdb }
    }

    pub fn through(self, kafka: &Kafka) -> Self {
        self.with(&format!("kafka.brokers = '{}'", kafka.brokers))
    }

    /// Reaches the source through `relay`.
    pub fn behind(self, relay: &Relay, source: &Database) -> Self {
        self.with(&format!("source.url = '{}'", source.url_at(relay.port)))
    }

    pub fn with(self, toml: &str) -> Self {
        self.configure(toml);
        self
    }

    /// Sets an environment variable for every command.
    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Merges `toml` into the file, table by table. Any other value replaces what was there.
    pub fn configure(&self, toml: &str) {
        let mut config = self.config();
        merge(&mut config, toml.parse().unwrap_or_else(|error| panic!("{error}")));
        self.folder.write(FILE, config.to_string());
    }

    fn config(&self) -> Table {
        fs::read_to_string(self.file()).unwrap().parse().unwrap()
    }

    pub fn file(&self) -> PathBuf {
        self.folder().join(FILE)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `tailrace` with no arguments, in the pipeline's folder.
    pub fn tailrace(&self) -> Command {
        let mut command = paths::tailrace();
        command.current_dir(self.folder()).envs(self.variables.clone());
        command
    }

    /// Starts `tailrace VERB FILE ARGUMENTS`.
    pub fn spawn(&self, verb: &str, arguments: &[&str]) -> Process {
        Process::spawn(self.prepare(verb).args(arguments))
    }

    /// `tailrace VERB FILE`, not yet started.
    pub fn prepare(&self, verb: &str) -> Command {
        let mut command = self.tailrace();
        command.args([verb, FILE]);
        command
    }

    #[track_caller]
    pub fn command(&self, verb: &str, arguments: &[&str]) -> Outcome {
        self.spawn(verb, arguments).wait()
    }

    pub fn start(&self) -> Process {
        self.spawn("run", &[])
    }

    #[track_caller]
    pub fn check(&self) -> Outcome {
        self.command("check", &[])
    }

    #[track_caller]
    pub fn run_once(&self) -> Outcome {
        self.command("run", &["--once"])
    }

    pub fn query(&self, sql: &str) -> Result<Rows, String> {
        let outcome = self.command("query", &[sql, "--format", "csv"]);
        ensure(outcome.status.success(), outcome.to_string())?;
        Ok(Rows::from_csv(&outcome.stdout))
    }

    /// Whether a table has the same columns and rows in the target as in the source, compared as text.
    pub fn mirrors(&self, source: &Database, table: &str) -> Result<(), String> {
        let as_text: Vec<_> = source.columns(table).iter().map(|column| format!("{column}::text")).collect();
        let expected = source.rows(&format!("SELECT {} FROM {table}", as_text.join(", ")));
        let actual = self.query(&format!("SELECT * FROM {table}"))?;
        ensure(actual.header == expected.header, format!("{table} has {}, not {}", actual.header, expected.header))?;
        actual.are(&expected.lines).map_err(|complaint| format!("{table}: {complaint}"))
    }

    /// As [`Self::mirrors`] for a large table: by its count and the sum of its rows' hashes.
    pub fn mirrors_by_checksum(&self, source: &Database, table: &str) -> Result<(), String> {
        let columns = source.columns(table);
        let query = |engine| format!("SELECT {} FROM {table}", checksum(engine, &columns));
        let (expected, actual) = (source.rows(&query(Target::Postgres)), self.query(&query(self.target()))?);
        actual.are(&expected.lines).map_err(|complaint| format!("{table}: {complaint}"))
    }
}

fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            (_, value) => _ = into.insert(key, value),
        }
    }
}
