//! Reads a topic of one partition.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use tailrace_core::{Next, Result, Signal, transient};

use crate::Cluster;
use crate::cluster::{ATTEMPT, Context, PATIENCE, failure, introduce};

/// Up to so many are asked for one by one, which spares a large cluster the listing of all.
const FEW_TOPICS: usize = 8;

pub struct Tail {
    consumer: BaseConsumer<Context>,
    topic: String,
    next: i64,
    /// The last poll found nothing.
    is_drained: bool,
    peeked: Option<OwnedMessage>,
}

/// Adds partitions, each as its topic, its number and an offset.
pub fn assign(consumer: &BaseConsumer<Context>, places: &[(&str, i32, i64)]) -> Result<()> {
    let Some(&(first_topic, ..)) = places.first() else { return Ok(()) };
    let mut list = TopicPartitionList::new();
    let added = places.iter().try_for_each(|&(topic, partition, offset)| {
        list.add_partition_offset(topic, partition, Offset::Offset(offset))
    });
    // Unasked, librdkafka looks for a new topic's leader only once a second. Asked later, it would wait behind a fetch.
    match places.len() {
        ..=FEW_TOPICS => places.iter().for_each(|place| introduce(consumer.client(), Some(place.0))),
        _ => introduce(consumer.client(), None),
    }
    added
        .and_then(|()| consumer.incremental_assign(&list))
        .map_err(|error| failure(&error, &format!("topic {first_topic}")))
}

/// When it is dropped, a consumer waits for this in steps of 100 ms.
pub fn close(consumer: &BaseConsumer<Context>) {
    if consumer.close_queue().is_ok() {
        while !consumer.closed() {
            consumer.poll(Duration::from_millis(1));
        }
    }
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
        Ok(Self { consumer, topic: topic.into(), next: from, is_drained: false, peeked: None })
    }

    /// Whether a message is there to be taken at once.
    pub fn has_more(&mut self) -> Result<bool> {
        if self.peeked.is_none() {
            self.peeked = self.receive(Duration::ZERO)?;
        }
        Ok(self.peeked.is_some())
    }

    fn receive(&self, wait: Duration) -> Result<Option<OwnedMessage>> {
        match self.consumer.poll(wait).transpose() {
            Ok(message) => Ok(message.map(|message| message.detach())),
            Err(error) => tolerate(&error, &self.topic).map(|()| None),
        }
    }

    pub fn poll(&mut self, wait: Duration) -> Result<Option<OwnedMessage>> {
        let message = self.peeked.take().map_or_else(|| self.receive(wait), |message| Ok(Some(message)))?;
        (self.next, self.is_drained) = message.as_ref().map_or((self.next, true), |it| (it.offset() + 1, false));
        Ok(message)
    }

    pub fn has_reached(&self, end: i64) -> bool {
        // Transaction markers take up offsets, and only the position shows that they have been passed.
        let position = || self.consumer.position().ok()?.elements().first()?.offset().to_raw();
        self.next >= end || (self.is_drained && self.peeked.is_none() && position() >= Some(end))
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

impl Drop for Tail {
    fn drop(&mut self) {
        close(&self.consumer);
    }
}
