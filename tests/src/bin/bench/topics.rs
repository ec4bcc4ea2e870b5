//! What capture alone has put in Kafka, as a reader of committed messages sees it.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use tailrace_tests::{ensure, eventually};

use crate::site::Site;

pub struct Topics {
    prefix: String,
    /// Waits on the marks' topic, which costs nothing until one comes.
    watcher: BaseConsumer,
    marks: u64,
    /// How far each table's topic has been counted.
    offsets: TopicPartitionList,
    changes: u64,
}

impl Topics {
    /// For a capture that starts now.
    pub fn new(site: &Site, prefix: String) -> Self {
        let (kafka, topic) = (site.rig.kafka(), format!("{prefix}.bench.marks"));
        kafka.create_topic(&topic, 1);
        let mut config = kafka.consumer_config("watcher", "read_committed");
        let watcher: BaseConsumer = config.set("fetch.wait.max.ms", "10000").create().unwrap();
        let mut marks = TopicPartitionList::new();
        marks.add_partition_offset(&topic, 0, Offset::Beginning).unwrap();
        watcher.assign(&marks).unwrap();
        Self { prefix, watcher, marks: site.marks(), offsets: TopicPartitionList::new(), changes: site.changes() }
    }

    pub fn has_last_mark_within(&mut self, site: &Site, period: Duration) -> bool {
        if self.marks < site.marks() {
            self.marks += u64::from(self.watcher.poll(period).is_some_and(|message| message.is_ok()));
        }
        self.marks == site.marks()
    }

    /// Fails unless there is one message for each change, besides tombstones and child rows.
    pub fn check(&mut self, site: &Site) {
        eventually(|| {
            self.count(site);
            ensure(self.changes >= site.changes(), format!("{} of {} changes came", self.changes, site.changes()))
        });
        assert_eq!(self.changes, site.changes(), "there are more messages than changes");
    }

    fn count(&mut self, site: &Site) {
        let (kafka, tables) = (site.rig.kafka(), site.shape.table_names());
        for topic in kafka.topics_of(&self.prefix) {
            let is_a_table = tables.iter().any(|table| *table == topic[self.prefix.len() + 1..]);
            if is_a_table && self.offsets.find_partition(&topic, 0).is_none() {
                self.offsets.add_partition_offset(&topic, 0, Offset::Beginning).unwrap();
            }
        }
        let reader = kafka.consumer("counter", "read_committed");
        reader.assign(&self.offsets).unwrap();
        let mut unfinished = self.offsets.count();
        while unfinished > 0 {
            match reader.poll(Duration::from_secs(60)).expect("the topics end") {
                Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
                message => self.changes += u64::from(message.unwrap().payload().is_some()),
            }
        }
        for read in reader.position().unwrap().elements().iter().filter(|read| read.offset() != Offset::Invalid) {
            self.offsets.set_partition_offset(read.topic(), 0, read.offset()).unwrap();
        }
    }
}
