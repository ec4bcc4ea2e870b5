use tailrace_core::{Scalar, TableName, Type};
use tailrace_libpq::session::literal;
use tailrace_sql::{Dialect, Index};

use crate::types;

const LONGEST_NAME: usize = 63;
const IS_USERS_SCHEMA: &str = "nspname !~ '^pg_' AND nspname <> 'information_schema'";

pub struct PostgresDialect;

/// The table's number as the transaction's snapshot has it. A cast to `regclass` would give the newest.
fn oid_of(table: &TableName) -> String {
    format!(
        "(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = {} AND relname = {})",
        literal(&table.schema),
        literal(&table.name)
    )
}

fn as_text(expression: &str, ty: Type) -> String {
    format!("CAST({expression} AS {})", types::name(Type { scalar: Scalar::Text, ..ty }))
}

impl Dialect for PostgresDialect {
    fn table(&self, name: &TableName) -> String {
        name.quoted()
    }

    fn column_type(&self, ty: Type) -> String {
        types::name(ty)
    }

    fn holds(&self, column_type: &str, ty: Type) -> Option<String> {
        types::holds(column_type, ty)
    }

    /// A text is what the value prints, which a cast is not: that gives an address a netmask.
    fn cast_back(&self, cell: &str, ty: Type) -> String {
        match (ty.scalar, ty.list) {
            (Scalar::Text, false) => format!("CASE WHEN num_nulls({cell}) = 0 THEN format('%s', {cell}) END"),
            (Scalar::Text, true) => format!("CAST(CAST({cell} AS text) AS text[])"),
            _ => format!("CAST({cell} AS {})", types::name(ty)),
        }
    }

    fn fold(&self, name: &str) -> String {
        name[..name.floor_char_boundary(LONGEST_NAME)].into()
    }

    fn longest_name(&self) -> usize {
        LONGEST_NAME
    }

    fn comparable(&self, expression: String, ty: Type) -> String {
        if ty.scalar == Scalar::Json { as_text(&expression, ty) } else { expression }
    }

    /// 1.0 equals 1.00, and a month 30 days. A text may be in a column of the user's with a looser equality, or none.
    fn exact(&self, expression: &str, ty: Type) -> String {
        match ty.scalar {
            Scalar::Numeric | Scalar::Interval | Scalar::Json | Scalar::Text => as_text(expression, ty),
            _ => expression.into(),
        }
    }

    fn fingerprint(&self, cells: &[(String, Type)]) -> Option<String> {
        let hashable = |(cell, ty): &(String, Type)| match ty.scalar {
            Scalar::Json | Scalar::Text => as_text(cell, *ty),
            _ => cell.clone(),
        };
        Some(format!("hash_record_extended(ROW({}), 0)", cells.iter().map(hashable).collect::<Vec<_>>().join(", ")))
    }

    fn prefers_updates(&self) -> bool {
        true
    }

    fn create_index(&self, Index { name, table, expressions, is_primary_key, condition }: &Index) -> Option<String> {
        let (name, table) = (self.identifier(name), self.table(table));
        if *is_primary_key && expressions.iter().all(|expression| !expression.ends_with(')')) {
            return Some(format!("ALTER TABLE {table} ADD CONSTRAINT {name} PRIMARY KEY ({})", expressions.join(", ")));
        }
        let condition = condition.as_ref().map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
        let unique = if *is_primary_key { "UNIQUE " } else { "" };
        Some(format!("CREATE {unique}INDEX {name} ON {table} (({})){condition}", expressions.join("), (")))
    }

    fn temporary_schema(&self) -> &str {
        "pg_temp"
    }

    /// A truncate makes new files and takes a millisecond, so a table's rows are deleted until it has grown.
    fn clear(&self, name: &TableName) -> String {
        let table = self.table(name);
        let is_small = format!("pg_table_size({}) < 256 * 1024", literal(&table));
        format!(
            "DO {}",
            literal(&format!("BEGIN IF {is_small} THEN DELETE FROM {table}; ELSE TRUNCATE {table}; END IF; END"))
        )
    }

