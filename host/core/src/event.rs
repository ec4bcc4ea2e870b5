use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Changes, Origin, Spoiled, State, Table, TableName};

/// What flows from a source, through transforms, to a sink.
#[derive(Debug)]
pub enum Event {
    Changes(Changes),
    Notice(Notice),
    Boundary(Boundary),
}

/// What becomes of a source table.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// A copy begins, and replaces any unfinished one. From here, the origin's changes build new tables, over any
    /// number of checkpoints.
    Copy(NewCopy),
    /// The new tables take the place of the old ones at the next checkpoint.
    Copied(Origin),
    /// Columns were added, dropped or renamed, and no value changed. An added column is NULL in the rows so far.
    Reshaped { origin: Origin, tables: Vec<Arc<Table>> },
    /// The origin's changes since the last checkpoint are void, and none follow until its next copy.
    Spoiled(Spoiled),
    /// The source no longer has this table. The target keeps it.
    Dropped(TableName),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NewCopy {
    pub origin: Origin,
    pub tables: Vec<Arc<Table>>,
    pub estimated_rows: u64,
    /// The user wants only the changes from now on, so no rows are read, and those that the target has stay.
    pub is_skipped: bool,
}

/// A place from which the source can resume without a gap or an overlap.
#[derive(Debug)]
pub struct Boundary {
    pub kind: BoundaryKind,
    /// What has changed in the source's state since the last boundary.
    pub state: State,
    pub reach: Reach,
    /// Handed back through `Feed::durable` once the sink has committed this far.
    pub receipt: u64,
    /// The source has nothing more at hand, so waiting would not make the cycle larger.
    pub caught_up: bool,
    pub demand: Demand,
}

/// How soon a target should commit at a boundary, even if no change leads up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Demand {
    /// Only the position has moved, which is no reason to wake the target.
    #[default]
    Rarely,
    /// At the target's usual pace.
    Soon,
    /// Someone waits for it.
    Now,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoundaryKind {
    /// Inside a source transaction. A log may commit here; a target may not.
    Continuation,
    /// Between source transactions.
    Checkpoint,
}

/// Where a boundary is in the log of the database that is captured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    /// Just the commits before this have been sent.
    pub position: u64,
    /// So has whatever follows from the DDL before this.
    pub surveyed: u64,
}
