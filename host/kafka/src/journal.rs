//! The records of the `ranges` topic: a stage's events in order, with offsets in the place of rows.
//!
//! Kafka orders messages only within a partition, and shows a reader no end of a transaction. So each transaction also
//! holds these records, and a reader follows them, fetching from the tables' topics just what they name.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tailrace_core::{BoundaryKind, Demand, Notice, Reach, Table, TableName};

use crate::envelope::Framing;

pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    /// Tells this journal from an earlier one of the same name.
    pub journal: i64,
    /// From 0, with no gaps.
    pub number: u64,
    /// A checksum of the transforms so far.
    pub recipe: u32,
    #[serde(flatten)]
    pub entry: Entry,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// Goes out with the last rows, so that the journal joins their transaction in the same request.
    Begin,
    /// The shape of a table's rows from here on, until its origin's next `Copy`.
    Table(Declaration),
    /// A piece of the next rows' oversized messages.
    Part(Part),
    Rows(Rows),
    Notice(Notice),
    /// The last record of each Kafka transaction.
    Boundary {
        kind: BoundaryKind,
        reach: Reach,
        written_at: i64,
        #[serde(default)]
        demand: Demand,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Declaration {
    pub table: Arc<Table>,
    #[serde(flatten)]
    pub framing: Framing,
}

#[derive(Serialize, Deserialize)]
pub struct Rows {
    pub origin: TableName,
    pub table: TableName,
    pub topic: String,
    pub spans: Vec<Span>,
    pub last_sequence: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub oversized: Vec<Oversized>,
}

/// A message that has only a stand-in on its topic.
#[derive(Serialize, Deserialize)]
pub struct Oversized {
    /// Its place among the messages in commit order, tombstones aside.
    pub ordinal: usize,
    pub len: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Part(pub Vec<u8>);

impl From<Part> for String {
    fn from(part: Part) -> Self {
        BASE64_STANDARD.encode(part.0)
    }
}

impl TryFrom<String> for Part {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

/// Messages of one partition. Offsets may be skipped between them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Span {
    pub partition: i32,
    pub first: i64,
    pub last: i64,
    pub count: usize,
}

pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("records have only strings as the keys of their maps")
}
