//! Fetches the rows that a journal names, and proves that they are those rows.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::BorrowedMessage;
use tailrace_core::{Changes, Result, Signal, fatal};

use crate::Cluster;
use crate::cluster::Context;
use crate::envelope::Decoder;
use crate::journal::{Declaration, Rows, Span};
use crate::tail::{assign, tolerate};

/// Each partition has a queue of its own, so that one that is not needed yet stops being fetched. A fetch that waits
/// for idle partitions holds up the busy ones, so it must be short.
const TUNING: [(&str, &str); 4] = [
    ("fetch.wait.max.ms", "25"),
    ("fetch.queue.backoff.ms", "5"),
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "30000"),
];
/// After this long without a message, ask whether it is still there.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(2);

pub struct Fetcher<'a> {
    queues: BTreeMap<(String, i32), PartitionQueue<Context>>,
    consumer: Arc<BaseConsumer<Context>>,
    cluster: &'a Cluster,
    stage: &'a str,
    /// The consumer has read before, so it may be waiting at a place that a topic made anew has yet to pass.
    is_used: bool,
}

impl<'a> Fetcher<'a> {
    pub fn new(cluster: &'a Cluster, stage: &'a str) -> Result<Self> {
        Ok(Self {
            queues: BTreeMap::new(),
            consumer: Arc::new(cluster.consumer(stage, &TUNING)?),
            cluster,
            stage,
            is_used: false,
        })
    }

    /// Meets the errors that belong to no partition.
    pub fn serve(&self) -> Result<()> {
        self.consumer.poll(Duration::ZERO).and_then(Result::err).map_or(Ok(()), |error| tolerate(&error, "of a table"))
    }

    /// Starts on all new partitions together, since starting on any takes a few round trips.
    pub fn expect<'r>(&mut self, upcoming: impl IntoIterator<Item = &'r Rows>) -> Result<()> {
        let mut places = Vec::new();
        for (topic, span) in upcoming.into_iter().flat_map(|rows| rows.spans.iter().map(|span| (&rows.topic, span))) {
            if let Entry::Vacant(slot) = self.queues.entry((topic.clone(), span.partition)) {
                // Before the assignment, so that no message reaches the common queue.
                let queue = self.consumer.split_partition_queue(topic, span.partition);
                slot.insert(queue.ok_or_else(|| fatal!("the journal names {topic:?}, which is no topic"))?);
                places.push((topic.as_str(), span.partition, span.first));
            }
        }
        assign(&self.consumer, &places)
    }

    /// `None` if the topic no longer has the rows. `parts` are their oversized messages.
    pub fn fetch(
        &mut self,
        declaration: &Declaration,
        rows: &Rows,
        parts: &[u8],
        stop: &Signal,
    ) -> Result<Option<Changes>> {
        if let Some(changes) = self.attempt(declaration, rows, parts, stop)? {
            return Ok(Some(changes));
        }
        // The consumer may only have lost its place, in a topic that was made anew.
        *self = Self::new(self.cluster, self.stage)?;
        self.attempt(declaration, rows, parts, stop)
    }

    fn attempt(
        &mut self,
        declaration: &Declaration,
        rows: &Rows,
        mut parts: &[u8],
        stop: &Signal,
    ) -> Result<Option<Changes>> {
        let topic = &rows.topic;
        self.expect([rows])?;
        let mut decoder = Decoder::new(declaration);
        let (mut oversized, mut ordinal) = (rows.oversized.iter().peekable(), 0);
        let mut decode = |message: BorrowedMessage| {
            let Some(value) = message.payload() else { return Some(()) };
            let whole = oversized.next_if(|whole| whole.ordinal == ordinal);
            ordinal += 1;
            decoder.decode(whole.map_or(Some(value), |whole| parts.split_off(..whole.len))?)
        };
        let is_whole = match &rows.spans[..] {
            [span] => self.read(topic, span, stop, decode)?,
            spans => {
                let mut messages = Vec::new();
                for span in spans {
                    let keep = |message| {
                        messages.push(message);
                        Some(())
                    };
                    if !self.read(topic, span, stop, keep)? {
                        return Ok(None);
                    }
                }
                // The sort is stable, and rows with one sequence number share a partition.
                messages.sort_by_cached_key(|message| Decoder::sequence(message.payload()?, declaration));
                messages.into_iter().try_for_each(&mut decode).is_some()
            }
        };
        self.is_used = true;
        // A topic that was deleted and written again has other messages at the same offsets.
        let changes = is_whole.then(|| decoder.finish().ok()).flatten();
        Ok(changes.filter(|changes| changes.stamps.last().map(|stamp| stamp.sequence) == Some(rows.last_sequence)))
    }

    /// Returns whether just the span's messages came, and `take` accepted them.
    fn read<'m>(
        &'m self,
        topic: &str,
        span: &Span,
        stop: &Signal,
        mut take: impl FnMut(BorrowedMessage<'m>) -> Option<()>,
    ) -> Result<bool> {
        let (queue, mut count, mut silent_since) = (&self.queues[&(topic.to_string(), span.partition)], 0, None);
        loop {
            match queue.poll(Signal::TICK) {
                Some(Ok(message)) if message.offset() < span.first => {}
                Some(Ok(message)) => {
                    let offset = message.offset();
                    count += 1;
                    if offset > span.last || take(message).is_none() {
                        return Ok(false);
                    }
                    if offset == span.last {
                        return Ok(count == span.count);
                    }
                }
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(Code::AutoOffsetReset | Code::UnknownTopicOrPartition | Code::UnknownPartition) => {
                        return Ok(false);
                    }
                    _ => tolerate(&error, topic)?,
                },
                None => {
                    stop.check().and_then(|()| self.serve())?;
                    if silent_since.get_or_insert_with(Instant::now).elapsed() > SUSPICIOUS_SILENCE {
                        silent_since = None;
                        if self.is_used || !self.is_held(topic, span)? {
                            return Ok(false);
                        }
                    }
                }
            }
        }
    }

    fn is_held(&self, topic: &str, span: &Span) -> Result<bool> {
        let exists = self.cluster.partitions(Some(topic))?.get(topic).is_some_and(|&count| span.partition < count);
        Ok(exists && self.cluster.partition_extent(topic, span.partition)?.1 > span.last)
    }
}
