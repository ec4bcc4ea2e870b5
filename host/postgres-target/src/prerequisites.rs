//! What the target's server and role must allow.

use std::collections::BTreeSet;

use tailrace_core::{Finding, Result, TableName};
use tailrace_libpq::session::{Session, literal};
use tailrace_sql::Client;

use crate::PostgresTarget;

const OLDEST_VERSION: i32 = 14;

impl PostgresTarget {
    /// For a pipeline that is to write `tables`, which need not exist.
    pub fn check(&mut self, tables: &[TableName]) -> Result<Vec<Finding>> {
        if self.connection.server_version() < OLDEST_VERSION * 10_000 {
            return Ok(vec![Finding::problem(format!("the target must be Postgres {OLDEST_VERSION} or later"))]);
        }
        if self.run("SELECT pg_is_in_recovery()")?.text(0, 0) == "t" {
            return Ok(vec![Finding::problem("the target is a standby; give the url of its primary")]);
        }
        let array = |texts: Vec<String>| format!("CAST(ARRAY[{}] AS text[])", texts.join(", "));
        let schemas: BTreeSet<_> = tables.iter().map(|table| literal(&table.schema)).collect();
        let names = tables.iter().map(|table| literal(&table.to_string())).collect();
        // A copy is made beside its table, so even a schema of the user's own tables must take new ones.
        let lacking = self.query(&format!(
            "SELECT DISTINCT format('GRANT %s TO %I;', lack, current_user) FROM (
                 SELECT format('TEMPORARY ON DATABASE %I', current_database())
                 WHERE NOT has_database_privilege(current_database(), 'TEMPORARY')
                 UNION ALL SELECT CASE WHEN oid IS NULL THEN format('CREATE ON DATABASE %I', current_database())
                                       ELSE format('USAGE, CREATE ON SCHEMA %I', name) END
                 FROM unnest({}) AS name LEFT JOIN pg_namespace ON nspname = name
                 WHERE NOT coalesce(has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE'),
                                    has_database_privilege(current_database(), 'CREATE'))
                 UNION ALL SELECT format('SELECT, INSERT, UPDATE, DELETE ON %I.%I', nspname, relname)
                 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, unnest('{{SELECT,INSERT,UPDATE,DELETE}}'::text[]) AS needed
                 WHERE (nspname || '.' || relname = ANY ({}) OR nspname = '_tailrace') AND relkind IN ('r', 'p')
                   AND NOT starts_with(relname, '_tailrace$') AND NOT has_table_privilege(c.oid, needed)
             ) AS lacking (lack) ORDER BY 1",
            array(schemas.into_iter().collect()),
            array(names)
        ))?;
        let problem = |row: &Vec<String>| format!("the target's role lacks a right; run in the target: {}", row[0]);
        Ok(lacking.iter().map(problem).map(Finding::problem).collect())
    }

    /// Whether the source is this very database, or a standby of it. A restored backup has the same identifier, but was
    /// started at another time.
    pub fn is_source(&mut self, source_url: &str) -> Result<bool> {
        const IDENTITY: &str =
            "SELECT system_identifier || current_database(), pg_postmaster_start_time(), pg_is_in_recovery()
                                FROM pg_control_system()";
        let (ours, theirs) =
            (self.run(IDENTITY)?, Session::for_sql(source_url, self.connection.stop())?.run(IDENTITY)?);
        Ok(ours.text(0, 0) == theirs.text(0, 0) && (ours.text(0, 1) == theirs.text(0, 1) || theirs.text(0, 2) == "t"))
    }
}
