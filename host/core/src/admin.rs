//! What the commands ask of a source, apart from its changes.

use std::sync::Arc;

use crate::{Audit, Finding, Result, State, Table, TableName};

#[derive(Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// The problems of single tables. Once the pipeline has begun, it holds those tables back and goes on.
    pub obstacles: Vec<(TableName, String)>,
    pub has_begun: bool,
    /// The SQL that removes obstacles.
    pub fixes: Vec<String>,
    pub tables: Vec<Arc<Table>>,
    /// The tables whose updates may lack large values.
    pub partial_updates: Vec<TableName>,
}

/// Each `state` is capture's.
pub trait Admin {
    /// Changes nothing.
    fn check(&mut self, state: &State) -> Result<Report>;

    /// Runs one of a report's `fixes`.
    fn fix(&mut self, sql: &str) -> Result<()>;

    fn audit(&mut self, state: &State, is_wanted: &dyn Fn(&TableName) -> bool) -> Result<Box<dyn Audit>>;

    fn is_capturing(&mut self) -> Result<bool>;

    /// Whether capture was started with other tables than the pipeline's file has now.
    fn is_outdated_in(&self, state: &State) -> Result<bool>;

    /// What `remove` would remove. It is an error if capture is running.
    fn possessions(&mut self) -> Result<Vec<String>>;

    /// Removes what the pipeline has made in the source.
    fn remove(&mut self) -> Result<()>;
}
