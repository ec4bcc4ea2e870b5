//! Debezium's envelope, straight from and to Arrow's buffers. A format supplies only its [`Syntax`].
//!
//! One field is added, `tailrace`, for what the envelope cannot say exactly: the place in commit order, the precise
//! operation, and which cells are absent. It comes first, so that a reader knows before it meets the images.

mod decode;
mod encode;
pub mod schema;
mod syntax;
mod value;

pub use decode::Decoder;
pub use encode::Encoder;
use serde::{Deserialize, Serialize};
pub use syntax::Syntax;
use tailrace_core::Op;

/// Each operation that is a message of its own, in the order of Avro's enum, with its symbol.
pub const OPERATIONS: [(Op, &str); 8] = [
    (Op::Read, "READ"),
    (Op::Insert, "INSERT"),
    (Op::Update, "UPDATE"),
    (Op::Patch, "PATCH"),
    (Op::Delete, "DELETE"),
    (Op::MovedFrom, "MOVED_FROM"),
    (Op::DeleteChildren, "DELETE_CHILDREN"),
    (Op::Truncate, "TRUNCATE"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Avro,
    /// With `schemas`, each key and value holds its own.
    Json {
        schemas: bool,
    },
}

/// What a reader must know of a table's values, beyond their columns.
#[derive(Clone, Serialize, Deserialize)]
pub enum Framing {
    /// What each value starts with, naming its schema.
    #[serde(rename = "header")]
    Avro(Vec<u8>),
    /// The bytes before and after the payload are only counted: a reader stores this, and a schema is long.
    #[serde(rename = "json")]
    Json { before: usize, after: usize },
}

#[derive(Clone, Copy)]
pub enum Part {
    Key,
    Value,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }
}

/// What stands around a payload.
#[derive(Clone, Default)]
pub struct Frame {
    pub before: Vec<u8>,
    pub after: &'static str,
}

#[cfg(test)]
mod tests;
