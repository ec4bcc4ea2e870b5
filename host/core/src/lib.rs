//! What every part of Tailrace shares: tables, batches of changes, and the contracts of sources, plugins and sinks.

mod admin;
mod audit;
mod builder;
pub mod calendar;
mod cells;
mod changes;
mod error;
mod event;
mod feed;
mod finding;
mod packing;
mod pattern;
mod plugin;
mod request;
mod sieve;
mod stage;
mod state;
mod table;
mod text;
mod types;

pub use admin::{Admin, Report};
pub use audit::Audit;
pub use builder::{CellsBuilder, ChangesBuilder};
pub use cells::{Cells, Parts, Reader};
pub use changes::{Changes, Op, Stamp};
pub use error::{Error, Next, Result};
pub use event::{Boundary, BoundaryKind, Demand, Event, NewCopy, Notice, Reach};
pub use feed::{Feed, Inbox, Received, Signal, feed};
pub use finding::{Finding, Severity};
pub use pattern::{Patterns, nearest};
pub use plugin::{
    Content, Conversion, FanOut, MOST_OUTPUT_BYTES, Output, OutputColumn, OutputRows, OutputTable, Plan, Plugin,
    Rejection, Transformer,
};
pub use request::{Decision, Request, Requests, Spoiled, Ticket};
pub use sieve::{Keys, Sieve, Sifted};
pub use stage::{Claim, Commit, Effort, MOST_REJECTED, Pace, Rejected, Sink, Source};
pub use state::State;
pub use table::{Column, Identity, Origin, Table, TableName};
pub use text::one_line;
pub use types::{Scalar, Type};
