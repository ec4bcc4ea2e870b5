//! Debezium's envelope in Avro, straight from and to Arrow's buffers.
//!
//! One field is added, `tailrace`, for what the envelope cannot say exactly: the place in commit order, the precise
//! operation, and which cells are absent. It comes first, so that a reader knows before it meets the images.

mod decode;
mod encode;
mod schema;
mod value;

pub use decode::Decoder;
pub use encode::{Encoder, Message};
pub use schema::{fingerprinted, schema};
use tailrace_core::Op;

/// Each operation that is a message of its own, in the order of the schema's enum, with its symbol there.
const OPERATIONS: [(Op, &str); 8] = [
    (Op::Read, "READ"),
    (Op::Insert, "INSERT"),
    (Op::Update, "UPDATE"),
    (Op::Patch, "PATCH"),
    (Op::Delete, "DELETE"),
    (Op::MovedFrom, "MOVED_FROM"),
    (Op::DeleteChildren, "DELETE_CHILDREN"),
    (Op::Truncate, "TRUNCATE"),
];

/// The branches of `["null", T]`, as they are written.
const NULL: u8 = 0;
const SOME: u8 = 2;

#[cfg(test)]
mod tests;
