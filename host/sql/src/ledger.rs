//! A pipeline's bookkeeping in the target's schema `_tailrace`: its state, its stale tables, and the writer that fences
//! off a zombie.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_core::{Claim, Result, Scalar, State, TableName, calendar, fatal, transient};

use crate::catalog::list_tables;
use crate::landing::create_table;
use crate::{Client, Dialect, Field, Index};

pub const SCHEMA: &str = "_tailrace";
const FORMAT: u32 = 1;
const TABLES: [(&str, &[(&str, Scalar)]); 5] = {
    use Scalar::*;
    [
        ("writers", &[("writer", Int64), ("commits", Int64), ("format", Int32)]),
        ("state", &[("entry", Text), ("value", Text)]),
        ("stale", &[("source_table", Text), ("cause", Text)]),
        ("changed_rows", &[("month", Date), ("table_name", Text), ("distinct_rows", Int64), ("sketch", Text)]),
        (
            "cycles",
            &[
                ("ended_at", TimestampTz),
                ("changes", Int64),
                ("coalesced_rows", Int64),
                ("bytes", Int64),
                ("spilt_bytes", Int64),
                ("existing_rows", Int64),
                ("missing_rows", Int64),
                ("read_ms", Float64),
                ("transform_ms", Float64),
                ("coalesce_ms", Float64),
                ("stage_ms", Float64),
                ("apply_ms", Float64),
                ("commit_ms", Float64),
            ],
        ),
    ]
};

pub struct Ledger {
    pipeline: String,
    writer: i64,
    /// Only grows, so that a target which was restored from a backup is not taken for the one that was left.
    commits: i64,
    scratch_tables: (i64, u64),
}

pub fn table(dialect: &dyn Dialect, name: &str) -> String {
    dialect.table(&TableName::new(SCHEMA, name))
}

impl Ledger {
    pub fn new(pipeline: &str) -> Self {
        Self { pipeline: pipeline.into(), writer: 0, commits: calendar::now(), scratch_tables: (calendar::now(), 0) }
    }

    pub fn literal(&self, dialect: &dyn Dialect) -> String {
        dialect.literal(&self.pipeline)
    }

    pub fn is_ours(&self, dialect: &dyn Dialect) -> String {
        format!("pipeline = {}", self.literal(dialect))
    }

    /// Changes nothing. Empty if the pipeline has never run.
    pub fn read(&self, client: &mut dyn Client) -> Result<State> {
        if !list_tables(client)?.contains(&TableName::new(SCHEMA, "state")) {
            return Ok(State::default());
        }
        let (state, ours) = (table(client.dialect(), "state"), self.is_ours(client.dialect()));
        let rows = client.query(&format!("SELECT entry, value FROM {state} WHERE {ours}"))?;
        Ok(rows.into_iter().map(|mut row| (row.remove(0), row.pop())).collect())
    }

    /// Becomes the pipeline's only writer.
    pub fn take_over(&mut self, client: &mut dyn Client, claim: Claim) -> Result<()> {
        let existing = list_tables(client)?;
        client.execute("BEGIN")?;
        client.execute(&client.dialect().create_schema(SCHEMA))?;
        for (name, columns) in TABLES.map(|(name, columns)| (TableName::new(SCHEMA, name), columns)) {
            let columns = [("pipeline", Scalar::Text)].iter().chain(columns);
            let fields: Vec<_> =
                columns.map(|&(name, scalar)| Field { name: name.into(), ty: scalar.into() }).collect();
            if !existing.contains(&name) {
                client.execute(&create_table(client.dialect(), &name, &fields))?;
                // Of two first writers, only one may add its row.
                let expressions = vec!["pipeline".into()];
                let key =
                    Index { name: "writers_key", table: &name, expressions, is_primary_key: true, condition: None };
                let create = client.dialect().create_index(&key).filter(|_| name.name == "writers");
                create.map(|create| client.execute(&create)).transpose()?;
            }
        }
        let (writers, ours) = (table(client.dialect(), "writers"), self.is_ours(client.dialect()));
        let current = format!("SELECT CAST(writer AS TEXT), CAST(format AS TEXT) FROM {writers} WHERE {ours}");
        let (writer, commits, pipeline) = (claim.writer, self.commits, client.dialect().literal(&self.pipeline));
        let take = match client.query(&current)?.first() {
            Some(row) if row[1] != FORMAT.to_string() => {
                return Err(fatal!("the target was written by a later Tailrace; upgrade this one"));
            }
            Some(row) => {
                claim.check_against(row[0].parse().unwrap_or_default())?;
                format!(
                    "UPDATE {writers} SET writer = {writer}, commits = {commits} WHERE {ours} AND writer = {}",
                    row[0]
                )
            }
            None => format!("INSERT INTO {writers} VALUES ({pipeline}, {writer}, {commits}, {FORMAT})"),
        };
        client.evict_writers(&self.pipeline)?;
        if client.execute(&take)? == 0 {
            return Err(transient!("another writer has just taken over the target"));
        }
        self.writer = writer;
        client.execute("COMMIT").map(drop)
    }

