//! A broker's topics, as an outside client sees them.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::wait::patience;
use crate::{Kafka, ensure, eventually};

impl Kafka {
    /// The topics that a pipeline of this name writes, sorted.
    pub fn topics_of(&self, pipeline: &str) -> Vec<String> {
        let prefixes = [format!("{pipeline}."), format!("{pipeline}-out.")];
        let metadata = self.admin_client().inner().fetch_metadata(None, patience()).unwrap();
        let mut names: Vec<String> = metadata.topics().iter().map(|topic| topic.name().into()).collect();
        names.retain(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        names.sort();
        names
    }

    pub fn partitions(&self, topic: &str) -> i32 {
        let metadata = self.admin_client().inner().fetch_metadata(Some(topic), patience()).unwrap();
        metadata.topics()[0].partitions().len() as i32
    }

    pub fn create_topic(&self, topic: &str, partitions: i32) {
        let request = NewTopic::new(topic, partitions, TopicReplication::Fixed(1));
        let mut results = block_on(self.admin_client().create_topics([&request], &AdminOptions::new())).unwrap();
        results.remove(0).unwrap();
        eventually(|| ensure(self.partitions(topic) == partitions, format!("{topic} has not appeared")));
    }

    pub fn delete_topic(&self, topic: &str) {
        block_on(self.admin_client().delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually(|| ensure(self.partitions(topic) == 0, format!("{topic} is still there")));
    }

    /// Does to the first partition what retention would.
    pub fn expire(&self, topic: &str) {
        let mut all = TopicPartitionList::new();
        all.add_partition_offset(topic, 0, Offset::End).unwrap();
        block_on(self.admin_client().delete_records(&all, &AdminOptions::new())).unwrap().elements()[0]
            .error()
            .unwrap();
    }

    pub fn topic_setting(&self, topic: &str, name: &str) -> String {
        let request = ResourceSpecifier::Topic(topic);
        let mut results = block_on(self.admin_client().describe_configs([&request], &AdminOptions::new())).unwrap();
        let settings = results.remove(0).unwrap();
        settings.get(name).and_then(|entry| entry.value.clone()).unwrap_or_else(|| panic!("{topic} has no {name}"))
    }

    /// Everything on a topic, each partition in order. `isolation` is `read_committed` or `read_uncommitted`.
    pub fn messages(&self, topic: &str, isolation: &str) -> Vec<OwnedMessage> {
        let mut unfinished = self.partitions(topic);
        assert!(unfinished > 0, "there is no topic {topic}");
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_range(topic, 0, unfinished - 1);
        assignment.set_all_offsets(Offset::Beginning).unwrap();
        let consumer = self.consumer("outsider", isolation);
        consumer.assign(&assignment).unwrap();
        let mut messages = Vec::new();
        while unfinished > 0 {
            match consumer.poll(patience()).unwrap_or_else(|| panic!("{topic} did not end")) {
                Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
                message => messages.push(message.unwrap().detach()),
            }
        }
        messages
    }

    /// It commits no offsets, and reports the end of each partition.
    pub fn consumer(&self, group: &str, isolation: &str) -> BaseConsumer {
        self.consumer_config(group, isolation).create().unwrap()
    }

    pub fn consumer_config(&self, group: &str, isolation: &str) -> ClientConfig {
        let mut config = self.client_config();
        config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10").set("isolation.level", isolation);
        config
    }

    fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.admin);
        config
    }

    fn admin_client(&self) -> AdminClient<DefaultClientContext> {
        self.client_config().create().unwrap()
    }
}

/// The admin client completes its futures on a thread of its own, so polling them needs no runtime.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    eventually(|| match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Ok(value),
        Poll::Pending => Err("the broker has not answered".into()),
    })
}
