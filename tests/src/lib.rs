//! Real servers, and the `tailrace` binary as a black box, for the tests, the soak, the demo and the benchmark.
//!
//! Whatever goes wrong here panics. Whatever is started here stops when it is dropped or when this process ends,
//! however it ends.

mod bank;
mod checksum;
mod database;
mod meter;
mod paths;
mod pipeline;
mod process;
mod rows;
mod scratch;
mod servers;
mod setting;
mod soak;
mod wait;

pub use bank::{Auditor, Bank};
pub use checksum::checksum;
pub use database::{Database, OpenTransaction};
pub use meter::Meter;
pub use paths::{Jvm, dlt_python, postgres_tool, repository, tailrace, tools};
pub use pipeline::{Pipeline, Route, Target};
pub use process::{Outcome, Process, Signal};
pub use rows::Rows;
pub use scratch::Scratch;
pub use servers::{Certificates, Connect, Kafka, Postgres, Registry, Relay, SecureProxy, Shutdown};
pub use setting::setting;
pub use soak::soak;
pub use wait::{ensure, eventually, patience, throughout};

/// The password of every role and user that the servers know.
pub const PASSWORD: &str = "open-sesame";
