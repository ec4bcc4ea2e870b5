//! The way back from any stage, or from a user, to capture.

use serde::{Deserialize, Serialize};

use crate::{Origin, Result, calendar};

/// A copy that the log's changes can no longer keep right.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spoiled {
    pub origin: Origin,
    pub cause: String,
}

/// Asks that tables be copied again. A request that is repeated or late does no harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Heeded only while that copy is the current one.
    Replace(Spoiled),
    /// Heeded once for each `id`. `tables` are patterns.
    Refresh { id: i64, tables: Vec<String>, cause: String },
}

impl Request {
    pub fn refresh(tables: Vec<String>, cause: &str) -> Self {
        Self::Refresh { id: calendar::now(), tables, cause: cause.into() }
    }

    /// The same for requests that make each other needless.
    pub fn key(&self) -> String {
        match self {
            Self::Replace(Spoiled { origin, .. }) => format!("{} {}", origin.table.quoted(), origin.copy),
            Self::Refresh { id, .. } => id.to_string(),
        }
    }
}

pub trait Requests: Send + Sync {
    /// A `Refresh` is durable once this returns. A stage repeats each `Replace` whenever it starts.
    fn ask(&self, request: &Request) -> Result<()>;

    /// The requests not taken before. The first call returns all that were made before it.
    fn take(&self) -> Result<Vec<Request>>;

    /// Makes the next `take` the first again. Heeding a request counts only once it is committed.
    fn rewind(&self);
}
