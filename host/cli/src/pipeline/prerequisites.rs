//! What a target must be like before the pipeline can write it.

use std::sync::Arc;

use tailrace_core::{Finding, Result, Table, TableName, fatal};
use tailrace_postgres_target::PostgresTarget;

use super::Pipeline;
use super::target::Address;
use crate::spec::SourceSpec;

impl Pipeline {
    /// `tables` are those that will arrive, as far as that is known.
    pub fn check_target(&self, tables: &[Arc<Table>]) -> Result<Vec<Finding>> {
        let findings = match self.address()? {
            Address::Duckdb(path) => {
                let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir());
                let problem =
                    folder.map(|folder| format!("the target's folder {} does not exist; create it", folder.display()));
                Vec::from_iter(problem.map(Finding::problem))
            }
            Address::Postgres(url) => self.check_postgres(url, tables)?,
        };
        if !findings.is_empty() {
            return Ok(findings);
        }
        Ok(self.inspector()?.map(|target| target.check(tables)).unwrap_or_default())
    }

    fn check_postgres(&self, url: &str, tables: &[Arc<Table>]) -> Result<Vec<Finding>> {
        let (options, mut target) = (self.options()?, PostgresTarget::for_reading(url, &self.stop)?);
        let mut written: Vec<_> = tables.iter().map(|table| options.destination(&table.name)).collect();
        // Copies are made beside their tables, under names that start like this.
        let schemas = written.iter().map(|table| &*table.schema).chain(options.schema.as_deref()).chain(["_tailrace"]);
        written.extend(Vec::from_iter(schemas.map(|schema| TableName::new(schema, "_tailrace$"))));
        written.push(TableName::new("_tailrace", "state"));

        if let SourceSpec::Postgres(source) = &self.spec.source
            && let Some(table) = written.iter().find(|name| source.tables.matches(name) && !source.exclude.matches(name))
            // A sink may run where the source is out of reach.
            && self.require(&["source"]).and_then(|()| target.is_source(&source.url)).unwrap_or(false)
        {
            return Err(fatal!(
                "the target is the source's own database, and the pipeline would capture what it writes to the schema {}; \
                 use another database, or give the target a `schema` and keep that and _tailrace out of `tables`",
                table.schema
            ));
        }
        let (mut findings, requests) = (target.check(&written)?, self.requests_path()?);
        let folder = requests.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        if !requests.exists() && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err() {
            findings.push(Finding::problem(format!(
                "cannot write in {}, where commands leave requests for the pipeline; give the target a `state_path` that can be written",
                folder.display()
            )));
        }
        Ok(findings)
    }
}
