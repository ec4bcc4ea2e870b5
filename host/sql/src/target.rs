//! What a target provides: a dialect that only renders SQL, and a client that only runs it.

use std::rc::Rc;
use std::time::Duration;

use arrow_array::ArrayRef;
use tailrace_core::{Error, Reader, Result, Scalar, TableName, Type};

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

pub struct Index<'a> {
    /// No table or other index has it.
    pub name: &'a str,
    pub table: &'a TableName,
    /// Columns' identifiers made `comparable`, or one `fingerprint`.
    pub expressions: Vec<String>,
    pub is_primary_key: bool,
    /// Only the rows that meet this are looked for.
    pub condition: Option<String>,
}

pub trait Dialect {
    fn table(&self, name: &TableName) -> String;

    /// Spelt as `list_columns` spells it.
    fn column_type(&self, ty: Type) -> String;

    /// For a column of another type, which the user has made: the type to cast values of `ty` to, if each is then
    /// either stored exactly or refused, and can be cast back. Such a cast must never round or cut.
    fn holds(&self, column_type: &str, ty: Type) -> Option<String>;

    /// Two names clash if they fold alike.
    fn fold(&self, name: &str) -> String;

    /// In bytes.
    fn longest_name(&self) -> usize;

    /// An expression that can be compared and sorted, and tells apart values that are equal but not the same.
    fn exact(&self, expression: &str, ty: Type) -> String;

    /// For a target that cannot join quickly by `IS NOT DISTINCT FROM`: an expression that is never NULL, is equal for
    /// rows whose cells are not distinct, and can be indexed.
    fn fingerprint(&self, cells: &[(String, Type)]) -> Option<String>;

    /// Whether `UPDATE` is cheaper than `DELETE` and `INSERT`.
    fn prefers_updates(&self) -> bool;

    /// `None` where indexes do not help.
    fn create_index(&self, index: &Index) -> Option<String>;

    /// The schema of temporary tables, which need not outlast `Client::give_way`.
    fn temporary_schema(&self) -> &str;

    /// A cell of a column that `holds` values of `ty`, as the value that was stored.
    fn cast_back(&self, cell: &str, ty: Type) -> String {
        format!("CAST({cell} AS {})", self.column_type(ty))
    }

    /// What stands for a cell of a key, which must have an equality and an order even if its type has none.
    fn comparable(&self, expression: String, _: Type) -> String {
        expression
    }

    fn identifier(&self, name: &str) -> String {
        TableName::quote(name)
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// The start of a statement, up to the list of columns. A temporary table may exist already, and is then empty.
    fn create_table(&self, name: &TableName) -> String {
        match name.schema == self.temporary_schema() {
            true => format!("CREATE TEMPORARY TABLE IF NOT EXISTS {}", self.identifier(&name.name)),
            false => format!("CREATE TABLE {}", self.table(name)),
        }
    }

    /// Drops or empties a temporary table.
    fn clear(&self, name: &TableName) -> String;

    /// Has a statement that joins `table` look each staged row up in `index`, if that is still there. No statistics are
    /// needed then.
    fn by_index(&self, statement: String, _table: &TableName, _index: &str) -> String {
        statement
    }

    /// Gathers what the planner needs of a table that was just filled, or of the `columns` that it is joined by.
    fn analyse(&self, table: &TableName, columns: &[String]) -> Option<String>;

    fn create_schema(&self, schema: &str) -> String;

    /// A query for the schema and name of every table and view, and of all else that takes up such a name.
    fn list_tables(&self) -> String;

    /// A query for the schema, table, name and type of every column, or of one table's.
    fn list_columns(&self, table: Option<&TableName>) -> String;

    /// A query for each foreign key: its table's schema and name, and those of the table that it refers to.
    fn list_references(&self) -> String;

    /// A query for the first column of each of the table's indexes. `None` where indexes do not help.
    fn list_indexed(&self, table: &TableName) -> Option<String>;

    /// A query with a row if dropping the table would fail, or lose something of the user's: a view, a grant, a trigger,
    /// an index or constraint whose name does not start with `_tailrace$`. `None` if the table is replaced regardless.
    fn list_attachments(&self, table: &TableName) -> Option<String>;
}

/// For `Dialect::holds`: whether a SQL cast gives each value exactly or fails, and casting back gives the first again.
pub fn never_rounds(from: Type, to: Type) -> bool {
    use Scalar::*;
    let is_exact = match (from.scalar, to.scalar) {
        (Int16 | Int32 | Int64 | Decimal { scale: 0, .. }, Int16 | Int32 | Int64) => true,
        (Decimal { scale, .. }, Decimal { scale: kept, .. }) => scale <= kept,
        (Decimal { .. }, Numeric | Text) | (Int16 | Int32 | Float32, Float64) | (Date, Timestamp) => true,
        (Uuid | Json, Text) | (Text, Json) => true,
        _ => from.widens_to(to),
    };
    is_exact && from.list == to.list
}

/// An error that some row causes, such as a broken constraint or a value that cannot be stored, is an `Error::rejection`.
pub trait Client {
    fn dialect(&self) -> &dyn Dialect;

    /// Returns the number of rows changed.
    fn execute(&mut self, sql: &str) -> Result<u64>;

    /// Every column of the query is text, and never NULL.
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>>;

    /// Appends rows in bulk, within the open transaction. Each chunk has an array for each of `fields`.
    fn load(
        &mut self,
        table: &TableName,
        fields: &[Field],
        chunks: &mut dyn Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<()>;

    /// Reads a query's rows in chunks, each with an array for each of `types`. Returns false if a column has another.
    fn scan(&mut self, sql: &str, types: &[Type], visit: &mut dyn FnMut(Vec<ArrayRef>) -> Result<()>) -> Result<bool>;

    /// Ends what earlier writers of the pipeline have open, which may hold locks. This client is now its writer.
    fn evict_writers(&mut self, _pipeline: &str) -> Result<()> {
        Ok(())
    }

    fn has_savepoints(&self) -> bool;

    /// `None` if the target has no continuous mode.
    fn pipeliner(&mut self) -> Option<&mut dyn Pipeliner>;

    /// Called outside transactions, busy or not, so that a target with one writer or many readers can let readers in.
    /// It sends the target nothing.
    fn give_way(&mut self, quiet: Duration) -> Result<()>;
}

/// A statement whose parameters are `$1`, `$2` and so on. It need not use them all. Few texts come many times.
pub struct Call {
    pub sql: Rc<str>,
    pub parameters: Vec<Cell>,
}

pub struct Cell {
    pub column: Rc<Reader>,
    pub ty: Type,
    pub row: usize,
}

/// For continuous mode. Such a client has savepoints.
pub trait Pipeliner {
    /// A statement that deletes one row at most. `condition` calls the table `t`.
    fn delete_one(&self, table: &str, condition: &str) -> String;

    /// Runs the calls in order within the open transaction, not waiting for each reply. Returns the number of rows that
    /// each has changed, or the first that failed.
    fn run_each(&mut self, calls: &[Call]) -> Result<Vec<u64>, (usize, Error)>;
}
