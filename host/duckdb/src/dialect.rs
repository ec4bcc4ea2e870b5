use tailrace_core::{Scalar, TableName, Type};
use tailrace_sql::Dialect;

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
            Scalar::TimestampTz => "TIMESTAMPTZ",
            Scalar::Interval => "INTERVAL",
            Scalar::Uuid => "UUID",
            Scalar::Json => "JSON",
        };
        format!("{scalar}{}", if ty.list { "[]" } else { "" })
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

    fn list_columns(&self) -> String {
        "SELECT schema_name, table_name, column_name FROM duckdb_columns()
         WHERE database_name = current_database() AND NOT internal"
            .into()
    }

    fn list_tables(&self) -> String {
        let ours = "WHERE database_name = current_database() AND NOT internal";
        format!(
            "SELECT schema_name, table_name FROM duckdb_tables() {ours}
             UNION ALL SELECT schema_name, view_name FROM duckdb_views() {ours}"
        )
    }
}
