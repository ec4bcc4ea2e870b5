//! The target's part of the wiring.

use std::path::PathBuf;

use tailrace_core::{Result, fatal};
use tailrace_duckdb::{Access, DuckDb};
use tailrace_sql::{Commits, Inspector, Options, SqlSink, TableOptions};

use super::Pipeline;
use crate::spec::{OnError, TableSpec, TargetKind, TargetMode};

impl Pipeline {
    pub fn requests_path(&self) -> Result<PathBuf> {
        self.beside_target("requests")
    }

    pub(super) fn beside_target(&self, ending: &str) -> Result<PathBuf> {
        Ok(self.target_path()?.with_added_extension(format!("{}.{ending}", self.spec.name.0)))
    }

    pub fn target_path(&self) -> Result<PathBuf> {
        Ok(self.folder.join(&self.target_spec()?.path))
    }

    pub fn target(&self, access: Access) -> Result<DuckDb> {
        let TargetKind::Duckdb = self.target_spec()?.kind;
        DuckDb::open(&self.target_path()?, access, &self.stop)
    }

    pub fn sink(&self) -> Result<SqlSink> {
        let options = self.options()?;
        Ok(SqlSink::new(Box::new(self.target(Access::Write)?), options))
    }

    /// `None` if there is no target yet.
    pub fn inspector(&self) -> Result<Option<Inspector>> {
        let options = self.options()?;
        self.target_path()?.exists().then(|| Inspector::open(Box::new(self.target(Access::Read)?), options)).transpose()
    }

    fn options(&self) -> Result<Options> {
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
