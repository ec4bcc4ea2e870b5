//! A producer that learns where its messages landed, with no future for each.
//!
//! Messages leave in *rounds*: one is encoded while the last is on its way. librdkafka has one request in flight for a
//! partition anyway, and spins while it is told to flush another. A round also stays in the processor's cache.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message};
use tailrace_core::{Error, Result, fatal, transient};

use crate::Cluster;
use crate::cluster::{ATTEMPT, PATIENCE, failure, introduce};
use crate::journal::Span;
use crate::round::{Record, Round};

/// A topic's own limit is the one that counts, up to this.
pub const LARGEST_MESSAGE: usize = 100 << 20;

/// For each partition, so that a round is one request for it.
const ROUND_BYTES: usize = 768 << 10;
const MOST_ROUND_BYTES: usize = 8 << 20;
/// A transaction that begins before the broker has wound up the last is refused, and tried again only after 20 ms.
pub const WINDING_UP: Duration = Duration::from_millis(3);

const TUNING: [(&str, &str); 6] = [
    ("compression.type", "lz4"),
    // A round leaves when it is flushed.
    ("linger.ms", "1000"),
    ("batch.size", "950000"),
    ("batch.num.messages", "100000"),
    ("queue.buffering.max.messages", "1000000"),
    ("socket.nagle.disable", "true"),
];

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
    round: Round,
    committed_at: Option<Instant>,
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
        let subject = format!("transactional id {}", transactional_id.unwrap_or_default());
        Ok(Self { producer, cluster, subject, round: Round::default(), committed_at: None })
    }

    fn transact(&self, step: impl Fn(&BaseProducer<Context>) -> KafkaResult<()>) -> Result<()> {
        self.cluster.persist(&self.subject, PATIENCE, || step(&self.producer))
    }

    /// Fences off every earlier producer with this id, and settles its last transaction.
    pub fn take_over(&self) -> Result<()> {
        introduce(self.producer.client(), Some(&self.cluster.config.id("control")));
        self.transact(|producer| producer.init_transactions(ATTEMPT))
    }

    pub fn begin(&self) -> Result<()> {
        self.transact(Producer::begin_transaction)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.flush()?;
        self.transact(|producer| producer.commit_transaction(ATTEMPT))?;
        self.committed_at = Some(Instant::now());
        Ok(())
    }

    /// `partitions` are those of the record's topic.
    #[inline]
    pub fn send(&mut self, record: Record, partitions: u32) -> Result<()> {
        let bytes = self.round.bytes() + record.value.map_or(0, <[u8]>::len);
        if bytes > MOST_ROUND_BYTES.min(ROUND_BYTES * partitions as usize) {
            self.dispatch()?;
        }
        self.round.push(record);
        Ok(())
    }

    /// Starts the round on its way, once the last has arrived.
    fn dispatch(&mut self) -> Result<()> {
        if self.round.is_empty() {
            return Ok(());
        }
        self.committed_at.take().iter().for_each(|at| std::thread::sleep(WINDING_UP.saturating_sub(at.elapsed())));
        self.await_deliveries()?;
        while let Err((error, topic)) = self.round.hand_to(&self.producer) {
            let has_room_soon =
                error.rdkafka_error_code() == Some(Code::QueueFull) && self.producer.in_flight_count() > 0;
            self.await_deliveries()?;
            if !has_room_soon {
                return Err(self.explain(&error, &topic));
            }
        }
        self.hurry();
        Ok(())
    }

    /// Ends the lingering. Not the bindings' own flush, which polls in steps of 100 ms.
    fn hurry(&self) {
        // SAFETY: the producer is alive.
        unsafe { rdkafka::bindings::rd_kafka_flush(self.producer.client().native_ptr(), 1) };
    }

    /// Takes delivery reports, which frees their messages.
    pub fn serve(&self) -> Result<()> {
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

    fn await_deliveries(&self) -> Result<()> {
        let started = Instant::now();
        loop {
            self.serve()?;
            if self.producer.in_flight_count() == 0 {
                return Ok(());
            }
            if started.elapsed() > ATTEMPT {
                self.cluster.stop.check()?;
            }
            if started.elapsed() > PATIENCE {
                return Err(transient!("Kafka has acknowledged nothing for {PATIENCE:?}"));
            }
            self.hurry();
        }
    }

    /// Waits for all that was sent, and returns where each batch landed.
    pub fn flush(&mut self) -> Result<Vec<Vec<Span>>> {
        self.dispatch().and_then(|()| self.await_deliveries())?;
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
        _ = self.serve();
        _ = self.producer.abort_transaction(ATTEMPT);
    }
}
