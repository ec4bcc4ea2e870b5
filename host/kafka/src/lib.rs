//! Kafka as a sink and as a source: one message per change in Debezium's envelope, and a journal that makes whole
//! source transactions of them again.

mod admin;
mod avro;
mod cluster;
mod fetch;
mod journal;
mod outlet;
mod producer;
mod registry;
mod requests;
mod rights;
mod sink;
mod source;
mod tail;
mod topics;

use std::collections::BTreeMap;

pub use admin::{Admin, Depth, Role};
pub use cluster::Cluster;
pub use registry::RegistryConfig;
pub use requests::KafkaRequests;
pub use sink::{KafkaSink, stored_state};
pub use source::KafkaSource;
pub use topics::Log;

#[derive(Clone)]
pub struct Config {
    pub pipeline: String,
    pub brokers: String,
    /// For librdkafka. They may hold secrets.
    pub properties: BTreeMap<String, String>,
    pub partitions: i32,
    pub replication_factor: Option<i32>,
    pub registry: Option<RegistryConfig>,
}

impl Config {
    /// A stage's consumer group, and its transactional id.
    fn id(&self, stage: &str) -> String {
        format!("{}.{stage}", self.pipeline)
    }
}
