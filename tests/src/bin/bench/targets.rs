//! The Postgres targets of the end-to-end parts, which start out alike.

use tailrace_tests::{Database, Pipeline};

use crate::ours;
use crate::site::{MARKS, Site};

/// Postgres, Kafka, the filter and the exclusion, and Postgres again, after the first load.
pub fn for_tailrace(site: &Site) -> Pipeline {
    let pipeline = ours::pipeline(site, "e2e", &[ours::filter(site), ours::exclusion(site)]);
    let pipeline = pipeline.through(site.rig.kafka()).into_postgres(site.new_target().into());
    pipeline.run_once().succeeds();
    let target = pipeline.postgres.as_ref().unwrap();
    if site.shape.keyless {
        // For the watcher. It has no other rows, so it costs the contenders next to nothing.
        target.sql(&format!("CREATE INDEX ON t0 (id) WHERE id > {MARKS}"));
    }
    target.admin("VACUUM (FREEZE, ANALYZE)");
    pipeline
}

/// A copy of the files of Tailrace's target, and so of its tables and indexes. If that has none for whole documents, or
/// there is none, the source's tables are made again.
pub fn for_peer(site: &Site, ours: Option<&Database>) -> Database {
    let target = site.new_target();
    match ours.filter(|_| site.shape.split.is_empty()) {
        Some(Database { name: original, .. }) => target.admin(&format!(
            "\\connect postgres
             DROP DATABASE {0};
             CREATE DATABASE {0} TEMPLATE {original} STRATEGY FILE_COPY;
             GRANT {original} TO {0}",
            target.name
        )),
        None => {
            let exclude = |table: &String| format!("ALTER TABLE {table} DROP COLUMN {};", site.shape.exclude);
            target.sql(&site.shape.table_names().iter().map(exclude).fold(site.shape.sql(), |sql, more| sql + &more));
            target.admin("VACUUM (FREEZE, ANALYZE)");
        }
    }
    target
}
