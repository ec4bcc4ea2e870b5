use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Changes, Origin, Spoiled, State, Table, TableName};

/// What flows from a source, through transforms, to a sink.
#[derive(Debug)]
pub enum Event {
    Changes(Changes),
    /// A copy begins, and replaces any unfinished one. From here, the origin's changes build new tables.
    Copy {
        origin: Origin,
        tables: Vec<Arc<Table>>,
        estimated_rows: u64,
    },
    /// The new tables take the place of the old ones at the next checkpoint.
    Copied(Origin),
    /// The origin's changes since the last checkpoint are void, and none follow until its next copy.
    Spoiled(Spoiled),
    /// The source no longer has this table. The target keeps it.
    Dropped(TableName),
    Boundary(Boundary),
}

/// A place from which the source can resume without a gap or an overlap.
#[derive(Debug)]
pub struct Boundary {
    pub kind: BoundaryKind,
    /// What has changed in the source's state since the last boundary.
    pub state: State,
    /// Handed back through `Feed::durable` once the sink has committed this far.
    pub position: u64,
    /// The source has nothing more at hand, so waiting would not make the cycle larger.
    pub caught_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoundaryKind {
    /// Inside a source transaction or a first load. A log may commit here; a target may not.
    Continuation,
    /// Between source transactions.
    Checkpoint,
}
