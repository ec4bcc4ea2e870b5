use tailrace_core::{Scalar, TableName, Type};
use tailrace_sql::{Dialect, Index, never_rounds};

pub struct DuckDialect {
    /// Named in full, because DuckDB finds `shop.orders` ambiguous in a file called `shop`.
    pub catalog: String,
}

impl DuckDialect {
    /// The catalog and the schema that hold a table.
    pub fn locate<'a>(&'a self, schema: &'a str) -> (&'a str, &'a str) {
        if schema == self.temporary_schema() { ("temp", "main") } else { (&self.catalog, schema) }
    }

    fn schema(&self, schema: &str) -> String {
        let (catalog, schema) = self.locate(schema);
        TableName::new(catalog, schema).quoted()
    }
}

impl Dialect for DuckDialect {
    fn table(&self, name: &TableName) -> String {
        format!("{}.{}", self.schema(&name.schema), self.identifier(&name.name))
    }

    fn column_type(&self, ty: Type) -> String {
        let scalar = match ty.scalar {
            Scalar::Boolean => "BOOLEAN",
            Scalar::Int16 => "SMALLINT",
            Scalar::Int32 => "INTEGER",
            Scalar::Int64 => "BIGINT",
            Scalar::Float32 => "FLOAT",
            Scalar::Float64 => "DOUBLE",
            Scalar::Decimal { precision, scale } => &format!("DECIMAL({precision},{scale})"),
            Scalar::Numeric | Scalar::Text => "VARCHAR",
            Scalar::Bytes => "BLOB",
            Scalar::Date => "DATE",
            Scalar::Time => "TIME",
            Scalar::Timestamp => "TIMESTAMP",
            Scalar::TimestampTz => "TIMESTAMP WITH TIME ZONE",
            Scalar::Interval => "INTERVAL",
            Scalar::Uuid => "UUID",
            Scalar::Json => "JSON",
        };
        format!("{scalar}{}", if ty.list { "[]" } else { "" })
    }

    fn holds(&self, column_type: &str, ty: Type) -> Option<String> {
        use Scalar::*;
        let size = column_type.strip_prefix("DECIMAL(").and_then(|size| size.split_once(')')?.0.split_once(','));
        let decimal = size.and_then(|(precision, scale)| {
            Some(Decimal { precision: precision.parse().ok()?, scale: scale.parse().ok()? })
        });
        let candidates = [Int16, Int32, Int64, Float64, Text, Timestamp, Json].into_iter().chain(decimal);
        let found =
            candidates.map(|scalar| Type { scalar, ..ty }).find(|&found| self.column_type(found) == column_type);
        let is_enum = ty == Text.into() && column_type.starts_with("ENUM(") && column_type.ends_with(')');
        (is_enum || found.is_some_and(|found| never_rounds(ty, found))).then(|| column_type.into())
    }

    fn longest_name(&self) -> usize {
        usize::MAX
    }

    fn fingerprint(&self, _: &[(String, Type)]) -> Option<String> {
        None
    }

    fn prefers_updates(&self) -> bool {
        false
    }

    fn create_index(&self, _: &Index) -> Option<String> {
        None
    }

    fn clear(&self, name: &TableName) -> String {
        format!("DROP TABLE {}", self.table(name))
    }

    fn analyse(&self, _: &TableName, _: &[String]) -> Option<String> {
        None
    }

    fn fold(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    /// A month equals 30 days. The two zeros stay equal, since DuckDB's compression may turn one into the other.
    fn exact(&self, expression: &str, ty: Type) -> String {
        match ty.scalar {
            Scalar::Interval => format!("CAST({expression} AS VARCHAR)"),
            _ => expression.into(),
        }
    }

    /// No source has a schema with no name.
    fn temporary_schema(&self) -> &str {
        ""
    }

    fn create_schema(&self, schema: &str) -> String {
        format!("CREATE SCHEMA IF NOT EXISTS {}", self.schema(schema))
    }

    fn list_columns(&self, table: Option<&TableName>) -> String {
        let is = |column, name| format!(" AND lower({column}) = lower({})", self.literal(name));
        let only =
            table.map(|table| is("schema_name", &table.schema) + &is("table_name", &table.name)).unwrap_or_default();
        format!(
            "SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
             WHERE database_name = current_database() AND NOT internal{only}"
        )
    }

    fn list_references(&self) -> String {
        "SELECT schema_name, table_name, schema_name, referenced_table FROM duckdb_constraints()
         WHERE database_name = current_database() AND constraint_type = 'FOREIGN KEY'"
            .into()
    }

    fn list_indexed(&self, _: &TableName) -> Option<String> {
        None
    }

    /// Its views outlive their tables, and it has no grants.
    fn list_attachments(&self, _: &TableName) -> Option<String> {
        None
    }

    fn list_tables(&self) -> String {
        let ours = "WHERE database_name = current_database() AND NOT internal";
        format!(
            "SELECT schema_name, table_name FROM duckdb_tables() {ours}
             UNION ALL SELECT schema_name, view_name FROM duckdb_views() {ours}"
        )
    }
}