    /// Drops the scratch tables that are not `needed`, such as those that an earlier writer left.
    pub fn sweep(&mut self, client: &mut dyn Client, needed: &BTreeSet<&TableName>) -> Result<()> {
        let (tables, prefix) = (list_tables(client)?, self.scratch_prefix());
        self.begin(client)?;
        for leftover in tables.iter().filter(|table| table.name.starts_with(&prefix) && !needed.contains(table)) {
            client.execute(&format!("DROP TABLE {}", client.dialect().table(leftover)))?;
        }
        self.commit(client, &State::default())
    }

    /// Begins a transaction that commits only if the target is as this writer left it.
    pub fn begin(&self, client: &mut dyn Client) -> Result<()> {
        client.execute("BEGIN")?;
        let (writers, ours) = (table(client.dialect(), "writers"), self.is_ours(client.dialect()));
        let Self { writer, commits, .. } = self;
        // A write, so that a takeover during the transaction conflicts with it.
        let advance = format!(
            "UPDATE {writers} SET commits = commits + 1 WHERE {ours} AND writer = {writer} AND commits = {commits}"
        );
        match client.execute(&advance)? {
            0 => Err(transient!("the target has been restored from a backup, or has another writer")),
            _ => Ok(()),
        }
    }

    pub fn is_overtaken(&self, client: &mut dyn Client) -> bool {
        let is_overtaken = self.begin(client).is_err();
        client.execute("ROLLBACK").is_ok() && is_overtaken
    }

    /// Lists the source tables that have a cause as stale, and the others no longer.
    pub fn mark_stale(&self, client: &mut dyn Client, causes: &BTreeMap<TableName, Option<String>>) -> Result<()> {
        let causes: Vec<_> = causes.iter().map(|(table, cause)| (table.to_string(), cause.as_deref())).collect();
        self.put(client, ("stale", "source_table"), causes.iter().map(|(table, cause)| (table.as_str(), *cause)))
    }

    /// Stores the changes to `state` and commits.
    pub fn commit(&mut self, client: &mut dyn Client, state: &State) -> Result<()> {
        self.put(client, ("state", "entry"), state.entries())?;
        client.execute("COMMIT").map(|_| self.commits += 1)
    }

    fn put<'a>(
        &self,
        client: &mut dyn Client,
        (name, key): (&str, &str),
        entries: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<()> {
        let (dialect, mut keys, mut rows) = (client.dialect(), Vec::new(), Vec::new());
        let (table, ours, pipeline) = (table(dialect, name), self.is_ours(dialect), dialect.literal(&self.pipeline));
        for (key, value) in entries {
            keys.push(dialect.literal(key));
            rows.extend(
                value.map(|value| format!("({pipeline}, {}, {})", dialect.literal(key), dialect.literal(value))),
            );
        }
        if !keys.is_empty() {
            client.execute(&format!("DELETE FROM {table} WHERE {ours} AND {key} IN ({})", keys.join(", ")))?;
        }
        if !rows.is_empty() {
            client.execute(&format!("INSERT INTO {table} VALUES {}", rows.join(", ")))?;
        }
        Ok(())
    }

    /// A pipeline's name may be too long for a part of a table's.
    fn scratch_prefix(&self) -> String {
        let digest = [0, 1].map(|seed| murmur2::murmur2(self.pipeline.as_bytes(), seed));
        format!("{SCHEMA}${:08x}{:08x}$", digest[0], digest[1])
    }

    fn unique(&mut self) -> String {
        self.scratch_tables.1 += 1;
        format!("{:x}${}", self.scratch_tables.0, self.scratch_tables.1)
    }

    /// A name that no other writer uses, and that the next one will know for ours.
    pub fn scratch_table(&mut self, schema: &str) -> TableName {
        TableName::new(schema, self.scratch_prefix() + &self.unique())
    }

    pub fn index_name(&mut self) -> String {
        format!("{SCHEMA}$index${}", self.unique())
    }
}
