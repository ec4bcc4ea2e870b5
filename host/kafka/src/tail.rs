//! Reads a topic of one partition.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use tailrace_core::{Next, Result, Signal, transient};

use crate::Cluster;
use crate::cluster::{ATTEMPT, Context, PATIENCE, failure};

pub struct Tail {
    consumer: BaseConsumer<Context>,
    topic: String,
    next: i64,
}

/// Adds partitions, each as its topic, its number and an offset.
pub fn assign(consumer: &BaseConsumer<Context>, places: &[(&str, i32, i64)]) -> Result<()> {
    let Some(&(first_topic, ..)) = places.first() else { return Ok(()) };
    let mut list = TopicPartitionList::new();
    let added = places.iter().try_for_each(|&(topic, partition, offset)| {
        list.add_partition_offset(topic, partition, Offset::Offset(offset))
    });
    added
        .and_then(|()| consumer.incremental_assign(&list))
        .map_err(|error| failure(&error, &format!("topic {first_topic}")))?;
    // Unasked, librdkafka looks for a new topic's leader only once a second.
    let is_one_topic = places.iter().all(|place| place.0 == first_topic);
    _ = consumer.fetch_metadata(is_one_topic.then_some(first_topic), ATTEMPT);
    Ok(())
}

/// A consumer reconnects by itself, so only the loss of all brokers restarts the stage, which is also how users hear.
pub fn tolerate(error: &KafkaError, topic: &str) -> Result<()> {
    let failure = failure(error, &format!("topic {topic}"));
    let passes = matches!(
        error.rdkafka_error_code(),
        Some(Code::BrokerTransportFailure | Code::OperationTimedOut | Code::Resolve)
    );
    if passes && failure.next == Next::Retry { Ok(()) } else { Err(failure) }
}

impl Tail {
    pub fn open(cluster: &Cluster, stage: &str, topic: &str, from: i64) -> Result<Self> {
        let consumer =
            cluster.consumer(stage, &[("fetch.queue.backoff.ms", "10"), ("queued.max.messages.kbytes", "8192")])?;
        assign(&consumer, &[(topic, 0, from)])?;
        Ok(Self { consumer, topic: topic.into(), next: from })
    }

    pub fn poll(&mut self, wait: Duration) -> Result<Option<OwnedMessage>> {
        match self.consumer.poll(wait) {
            Some(Ok(message)) => {
                self.next = message.offset() + 1;
                return Ok(Some(message.detach()));
            }
            Some(Err(error)) => tolerate(&error, &self.topic)?,
            None => {}
        }
        // Transaction markers take up offsets, and only the position shows that they have been passed.
        let positions = self.consumer.position().map_err(|error| failure(&error, &self.topic))?;
        if let Some(Offset::Offset(position)) = positions.elements().first().map(|element| element.offset()) {
            self.next = self.next.max(position);
        }
        Ok(None)
    }

    pub fn has_reached(&self, end: i64) -> bool {
        self.next >= end
    }

    /// Opens the topic and reads all that it holds now, waiting for any open transaction.
    pub fn read_all(cluster: &Cluster, stage: &str, topic: &str) -> Result<(Self, Vec<OwnedMessage>)> {
        let (first, end) = cluster.extent(topic)?;
        let mut tail = Self::open(cluster, stage, topic, first)?;
        tail.read_to(end, &cluster.stop).map(|messages| (tail, messages))
    }

    /// Reads the topic up to its first open transaction.
    pub fn read_stable(cluster: &Cluster, stage: &str, topic: &str) -> Result<Vec<OwnedMessage>> {
        let mut tail = Self::open(cluster, stage, topic, cluster.extent(topic)?.0)?;
        let (_, end) = cluster.persist(topic, PATIENCE, || tail.consumer.fetch_watermarks(topic, 0, ATTEMPT))?;
        tail.read_to(end, &cluster.stop)
    }

    fn read_to(&mut self, end: i64, stop: &Signal) -> Result<Vec<OwnedMessage>> {
        let (mut messages, mut heard) = (Vec::new(), Instant::now());
        while !self.has_reached(end) {
            stop.check()?;
            match self.poll(Signal::TICK / 10)? {
                Some(message) => {
                    messages.push(message);
                    heard = Instant::now();
                }
                None if heard.elapsed() > PATIENCE => {
                    return Err(transient!("Kafka does not deliver the end of {}", self.topic));
                }
                None => {}
            }
        }
        Ok(messages)
    }
}
