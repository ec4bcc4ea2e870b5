//! A user's own query, with every value as Postgres prints it, but for `true` and `false`.

use std::borrow::Cow;

use tailrace_core::{Result, Scalar, fatal};
use tailrace_libpq::binary::built_in;
use tailrace_libpq::libpq::{Described, Failure};
use tailrace_sql::{Answer, Client, Kind, Nested};

use crate::PostgresTarget;

const DEADLOCK: &str = "40P01";

impl PostgresTarget {
    /// The transaction is read-only, takes a single statement, and is never committed.
    pub fn ask(mut self, sql: &str, nested: Nested) -> Result<Answer> {
        let described = self.lock_and_describe(sql)?;
        if described.is_empty() {
            return Err(fatal!("the statement gives no columns; this command only reads, so give it a query"));
        }
        let (mut columns, mut cells, mut is_wrapped) = (Vec::new(), Vec::new(), false);
        let containers = match nested {
            Nested::AsJson => {
                self.query("SELECT oid FROM pg_type WHERE typcategory IN ('A', 'C') OR typname = 'record'")?
            }
            Nested::AsText => Vec::new(),
        };
        for (place, Described { name, oid, .. }) in described.iter().enumerate() {
            const OID: u32 = 26;
            const NUMERIC: u32 = 1700;
            const JSONB: u32 = 3802;
            let is_container = containers.iter().any(|row| row[0].parse() == Ok(*oid));
            let kind = match (built_in(*oid), *oid) {
                _ if is_container => Kind::Json,
                (Some(Scalar::Boolean), _) => Kind::Json,
                (Some(Scalar::Json), _) | (_, JSONB) if nested == Nested::AsJson => Kind::Json,
                (Some(Scalar::Int16 | Scalar::Int32 | Scalar::Int64 | Scalar::Float32 | Scalar::Float64), _)
                | (_, OID | NUMERIC) => Kind::Number,
                _ => Kind::Text,
            };
            is_wrapped |= is_container;
            columns.push((name.clone(), kind));
            cells.push(if is_container { format!("to_json(c{place})") } else { format!("c{place}") });
        }
        let names = (0..cells.len()).map(|place| format!("c{place}")).collect::<Vec<_>>().join(", ");
        let sql = match is_wrapped {
            true => format!(
                "SELECT {} FROM ({}\n) AS answer ({names})",
                cells.join(", "),
                sql.trim_end().trim_end_matches(';')
            ),
            false => sql.into(),
        };
        let kinds: Vec<_> = columns.iter().map(|(_, kind)| *kind).collect();
        Ok(Answer::new(columns, move |visit| {
            self.connection.stream(&sql)?;
            while let Some(row) = self.connection.next_row()? {
                let cell = |(place, &kind)| row.bytes(0, place).map(|_| shown(row.text(0, place), kind));
                let cells: Vec<_> = kinds.iter().enumerate().map(cell).collect();
                visit(&cells.iter().map(Option::as_deref).collect::<Vec<_>>())?;
            }
            Ok(())
        }))
    }

    /// The pipeline may be locking the same tables in another order, to swap them.
    fn lock_and_describe(&mut self, sql: &str) -> Result<Vec<Described>, Failure> {
        loop {
            self.connection.query("BEGIN READ ONLY")?;
            match self.connection.describe(sql) {
                Err(failure) if failure.is(DEADLOCK) => _ = self.connection.query("ROLLBACK")?,
                described => return described,
            }
        }
    }
}

fn shown(text: &str, kind: Kind) -> Cow<'_, str> {
    match (kind, text) {
        (Kind::Json, "t") => "true".into(),
        (Kind::Json, "f") => "false".into(),
        // In JSON, a line break can only be between values.
        (Kind::Json, _) if text.contains(['\n', '\r']) => text.replace(['\n', '\r'], " ").into(),
        _ => text.into(),
    }
}
