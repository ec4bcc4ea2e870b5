//! The DuckDB target.

mod client;
mod dialect;
mod ffi;
mod file;
mod query;

pub use client::DuckDb;
pub use file::Access;
