//! The one apply algorithm of all SQL targets: coalesce, stage in bulk, apply set-wise, commit with the checkpoint.

mod answer;
mod apply;
mod bounds;
mod catalog;
mod chronicle;
mod coalesce;
mod continuous;
mod culprits;
mod difference;
mod estate;
mod groups;
mod handover;
mod inspector;
mod journal;
mod landing;
mod layout;
mod ledger;
mod options;
mod rejection;
mod reshaping;
mod rows;
mod sink;
mod spool;
mod staging;
mod statistics;
mod step;
mod target;
mod writer;

pub use answer::{Answer, Kind, Nested};
pub use inspector::Inspector;
pub use layout::Mode;
pub use options::{Commits, Options, TableOptions};
pub use rejection::{rejection_by_type, rejection_in};
pub use sink::SqlSink;
pub use staging::rows_after;
pub use target::{Call, Cell, Client, Dialect, Field, Index, Pipeliner, never_rounds};
