//! The Postgres target.

mod client;
mod dialect;
mod encode;
mod failure;
mod pipeliner;
mod prerequisites;
mod query;
mod scan;
mod types;

pub use client::PostgresTarget;
