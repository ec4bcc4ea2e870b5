//! Whether a target has the source's rows.

use std::cell::RefCell;
use std::collections::HashMap;

use tailrace_tests::{Database, Target, checksum};

use crate::shape::Shape;

pub struct Checksums {
    /// Each with its type.
    columns: Vec<(String, String)>,
    /// Unions of the tables, each small enough for a command line.
    relations: Vec<String>,
    /// The source's answers, until it changes.
    expected: RefCell<HashMap<String, String>>,
}

impl Checksums {
    pub fn new(source: &Database, shape: &Shape) -> Self {
        let query = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
                     WHERE attrelid = 't0'::regclass AND attnum > 0";
        let split = |line: &String| line.split_once(" | ").map(|(name, kind)| (name.into(), kind.into())).unwrap();
        let rows = |table: &String| format!("SELECT '{table}' AS origin, * FROM {table}");
        let union = |tables: &[String]| tables.iter().map(rows).collect::<Vec<_>>().join(" UNION ALL ");
        Self {
            columns: source.rows(query).lines.iter().map(split).collect(),
            relations: shape.table_names().chunks(200).map(union).collect(),
            expected: RefCell::default(),
        }
    }

    pub fn forget(&self) {
        self.expected.borrow_mut().clear();
    }

    /// Two Postgres servers can hash values as they are, which is several times as fast as through text.
    #[track_caller]
    pub fn assert_in_postgres(&self, source: &Database, target: &Database, excluded: Option<&str>) {
        let kept = self.columns.iter().filter(|(name, _)| Some(name.as_str()) != excluded);
        let cells: Vec<_> = kept.map(|(name, kind)| format!("{name}::{kind}")).collect();
        let sums = format!("count(*), sum(hash_record_extended(ROW(origin, {}), 0))", cells.join(", "));
        self.compare(source, &sums, &sums, |query| target.value(query));
        if let Some(excluded) = excluded {
            assert!(!target.columns("t0").contains(&format!("\"{excluded}\"")), "the target has {excluded}");
        }
    }

    /// `ask` gives the one row of a query's answer.
    #[track_caller]
    pub fn assert_in_duckdb(&self, source: &Database, ask: impl Fn(&str) -> String) {
        let cell = |(name, kind): &(String, String)| match kind.as_str() {
            "jsonb" => format!("replace({name}::text, ' ', '')"),
            _ => format!("{name}::{kind}"),
        };
        let cells: Vec<_> = self.columns.iter().map(cell).chain(["origin".into()]).collect();
        self.compare(source, &checksum(Target::Postgres, &cells), &checksum(Target::Duckdb, &cells), ask);
    }

    #[track_caller]
    fn compare(&self, source: &Database, in_source: &str, in_target: &str, ask: impl Fn(&str) -> String) {
        for relation in &self.relations {
            let query = |sums| format!("SELECT {sums} FROM ({relation}) AS all_rows");
            let mut answers = self.expected.borrow_mut();
            let expected = answers.entry(query(in_source)).or_insert_with_key(|query| source.value(query));
            assert_eq!(&ask(&query(in_target)), expected, "the target's count and checksum are not the source's");
        }
    }
}
