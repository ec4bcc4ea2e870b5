//! The publication, and what keeps a table out of it.
//!
//! Publishing a table that has no replica identity makes Postgres refuse the application's own updates to it, and a
//! new partition does not inherit its parent's. So ours lists leaf tables by name, each after a check.

use std::collections::BTreeMap;

use serde::Deserialize;
use tailrace_core::{Result, TableName};

use crate::Config;
use crate::catalog::{Attribute, Family, Relation};
use crate::session::{Session, literal};

#[derive(Deserialize)]
pub struct Publication {
    pub name: String,
    pub database: String,
    role: String,
    /// `None` if there is no such publication yet. It changes with any `ALTER … SET`.
    pub version: Option<String>,
    /// This pipeline made it or will. Any other is an administrator's, and is never altered.
    pub ours: bool,
    pub all_operations: bool,
    pub via_root: bool,
    /// From Postgres 18, stored generated columns can be published, and a full replica identity demands it.
    pub knows_generated: bool,
    pub has_generated: bool,
    tables: BTreeMap<u32, Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: TableName,
    /// By a column list or a row filter.
    narrowed: bool,
}

/// Why a table cannot be captured.
pub struct Obstacle {
    pub message: String,
    /// SQL that `check --fix` may run.
    pub fix: Option<String>,
}

fn mark(config: &Config) -> String {
    literal(&format!("Made by Tailrace for the pipeline {}", config.pipeline))
}