    /// For a large batch the planner takes a hash join, which misses the processor's cache for each row of the table. But
    /// if old statistics have it take a large table for nearly empty, a loop would read the batch for each of its rows.
    fn by_index(&self, statement: String, table: &TableName, index: &str) -> String {
        const WAYS: [(&str, &str); 5] = [
            ("nestloop", "is_safe"),
            ("hashjoin", "NOT is_safe"),
            ("mergejoin", "NOT is_safe"),
            ("memoize", "NOT is_safe"),
            ("seqscan", "NOT is_safe"),
        ];
        format!(
            "SELECT {} FROM (
                 SELECT to_regclass({}) IS NOT NULL
                     AND (pages <= 10 OR relpages = 0 OR reltuples < 0 OR reltuples * pages >= relpages * 1000.0)
                 FROM pg_class, div(pg_relation_size(oid), 8192) AS pages WHERE oid = {}::regclass OFFSET 0
             ) AS known (is_safe); {statement}; {}",
            WAYS.map(|(way, is_on)| format!("set_config('enable_{way}', ({is_on})::text, true)")).join(", "),
            literal(&TableName::new(&table.schema, index).quoted()),
            literal(&table.quoted()),
            WAYS.map(|(way, _)| format!("SET LOCAL enable_{way} TO DEFAULT")).join("; ")
        )
    }

    /// A small sample does for a staging table, which is analysed in every cycle.
    fn analyse(&self, table: &TableName, columns: &[String]) -> Option<String> {
        let names = columns.iter().map(|name| self.identifier(name)).collect::<Vec<_>>().join(", ");
        let analyse =
            format!("ANALYZE {}{}", self.table(table), if names.is_empty() { names } else { format!(" ({names})") });
        const SAMPLE: &str = "SET LOCAL default_statistics_target TO";
        Some(match table.schema == self.temporary_schema() {
            true => format!("{SAMPLE} 5; {analyse}; {SAMPLE} DEFAULT"),
            false => analyse,
        })
    }

    /// `IF NOT EXISTS` needs the right to create schemas even if this one does.
    fn create_schema(&self, schema: &str) -> String {
        let name = self.identifier(schema);
        let block =
            format!("BEGIN IF to_regnamespace({}) IS NULL THEN CREATE SCHEMA {name}; END IF; END", literal(&name));
        format!("DO {}", literal(&block))
    }

    fn list_tables(&self) -> String {
        format!(
            "SELECT nspname, name FROM pg_namespace n JOIN (
                 SELECT relnamespace, relname FROM pg_class
                 UNION ALL SELECT typnamespace, typname FROM pg_type WHERE typtype IN ('d', 'e', 'm', 'r')
             ) AS named (schema, name) ON schema = n.oid WHERE {IS_USERS_SCHEMA}"
        )
    }

    /// A domain counts as the type that it is built on.
    fn list_columns(&self, table: Option<&TableName>) -> String {
        let only = table.map(|table| format!(" AND c.oid = {}", oid_of(table))).unwrap_or_default();
        format!(
            "WITH RECURSIVE typed (schema, relation, name, type, modifier) AS (
                 SELECT nspname, relname, attname, atttypid, atttypmod
                 FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
                 WHERE attnum > 0 AND NOT attisdropped AND relkind IN ('r', 'p', 'v', 'f') AND {IS_USERS_SCHEMA}{only}
                 UNION ALL SELECT schema, relation, name, typbasetype, typtypmod
                 FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd'
             )
             SELECT schema, relation, name, format_type(type, modifier)
             FROM typed JOIN pg_type t ON t.oid = type WHERE typtype <> 'd'"
        )
    }

    fn list_references(&self) -> String {
        "SELECT cn.nspname, c.relname, pn.nspname, p.relname FROM pg_constraint
         JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
         JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace WHERE contype = 'f'"
            .into()
    }

    fn list_indexed(&self, table: &TableName) -> Option<String> {
        Some(format!(
            "SELECT attname FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
             WHERE indisvalid AND indrelid = {}",
            oid_of(table)
        ))
    }

    fn list_attachments(&self, table: &TableName) -> Option<String> {
        Some(format!(
            "SELECT 'found' FROM pg_class c WHERE oid = {} AND (
                 relacl IS NOT NULL OR relrowsecurity OR reloptions IS NOT NULL OR relreplident <> 'd'
                 OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attacl IS NOT NULL)
                 OR EXISTS (SELECT FROM pg_description WHERE (objoid, classoid) = (c.oid, c.tableoid))
                 OR EXISTS (
                     SELECT FROM pg_depend
                     LEFT JOIN pg_class i ON (classid, objid) = (i.tableoid, i.oid)
                     LEFT JOIN pg_constraint k ON (classid, objid) = (k.tableoid, k.oid)
                     WHERE (refclassid, refobjid) IN ((c.tableoid, c.oid), ('pg_type'::regclass, c.reltype))
                       AND deptype <> 'i' AND contype IS DISTINCT FROM 'n'
                       AND NOT starts_with(coalesce(i.relname, conname, ''), '_tailrace$')
                 ))",
            oid_of(table)
        ))
    }
}
