//! Kafka as a sink and as a source: one message per change in Debezium's envelope, and a journal that makes whole
//! source transactions of them again.

mod admin;
mod avro;
mod catalog;
mod cluster;
mod envelope;
mod fetch;
mod journal;
mod json;
mod outlet;
mod producer;
mod queue;
mod registry;
mod requests;
mod rights;
mod round;
mod sink;
mod source;
mod subscription;
mod tail;
mod topics;

use std::collections::BTreeMap;
use std::time::Duration;

pub use admin::{Admin, Depth, Role};
pub use cluster::Cluster;
pub use envelope::Format;
pub use registry::RegistryConfig;
pub use requests::KafkaRequests;
pub use sink::{KafkaSink, stored_state};
pub use source::KafkaSource;
pub use subscription::{Selection, Subscription, Vigil};
pub use topics::Log;

#[derive(Clone)]
pub struct Config {
    pub pipeline: String,
    /// The pipeline whose topics these are: this one, or the one that it reads.
    pub owner: String,
    pub brokers: String,
    /// For librdkafka. They may hold secrets.
    pub properties: BTreeMap<String, String>,
    /// That of the target, if it has been chosen. A shorter one than usual hastens Kafka's transactions too.
    pub interval: Option<Duration>,
    pub partitions: i32,
    pub replication_factor: Option<i32>,
    /// Of the messages that this pipeline writes. Those that it reads have theirs in the journal.
    pub format: Format,
    pub registry: Option<RegistryConfig>,
}

impl Config {
    /// A guest reads another pipeline's topics, and neither creates nor removes any.
    fn is_guest(&self) -> bool {
        self.owner != self.pipeline
    }

    fn has_schema_topic(&self) -> bool {
        self.format == Format::Avro && self.registry.is_none()
    }

    /// A stage's consumer group, and its transactional id.
    fn id(&self, stage: &str) -> String {
        format!("{}.{stage}", self.pipeline)
    }
}
