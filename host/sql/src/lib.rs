//! The one apply algorithm of all SQL targets: coalesce, stage in bulk, apply set-wise, commit with the checkpoint.

mod apply;
mod coalesce;
mod estate;
mod inspector;
mod landing;
mod ledger;
mod sink;
mod staging;
mod target;

pub use inspector::Inspector;
pub use sink::{Options, SqlSink};
pub use staging::rows_after;
pub use target::{Client, Dialect, Field};
