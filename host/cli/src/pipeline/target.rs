//! The target's part of the wiring.

use std::path::PathBuf;

use tailrace_core::{Result, State, fatal};
use tailrace_duckdb::{Access, DuckDb};
use tailrace_postgres_target::PostgresTarget;
use tailrace_sql::{Answer, Client, Commits, Inspector, Nested, Options, SqlSink, TableOptions};

use super::Pipeline;
use crate::spec::{OnError, TableSpec, TargetKind, TargetMode, TargetSpec};

pub(super) enum Address<'a> {
    Duckdb(PathBuf),
    /// It may hold a password.
    Postgres(&'a str),
}

impl Pipeline {
    pub fn requests_path(&self) -> Result<PathBuf> {
        self.beside_target("requests")
    }

    /// A file by which the commands on this machine reach each other. For a server, it is beside the pipeline's file.
    pub(super) fn beside_target(&self, ending: &str) -> Result<PathBuf> {
        let neighbour = match self.address()? {
            Address::Duckdb(path) => path,
            Address::Postgres(_) => self.path.clone(),
        };
        let moved = self.target_spec()?.state_path.as_ref().zip(neighbour.file_name());
        let moved = moved.map(|(folder, name)| self.folder.join(folder).join(name));
        Ok(moved.unwrap_or(neighbour).with_added_extension(format!("{}.{ending}", self.spec.name.0)))
    }

    pub(super) fn address(&self) -> Result<Address<'_>> {
        let TargetSpec { kind, path, url, .. } = self.target_spec()?;
        Ok(match kind {
            TargetKind::Duckdb => Address::Duckdb(self.folder.join(path.clone().unwrap_or_default())),
            TargetKind::Postgres => Address::Postgres(url.as_deref().unwrap_or_default()),
        })
    }

    /// Whether commands on this machine can read the target, and reach the process that captures for it.
    pub fn is_target_here(&self) -> Result<bool> {
        Ok(match self.address()? {
            Address::Duckdb(path) => path.exists(),
            Address::Postgres(_) => self.spec.kafka.is_some() || self.requests_path()?.exists(),
        })
    }

    /// Whether the target knows of a sink that runs on another machine.
    pub fn has_remote_writer(&self) -> Result<bool> {
        match self.address()? {
            Address::Postgres(url) if self.spec.kafka.is_some() && !self.requests_path()?.exists() => {
                PostgresTarget::for_reading(url, &self.stop)?.has_writer(&self.spec.name.0)
            }
            _ => Ok(false),
        }
    }

    /// Where the target may have a checkpoint, in words.
    pub fn checkpoint_place(&self) -> Result<Option<String>> {
        Ok(match self.address()? {
            Address::Duckdb(path) => path.exists().then(|| path.display().to_string()),
            Address::Postgres(_) => {
                self.inspector()?.filter(|target| target.state != State::default()).map(|_| "the target".into())
            }
        })
    }

    /// Runs a user's own query, which cannot write.
    pub fn ask(&self, sql: &str, nested: Nested) -> Result<Answer> {
        match self.address()? {
            Address::Duckdb(path) => DuckDb::open(&path, Access::Read, &self.stop)?.ask(sql, nested),
            Address::Postgres(url) => PostgresTarget::for_reading(url, &self.stop)?.ask(sql, nested),
        }
    }

    pub fn sink(&self) -> Result<SqlSink> {
        let options = self.options()?;
        let client: Box<dyn Client> = match self.address()? {
            Address::Duckdb(path) => Box::new(DuckDb::open(&path, Access::Write, &self.stop)?),
            Address::Postgres(url) => Box::new(PostgresTarget::for_writing(url, &self.stop)?),
        };
        Ok(SqlSink::new(client, options))
    }

    /// `None` if there is no target yet.
    pub fn inspector(&self) -> Result<Option<Inspector>> {
        let options = self.options()?;
        let client: Box<dyn Client> = match self.address()? {
            Address::Duckdb(path) if !path.exists() => return Ok(None),
            Address::Duckdb(path) => Box::new(DuckDb::open(&path, Access::Read, &self.stop)?),
            Address::Postgres(url) => Box::new(PostgresTarget::for_inspecting(url, &self.stop)?),
        };
        Inspector::open(client, options).map(Some)
    }

    pub(super) fn options(&self) -> Result<Options> {
        let (target, usual) = (self.target_spec()?, Options::new(&self.spec.name.0));
        let table = |(table, spec): (&String, &TableSpec)| {
            let TableSpec { mode, name, create, sort, partition, .. } = spec;
            let (name, is_users, sort, partition) =
                (name.clone(), *create == Some(false), sort.clone(), partition.clone());
            (table.clone(), TableOptions { mode: *mode, name, is_users, sort, partition })
        };
        let options = Options {
            schema: target.schema.clone(),
            interval: target.interval.unwrap_or(usual.interval),
            cycle_bytes: target.cycle_bytes.map_or(usual.cycle_bytes, Into::into),
            memory_bytes: target.memory_bytes.map_or(usual.memory_bytes, Into::into),
            spill_folder: target.spill_path.as_ref().map_or(usual.spill_folder, |path| self.folder.join(path)),
            commits: target.commit,
            is_continuous: target.mode == TargetMode::Continuous,
            source_column: target.source_column.clone(),
            finds_all_rejected: target.on_error == OnError::Quarantine,
            tables: self.spec.tables.iter().map(table).collect(),
            ..usual
        };
        let names = || options.tables.values().filter_map(|table| table.name.as_deref());
        let mut schemas =
            options.schema.as_deref().into_iter().chain(names().filter_map(|name| Some(name.split_once('.')?.0)));
        if schemas.any(|schema| schema.is_empty() || schema.eq_ignore_ascii_case("_tailrace")) {
            return Err(fatal!(
                "the target's `schema` cannot be empty or _tailrace; give another, or leave the key out"
            ));
        }
        if names()
            .chain(options.source_column.as_deref())
            .any(|name| name.is_empty() || name.ends_with('.') || name.contains('\0'))
        {
            return Err(fatal!(
                "a table's `name` and the target's `source_column` cannot be empty; give one, or leave the key out"
            ));
        }
        if options.commits != Commits::Cycle && (options.is_continuous || options.finds_all_rejected) {
            return Err(fatal!("continuous mode and quarantine commit whole cycles; remove the target's `commit`"));
        }
        Ok(options)
    }
}
