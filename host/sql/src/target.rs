//! What a target provides: a dialect that only renders SQL, and a client that only runs it.

use std::time::Duration;

use arrow_array::ArrayRef;
use tailrace_core::{Result, TableName, Type};

pub struct Field {
    pub name: String,
    pub ty: Type,
}

pub trait Dialect {
    fn table(&self, name: &TableName) -> String;

    fn column_type(&self, ty: Type) -> String;

    /// Two names clash if they fold alike.
    fn fold(&self, name: &str) -> String;

    /// An expression that, under `IS NOT DISTINCT FROM`, tells apart values that are equal but not the same.
    fn exact(&self, expression: &str, ty: Type) -> String;

    /// The schema of temporary tables, which need not outlast `Client::give_way`.
    fn temporary_schema(&self) -> &str;

    fn identifier(&self, name: &str) -> String {
        TableName::quote(name)
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// The start of a statement, up to the list of columns.
    fn create_table(&self, name: &TableName) -> String {
        match name.schema == self.temporary_schema() {
            true => format!("CREATE TEMPORARY TABLE {}", self.identifier(&name.name)),
            false => format!("CREATE TABLE {}", self.table(name)),
        }
    }

    fn create_schema(&self, schema: &str) -> String;

    /// A query for the schema and name of every table and view.
    fn list_tables(&self) -> String;

    /// A query for the schema, table and name of every column.
    fn list_columns(&self) -> String;
}

pub trait Client {
    fn dialect(&self) -> &dyn Dialect;

    /// Returns the number of rows changed.
    fn execute(&mut self, sql: &str) -> Result<u64>;

    /// Every column of the query is text, and never NULL.
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>>;

    /// Appends rows in bulk. Each chunk has an array for each of `fields`.
    fn load(
        &mut self,
        table: &TableName,
        fields: &[Field],
        chunks: &mut dyn Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<()>;

    /// Reads all of a table's rows in chunks, each with an array for each of `fields`. Returns false if a column has
    /// another type.
    fn scan(
        &mut self,
        table: &TableName,
        fields: &[Field],
        visit: &mut dyn FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<bool>;

    /// Whether `load` may be part of the open transaction, which spares new rows the way through a staging table.
    fn loads_in_transactions(&self) -> bool;

    /// Called outside transactions, busy or not, so that a target with one writer or many readers can let readers in.
    fn give_way(&mut self, quiet: Duration) -> Result<()>;
}