impl Publication {
    pub fn read(session: &mut Session, config: &Config) -> Result<Self> {
        let (name, mark) = (literal(&config.publication), mark(config));
        // Through JSON, because older servers lack some of the columns.
        let sql = format!(
            "SELECT {name} AS name, current_database() AS database, current_user AS role,
                p.oid || ' ' || p.xmin AS version,
                p.oid IS NULL OR obj_description(p.oid, 'pg_publication') IS NOT DISTINCT FROM {mark} AS ours,
                coalesce(pubinsert AND pubupdate AND pubdelete AND pubtruncate, true) AS all_operations,
                coalesce(pubviaroot, false) AS via_root, knows_generated,
                knows_generated AND coalesce(to_jsonb(p) ->> 'pubgencols' = 's', true) AS has_generated,
                (
                    SELECT coalesce(json_object_agg(c.oid, json_build_object(
                        'name', json_build_object('schema', nspname, 'name', relname),
                        'narrowed', to_jsonb(t) ->> 'rowfilter' IS NOT NULL OR EXISTS (
                            SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                                AND attgenerated = '' AND NOT to_jsonb(t) -> 'attnames' ? attname)
                    )), '{{}}')
                    FROM pg_publication_tables t JOIN pg_namespace n ON nspname = schemaname
                    JOIN pg_class c ON relnamespace = n.oid AND relname = tablename WHERE t.pubname = {name}
                ) AS tables
             FROM (SELECT current_setting('server_version_num')::int >= 180000 AS knows_generated) AS server
             LEFT JOIN pg_publication p ON pubname = {name}"
        );
        Ok(session.select(&sql)?.remove(0))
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
                .map(|(verb, table)| format!("ALTER {publication} {verb} TABLE ONLY {}", table.quoted())),
        );
        if !self.ours || statements.is_empty() {
            return Ok(false);
        }
        // One by one, so that no lock on a user's table is held while waiting for another.
        for statement in statements {
            match session.0.query(&statement) {
                Err(failure) if failure.is("42P01") => {} // Dropped or renamed meanwhile: the next survey will see.
                result => _ = result?,
            }
        }
        Ok(true)
    }

    pub fn obstacles(&self, family: &Family) -> Vec<Obstacle> {
        let (root, role) = (&family.root, TableName::quote(&self.role));
        let (name, table) = (&root.name, root.name.quoted());
        let mut obstacles = Vec::new();
        let mut add =
            |applies: bool, message: String| obstacles.extend(applies.then_some(Obstacle { message, fix: None }));
        let schema = TableName::quote(&name.schema);
        add(
            !root.readable,
            format!(
                "{name} cannot be read; run: GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON {table} TO {role};"
            ),
        );
        add(root.row_security, format!("row security would hide rows of {name}; run: ALTER ROLE {role} BYPASSRLS;"));
        add(!root.columns.iter().any(|column| self.carries(column)), format!("{name} has no columns; exclude it"));
        obstacles.extend(family.leaves.iter().flat_map(|leaf| self.leaf_obstacles(leaf, root)));
        obstacles
    }

    fn leaf_obstacles(&self, leaf: &Relation, root: &Relation) -> Vec<Obstacle> {
        let (name, table) = (&leaf.name, leaf.name.quoted());
        let (publication, role) = (TableName::quote(&self.name), TableName::quote(&self.role));
        let is_full = leaf.replica_identity == 'f';
        let mut obstacles = Vec::new();
        if !is_full && (leaf.replica_identity == 'n' || root.key.is_empty() || leaf.key != root.key) {
            let fix = format!("ALTER TABLE {table} REPLICA IDENTITY FULL;");
            let message = format!(
                "{name} has no usable replica identity, so publishing it would make Postgres refuse its updates and \
                 deletes; give it a primary key that is not deferrable, exclude it, or run (as `check --fix` does): {fix}"
            );
            obstacles.push(Obstacle { message, fix: Some(fix) });
        }
        let will_be_full = is_full || !obstacles.is_empty();
        let in_identity =
            |column: &&Attribute| root.key.contains(&column.name) || (will_be_full && self.knows_generated);
        let generated = leaf.columns.iter().filter(in_identity).find(|column| !self.carries(column));
        let mut add =
            |applies: bool, message: String| obstacles.extend(applies.then_some(Obstacle { message, fix: None }));
        if let Some(Attribute { name: column, .. }) = generated {
            add(
                true,
                format!(
                    "the replica identity of {name} has the generated column {column}, which is not published; give it a key without that column, or exclude it"
                ),
            );
        }
        add(
            leaf.kind != 'r',
            format!("{name} is a foreign table, whose changes are not in the log; exclude {}", root.name),
        );
        add(
            !leaf.logged,
            format!(
                "{name} is unlogged, so its changes are not in the log; exclude it, or run: ALTER TABLE {table} SET LOGGED;"
            ),
        );
        let add_it = format!("ALTER PUBLICATION {publication} ADD TABLE ONLY {table};");
        match self.tables.get(&leaf.oid) {
            None if self.ours => add(
                !leaf.owned,
                format!(
                    "only the owner of {name} can publish it; run: ALTER TABLE {table} OWNER TO {role}; or GRANT the owner's role TO {role}, or name an administrator's `publication`"
                ),
            ),
            None => add(true, format!("the publication {} lacks {name}; run: {add_it}", self.name)),
            Some(listed) => add(
                listed.narrowed,
                format!(
                    "the publication {} omits rows or columns of {name}; run: ALTER PUBLICATION {publication} DROP TABLE ONLY {table}; {add_it}",
                    self.name
                ),
            ),
        }
        obstacles
    }

    /// What is wrong with the publication as a whole.
    pub fn faults(&self, families: &[Family]) -> Vec<String> {
        let (name, alter) = (&self.name, format!("ALTER PUBLICATION {} SET", TableName::quote(&self.name)));
        let operations = format!(
            "the publication {name} omits operations; run: {alter} (publish = 'insert, update, delete, truncate');"
        );
        let via_root = format!(
            "the publication {name} hides which partition changed; run: {alter} (publish_via_partition_root = false);"
        );
        let has_partitions = families.iter().any(|family| family.root.kind == 'p');
        [(!self.all_operations).then_some(operations), (self.via_root && has_partitions).then_some(via_root)]
            .into_iter()
            .flatten()
            .collect()
    }
}
