//! What `verify` needs of a source.

use std::sync::Arc;

use crate::{Changes, Result, Table, TableName};

/// A source's tables, as of one position of its log, and the changes to them since.
pub trait Audit {
    /// The rows are those of just the commits before this.
    fn position(&self) -> u64;

    /// A position past every commit so far.
    fn log_end(&mut self) -> Result<u64>;

    fn tables(&self) -> Vec<Arc<Table>>;

    /// The tables that are selected and cannot be captured, each with the cause.
    fn obstacles(&self) -> Vec<(TableName, String)>;

    /// The changes of the commits from `position` up to `until`. It is called once.
    fn changes(&mut self, until: u64) -> Result<Vec<Changes>>;

    /// Returns false if the table has been altered since `position`, so that neither its rows nor its changes count.
    fn read(&mut self, table: &TableName, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<bool>;
}
