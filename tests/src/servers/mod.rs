//! Each server listens on a free loopback port and keeps its files in a temporary folder.

mod certificates;
mod connect;
mod kafka;
mod postgres;
mod proxy;
mod registry;
mod relay;
mod topics;

pub use certificates::Certificates;
pub use connect::Connect;
pub use kafka::Kafka;
pub use postgres::{Postgres, Shutdown};
pub use proxy::SecureProxy;
pub use registry::Registry;
pub use relay::Relay;
