//! A user's own query, with every value as DuckDB prints it.

use tailrace_core::Result;
use tailrace_sql::{Answer, Client, Dialect, Kind, Nested};

use crate::DuckDb;

impl DuckDb {
    pub fn ask(mut self, sql: &str, nested: Nested) -> Result<Answer> {
        // Without its ICU extension DuckDB has no such setting, and prints UTC anyway.
        if !self.query("SELECT name FROM duckdb_settings() WHERE name = 'TimeZone'")?.is_empty() {
            self.execute("SET TimeZone = 'UTC'")?;
        }
        let source = format!("query({})", self.dialect.literal(sql));
        let (mut columns, mut casts) = (Vec::new(), Vec::new());
        for (described, n) in
            self.query(&format!("SELECT column_name, column_type FROM (DESCRIBE FROM {source})"))?.iter().zip(1..)
        {
            let ty = described[1].as_str();
            let is_nested = ty.ends_with(']') || ["JSON", "STRUCT", "MAP"].iter().any(|name| ty.starts_with(name));
            let is_number = ty.ends_with("INT")
                || ty.ends_with("INTEGER")
                || ["DECIMAL", "FLOAT", "DOUBLE"].iter().any(|name| ty.starts_with(name));
            let (kind, value) = match ty {
                _ if is_nested && nested == Nested::AsJson => (Kind::Json, format!("json(to_json(#{n}))")),
                "BOOLEAN" => (Kind::Json, format!("#{n}")),
                _ => (if is_number && !is_nested { Kind::Number } else { Kind::Text }, format!("#{n}")),
            };
            columns.push((described[0].clone(), kind));
            casts.push(format!("CAST({value} AS VARCHAR)"));
        }
        let sql = format!("SELECT {} FROM {source}", casts.join(", "));
        Ok(Answer::new(columns, move |visit| self.connection()?.query(&sql, visit)))
    }
}
