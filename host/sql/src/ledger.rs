//! A pipeline's bookkeeping in the target's schema `_tailrace`: its state, and the writer that fences off a zombie.

use tailrace_core::{Claim, Result, Scalar, State, TableName, fatal};

use crate::landing::create_table;
use crate::{Client, Dialect, Field};

pub const SCHEMA: &str = "_tailrace";
const FORMAT: u32 = 1;

pub struct Ledger {
    pipeline: String,
    writer: i64,
    scratch_tables: u64,
}

fn table(dialect: &dyn Dialect, name: &str) -> String {
    dialect.table(&TableName::new(SCHEMA, name))
}

pub fn list_tables(client: &mut dyn Client) -> Result<Vec<TableName>> {
    let rows = client.query(&client.dialect().list_tables())?;
    Ok(rows.into_iter().map(|row| TableName::new(&row[0], &row[1])).collect())
}

impl Ledger {
    pub fn new(pipeline: &str) -> Self {
        Self { pipeline: pipeline.into(), writer: 0, scratch_tables: 0 }
    }

    fn is_ours(&self, dialect: &dyn Dialect) -> String {
        format!("pipeline = {}", dialect.literal(&self.pipeline))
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

    /// Becomes the pipeline's only writer, and removes what earlier ones left unfinished.
    pub fn take_over(&mut self, client: &mut dyn Client, claim: Claim) -> Result<()> {
        let existing = list_tables(client)?;
        client.execute("BEGIN")?;
        client.execute(&client.dialect().create_schema(SCHEMA))?;
        let field = |name: &str, scalar: Scalar| Field { name: name.into(), ty: scalar.into() };
        for (name, fields) in [
            (
                "writers",
                [field("pipeline", Scalar::Text), field("writer", Scalar::Int64), field("format", Scalar::Int32)],
            ),
            ("state", [field("pipeline", Scalar::Text), field("entry", Scalar::Text), field("value", Scalar::Text)]),
        ] {
            let name = TableName::new(SCHEMA, name);
            if !existing.contains(&name) {
                client.execute(&create_table(client.dialect(), &name, &fields))?;
            }
        }
        let (writers, ours) = (table(client.dialect(), "writers"), self.is_ours(client.dialect()));
        let current = format!("SELECT CAST(writer AS TEXT), CAST(format AS TEXT) FROM {writers} WHERE {ours}");
        let take = match client.query(&current)?.first() {
            Some(row) if row[1] != FORMAT.to_string() => {
                return Err(fatal!("the target was written by a later Tailrace; upgrade this one"));
            }
            Some(row) => {
                claim.check_against(row[0].parse().unwrap_or_default())?;
                format!("UPDATE {writers} SET writer = {} WHERE {ours}", claim.writer)
            }
            None => format!(
                "INSERT INTO {writers} VALUES ({}, {}, {FORMAT})",
                client.dialect().literal(&self.pipeline),
                claim.writer
            ),
        };
        client.execute(&take)?;
        self.writer = claim.writer;
        for leftover in existing.iter().filter(|table| table.name.starts_with(&self.scratch_prefix())) {
            client.execute(&format!("DROP TABLE {}", client.dialect().table(leftover)))?;
        }
        client.execute("COMMIT").map(drop)
    }

    /// Begins a transaction that commits only if no other writer has taken over.
    pub fn begin(&self, client: &mut dyn Client) -> Result<()> {
        client.execute("BEGIN")?;
        let (writers, ours) = (table(client.dialect(), "writers"), self.is_ours(client.dialect()));
        // A write, so that a takeover during the transaction conflicts with it.
        match client
            .execute(&format!("UPDATE {writers} SET writer = writer WHERE {ours} AND writer = {}", self.writer))?
        {
            0 => Err(Claim::lost()),
            _ => Ok(()),
        }
    }

    /// Stores the changes to `state` and commits.
    pub fn commit(&self, client: &mut dyn Client, state: &State) -> Result<()> {
        let dialect = client.dialect();
        let (table, ours, pipeline) = (table(dialect, "state"), self.is_ours(dialect), dialect.literal(&self.pipeline));
        let keys: Vec<_> = state.entries().map(|(key, _)| dialect.literal(key)).collect();
        let row = |(key, value): (&str, Option<&str>)| {
            Some(format!("({pipeline}, {}, {})", dialect.literal(key), dialect.literal(value?)))
        };
        let rows: Vec<_> = state.entries().filter_map(row).collect();
        if !keys.is_empty() {
            client.execute(&format!("DELETE FROM {table} WHERE {ours} AND entry IN ({})", keys.join(", ")))?;
        }
        if !rows.is_empty() {
            client.execute(&format!("INSERT INTO {table} VALUES {}", rows.join(", ")))?;
        }
        client.execute("COMMIT").map(drop)
    }

    fn scratch_prefix(&self) -> String {
        format!("{SCHEMA}${}$", self.pipeline)
    }

    /// A name that no other writer uses, and that the next one will know for a leftover.
    pub fn scratch_table(&mut self, schema: &str) -> TableName {
        self.scratch_tables += 1;
        TableName::new(schema, format!("{}{}${}", self.scratch_prefix(), self.writer, self.scratch_tables))
    }
}
