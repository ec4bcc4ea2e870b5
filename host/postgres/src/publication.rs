//! The publication.
//!
//! Publishing a table that has no replica identity makes Postgres refuse the application's own updates to it, and a
//! new partition does not inherit its parent's. So ours lists leaf tables by name, each after a check.

use std::collections::BTreeMap;

use serde::Deserialize;
use tailrace_core::{Result, TableName};

use crate::catalog::{Attribute, Relation};
use crate::session::{Session, literal};
use crate::{Config, server};

/// A table is locked, or was dropped, renamed, added or removed meanwhile. The next survey tries again.
const OVERTAKEN: [&str; 5] = ["55P03", "42P01", "3F000", "42710", "42704"];

#[derive(Deserialize)]
pub struct Publication {
    pub name: String,
    pub database: String,
    pub role: String,
    /// `None` if there is no such publication yet. It changes with any `ALTER … SET`.
    pub version: Option<String>,
    /// This pipeline made it or will, and can write to it. Any other is an administrator's, and is never altered.
    pub ours: bool,
    on_standby: bool,
    pub all_operations: bool,
    pub via_root: bool,
    /// From Postgres 18, stored generated columns can be published, and a full replica identity demands it.
    pub knows_generated: bool,
    pub has_generated: bool,
    pub tables: BTreeMap<u32, Listed>,
}

#[derive(Deserialize)]
pub struct Listed {
    name: TableName,
    /// By a column list or a row filter.
    pub narrowed: bool,
}

fn mark(config: &Config) -> String {
    literal(&format!("Made by Tailrace for the pipeline {}", config.pipeline))
}

impl Publication {
    pub fn read(session: &mut Session, config: &Config) -> Result<Self> {
        let schemas = match session.0.server_version() >= 150_000 {
            true => "SELECT n.oid, pnnspid FROM pg_publication_namespace n JOIN p ON pnpubid = p.oid",
            false => "SELECT 0::oid, 0::oid WHERE false",
        };
        // The user's text goes in last, so that nothing in it is taken for a placeholder.
        let sql = include_str!("publication.sql").replace("$schemas", schemas).replace("$mark", &mark(config));
        let sql = sql.replace("$name", &literal(&config.publication));
        let mut publication: Self = session.select(&sql)?.remove(0);
        publication.ours &= config.primary_url.is_some() || !publication.on_standby;
        Ok(publication)
    }

    pub fn alter(&self) -> String {
        format!("ALTER PUBLICATION {}", TableName::quote(&self.name))
    }

    pub fn lists(&self, leaf: &Relation) -> bool {
        self.tables.contains_key(&leaf.oid)
    }

    pub fn carries(&self, column: &Attribute) -> bool {
        column.generated.is_empty() || (column.generated == "s" && self.has_generated)
    }

    /// Makes our own publication list just `leaves`. Returns whether that changed anything.
    pub fn align(&self, session: &mut Session, config: &Config, leaves: &[&Relation]) -> Result<bool> {
        let publication = format!("PUBLICATION {}", TableName::quote(&self.name));
        let mut statements = Vec::new();
        if self.version.is_none() {
            let options = if self.knows_generated { "WITH (publish_generated_columns = stored)" } else { "" };
            statements.push(format!("CREATE {publication} {options}; COMMENT ON {publication} IS {}", mark(config)));
        }
        let wanted: BTreeMap<_, _> = leaves.iter().map(|leaf| (leaf.oid, &leaf.name)).collect();
        let surplus =
            self.tables.iter().filter(|(oid, _)| !wanted.contains_key(oid)).map(|(_, table)| ("DROP", &table.name));
        let missing = wanted.iter().filter(|(oid, _)| !self.tables.contains_key(oid)).map(|(_, &name)| ("ADD", name));
        statements.extend(
            surplus
                .chain(missing)
                .map(|(verb, table)| format!("{} {verb} TABLE ONLY {}", self.alter(), table.quoted())),
        );
        if !self.ours || statements.is_empty() {
            return Ok(false);
        }
        let mut primary = server::primary(session, config)?;
        // One by one and briefly, so that the application never waits for us while we wait for it.
        for statement in statements {
            match primary.as_mut().unwrap_or(session).0.query(&format!("SET LOCAL lock_timeout = '2s'; {statement}")) {
                Err(failure) if OVERTAKEN.iter().any(|code| failure.is(code)) => {}
                result => _ = result?,
            }
        }
        primary.map(|mut primary| server::await_replay(session, &mut primary)).transpose()?;
        Ok(true)
    }
}
