//! The way back from any stage, or from a user, to capture.

use serde::{Deserialize, Serialize};

use crate::{Origin, Result, calendar};

/// A copy that the log's changes can no longer keep right.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spoiled {
    pub origin: Origin,
    pub cause: String,
    /// An update left out a value that was needed. From the next copy on, capture reads such rows again by their keys.
    pub lacks_cells: bool,
}

impl Spoiled {
    pub fn new(origin: &Origin, cause: impl Into<String>) -> Self {
        Self { origin: origin.clone(), cause: cause.into(), lacks_cells: false }
    }

    pub fn for_lack_of_cells(origin: &Origin, row: &str) -> Self {
        let cause = format!(
            "an update to {row} left out a large value that is needed; REPLICA IDENTITY FULL on the table avoids this"
        );
        Self { lacks_cells: true, ..Self::new(origin, cause) }
    }
}

/// A case in a stage's quarantine, as a command saw it. Heeding a request for it makes the ticket void.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub id: u64,
    /// Microseconds since 1970.
    pub since: i64,
    pub retries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Retry,
    Discard,
}

/// What a pipeline is asked for. A request that is repeated or late does no harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Another copy. Heeded only while that copy is the current one.
    Replace(Spoiled),
    /// Other copies. Heeded once for each `id`. `tables` are patterns.
    Refresh { id: i64, tables: Vec<String>, cause: String },
    /// A checkpoint whose `Reach` is past this position, without delay.
    Barrier(u64),
    /// Not for capture's source, but for the stages that hold these cases.
    Review { id: i64, decision: Decision, cases: Vec<Ticket> },
}

impl Request {
    pub fn refresh(tables: Vec<String>, cause: &str) -> Self {
        Self::Refresh { id: calendar::now(), tables, cause: cause.into() }
    }

    /// The same for requests that make each other needless.
    pub fn key(&self) -> String {
        match self {
            Self::Replace(Spoiled { origin, .. }) => format!("{} {}", origin.table.quoted(), origin.copy),
            Self::Refresh { id, .. } | Self::Review { id, .. } => id.to_string(),
            Self::Barrier(_) => "barrier".into(),
        }
    }
}

pub trait Requests: Send + Sync {
    /// A user's request is durable once this returns. A stage repeats each `Replace` whenever it starts.
    fn ask(&self, request: &Request) -> Result<()>;

    /// The requests not taken before. The first call returns all that were made before it.
    fn take(&self) -> Result<Vec<Request>>;

    /// Makes the next `take` the first again. Heeding a request counts only once it is committed.
    fn rewind(&self);
}
