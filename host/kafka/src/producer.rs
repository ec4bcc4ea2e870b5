//! A producer that learns where its messages landed, with no future for each.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message};
use tailrace_core::{Error, Result, fatal, transient};

use crate::Cluster;
use crate::cluster::{ATTEMPT, PATIENCE, failure};
use crate::journal::Span;

/// A topic's own limit is the one that counts, up to this.
pub const LARGEST_MESSAGE: usize = 100 << 20;

const TUNING: [(&str, &str); 6] = [
    ("compression.type", "lz4"),
    // A batch leaves when it is full or flushed. librdkafka spins through the last millisecond of a linger.
    ("linger.ms", "200"),
    ("batch.size", "524288"),
    ("queue.buffering.max.messages", "1000000"),
    ("queue.buffering.max.kbytes", "131072"),
    ("socket.nagle.disable", "true"),
];

/// A record's opaque value is the number of its batch, from 1, or 0 if its place does not matter.
pub type Record<'a> = BaseRecord<'a, [u8], [u8], usize>;

#[derive(Default)]
struct Deliveries {
    /// For each batch.
    spans: Vec<Vec<Span>>,
    failed: Option<(KafkaError, String)>,
}

#[derive(Default)]
struct Context(Mutex<Deliveries>);

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        log::debug!("librdkafka: {facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        log::debug!("librdkafka: {error}: {reason}");
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, batch: usize) {
        let mut deliveries = self.0.lock().unwrap();
        match result {
            Ok(_) if batch == 0 => {}
            Ok(message) => {
                if deliveries.spans.len() < batch {
                    deliveries.spans.resize(batch, Vec::new());
                }
                let (spans, partition, offset) =
                    (&mut deliveries.spans[batch - 1], message.partition(), message.offset());
                match spans.iter_mut().find(|span| span.partition == partition) {
                    Some(span) => {
                        (span.first, span.last, span.count) =
                            (span.first.min(offset), span.last.max(offset), span.count + 1)
                    }
                    None => spans.push(Span { partition, first: offset, last: offset, count: 1 }),
                }
            }
            // One failure purges the rest of its transaction; the cause is the one to report.
            Err((error, message)) => {
                let is_echo = |error: &KafkaError| {
                    matches!(error.rdkafka_error_code(), Some(Code::PurgeQueue | Code::PurgeInflight))
                };
                if deliveries.failed.as_ref().is_none_or(|(known, _)| is_echo(known)) {
                    deliveries.failed = Some((error.clone(), message.topic().into()));
                }
            }
        }
    }
}

pub struct Sender {
    producer: BaseProducer<Context>,
    cluster: Arc<Cluster>,
    subject: String,
}

impl Sender {
    pub fn new(cluster: Arc<Cluster>, transactional_id: Option<&str>) -> Result<Self> {
        let largest = LARGEST_MESSAGE.to_string();
        let mut needed = vec![
            ("message.max.bytes", &*largest),
            // Getting a producer id takes half a second, and a request that arrives twice does no harm.
            ("enable.idempotence", if transactional_id.is_some() { "true" } else { "false" }),
            ("delivery.report.only.error", "false"),
        ];
        needed.extend(transactional_id.map(|id| ("transactional.id", id)));
        let producer = cluster.client(&TUNING, &needed, Context::default())?;
        Ok(Self { producer, cluster, subject: format!("transactional id {}", transactional_id.unwrap_or_default()) })
    }

    fn transact(&self, step: impl Fn(&BaseProducer<Context>) -> KafkaResult<()>) -> Result<()> {
        self.cluster.persist(&self.subject, PATIENCE, || step(&self.producer))
    }

    /// Fences off every earlier producer with this id, and settles its last transaction.
    pub fn take_over(&self) -> Result<()> {
        // With no connection yet, librdkafka would put off looking for the coordinator by half a second.
        _ = self.producer.client().fetch_metadata(Some(&self.cluster.config.id("control")), ATTEMPT);
        self.transact(|producer| producer.init_transactions(ATTEMPT))
    }

    pub fn begin(&self) -> Result<()> {
        self.transact(Producer::begin_transaction)
    }

    pub fn commit(&self) -> Result<()> {
        self.flush()?;
        self.transact(|producer| producer.commit_transaction(ATTEMPT))
    }

    #[inline]
    pub fn send(&self, mut record: Record) -> Result<()> {
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), refused)) => record = refused,
                Err((error, refused)) => return self.flush().and(Err(self.explain(&error, refused.topic))),
            }
            self.cluster.stop.check()?;
            self.serve(Duration::from_millis(5))?;
        }
    }

    /// Takes delivery reports, which frees their messages.
    pub fn serve(&self, wait: Duration) -> Result<()> {
        self.producer.poll(wait);
        loop {
            let before = self.producer.in_flight_count();
            self.producer.poll(Duration::ZERO);
            if self.producer.in_flight_count() >= before {
                break;
            }
        }
        let deliveries = self.producer.context().0.lock().unwrap();
        deliveries.failed.as_ref().map_or(Ok(()), |(error, topic)| Err(self.explain(error, topic)))
    }

    /// Waits for all that was sent, and returns where each batch landed.
    pub fn flush(&self) -> Result<Vec<Vec<Span>>> {
        let started = Instant::now();
        // Not the bindings' own flush, which polls in steps of 100 ms and leaves messages to linger meanwhile.
        while self.producer.in_flight_count() > 0 {
            // SAFETY: the producer is alive.
            unsafe { rdkafka::bindings::rd_kafka_flush(self.producer.client().native_ptr(), 1) };
            self.serve(Duration::ZERO)?;
            if started.elapsed() > ATTEMPT {
                self.cluster.stop.check()?;
            }
            if started.elapsed() > PATIENCE {
                return Err(transient!("Kafka has acknowledged nothing for {PATIENCE:?}"));
            }
        }
        self.serve(Duration::ZERO)?;
        Ok(std::mem::take(&mut self.producer.context().0.lock().unwrap().spans))
    }

    fn explain(&self, error: &KafkaError, topic: &str) -> Error {
        if !matches!(error.rdkafka_error_code(), Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)) {
            return failure(error, &format!("topic {topic}"));
        }
        fatal!("the topic {topic} refuses a message for its size; raise its max.message.bytes to at least 1 MB")
    }
}

impl Drop for Sender {
    /// An open transaction would hold readers back until it timed out.
    fn drop(&mut self) {
        self.producer.purge(rdkafka::producer::PurgeConfig::default().queue());
        _ = self.serve(Duration::ZERO);
        _ = self.producer.abort_transaction(ATTEMPT);
    }
}
