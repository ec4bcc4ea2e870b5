//! Fetches the rows that a journal names, and proves that they are those rows.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tailrace_core::{Changes, Result, Signal, fatal};

use crate::Cluster;
use crate::cluster::{Context, failure};
use crate::envelope::Decoder;
use crate::journal::{Declaration, Rows, Span};
use crate::queue::{Fetched, Queue};
use crate::tail::{assign, close, tolerate};

/// About how much is fetched before it is needed, for as many partitions together as a consumer is made for.
const READ_AHEAD_BYTES: usize = 16 << 20;
/// The numbers of busy partitions that a consumer may be made for.
const BREADTHS: [usize; 3] = [4, 32, 256];
/// Few enough to stay in the cache until they are decoded.
const MESSAGES_AT_ONCE: usize = 256;
/// After this long without a message, ask whether it is still there.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(2);
/// A partition that has had no rows for this long is no longer asked for.
const LINGER: Duration = Duration::from_secs(2);

pub struct Fetcher<'a> {
    /// Each partition has a queue of its own, so that one that is not needed yet stops being fetched. With the time at
    /// which it was last needed.
    queues: BTreeMap<(String, i32), (Queue, Instant)>,
    consumer: Arc<BaseConsumer<Context>>,
    breadth: usize,
    cluster: &'a Cluster,
    stage: &'a str,
    /// The consumer has read before, so it may be waiting at a place that a topic made anew has yet to pass.
    is_used: bool,
}

impl<'a> Fetcher<'a> {
    pub fn new(cluster: &'a Cluster, stage: &'a str) -> Result<Self> {
        Self::with_breadth(cluster, stage, BREADTHS[0])
    }

    /// librdkafka limits each queue by itself, and only when a consumer is made.
    fn with_breadth(cluster: &'a Cluster, stage: &'a str, breadth: usize) -> Result<Self> {
        let share = READ_AHEAD_BYTES / breadth;
        let (queued, fetched) = ((share >> 10).to_string(), (share / 8).to_string());
        let tuning = [
            // A fetch that waits for idle partitions holds up the busy ones, so it must be short.
            ("fetch.wait.max.ms", "10"),
            ("fetch.queue.backoff.ms", "3"),
            ("queued.max.messages.kbytes", &*queued),
            ("max.partition.fetch.bytes", &*fetched),
            ("socket.nagle.disable", "true"),
        ];
        let consumer = Arc::new(cluster.consumer(stage, &tuning)?);
        Ok(Self { queues: BTreeMap::new(), consumer, breadth, cluster, stage, is_used: false })
    }

    /// Meets the errors that belong to no partition.
    fn serve(&self) -> Result<()> {
        self.consumer.poll(Duration::ZERO).and_then(Result::err).map_or(Ok(()), |error| tolerate(&error, "of a table"))
    }

    /// Called when the journal has nothing new.
    pub fn rest(&mut self) -> Result<()> {
        let (mut list, now) = (TopicPartitionList::new(), Instant::now());
        let idle: Vec<_> = self.queues.extract_if(.., |_, (_, needed)| now - *needed > LINGER).collect();
        idle.iter().for_each(|((topic, partition), _)| _ = list.add_partition(topic, *partition));
        if !idle.is_empty() {
            self.consumer.incremental_unassign(&list).map_err(|error| failure(&error, "an idle topic"))?;
        }
        self.serve()
    }

    /// Starts on all new partitions together, since starting on any takes a few round trips.
    pub fn expect<'r>(&mut self, upcoming: impl IntoIterator<Item = &'r Rows>) -> Result<()> {
        let spans: Vec<_> =
            upcoming.into_iter().flat_map(|rows| rows.spans.iter().map(|span| (&rows.topic, span))).collect();
        let busy = BTreeSet::from_iter(spans.iter().map(|(topic, span)| (topic, span.partition))).len();
        let breadth = BREADTHS.into_iter().rfind(|&breadth| busy > breadth / 4).unwrap_or_default();
        if breadth > self.breadth {
            *self = Self::with_breadth(self.cluster, self.stage, breadth)?;
        }
        let (mut places, now) = (Vec::new(), Instant::now());
        for (topic, span) in spans {
            match self.queues.entry((topic.clone(), span.partition)) {
                Entry::Occupied(slot) => slot.into_mut().1 = now,
                Entry::Vacant(slot) => {
                    // Before the assignment, so that no message reaches the common queue.
                    let queue = Queue::split(&self.consumer, topic, span.partition);
                    slot.insert((queue.ok_or_else(|| fatal!("the journal names {topic:?}, which is no topic"))?, now));
                    places.push((topic.as_str(), span.partition, span.first));
                }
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
        *self = Self::with_breadth(self.cluster, self.stage, self.breadth)?;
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
        let mut decode = |message: Fetched| {
            let Some(value) = message.value() else { return Some(()) };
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
                messages.sort_by_cached_key(|message| Decoder::sequence(message.value()?, declaration));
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
        mut take: impl FnMut(Fetched<'m>) -> Option<()>,
    ) -> Result<bool> {
        let ((queue, _), mut left, mut silent_since) =
            (&self.queues[&(topic.to_string(), span.partition)], span.count, None);
        loop {
            let messages = queue.take(left.min(MESSAGES_AT_ONCE), Signal::TICK);
            if messages.is_empty() {
                stop.check().and_then(|()| self.serve())?;
                if silent_since.get_or_insert_with(Instant::now).elapsed() > SUSPICIOUS_SILENCE {
                    silent_since = None;
                    if self.is_used || !self.is_held(topic, span)? {
                        return Ok(false);
                    }
                }
            }
            for message in messages {
                match (message.error(), message.offset()) {
                    (Some(Code::AutoOffsetReset | Code::UnknownTopicOrPartition | Code::UnknownPartition), _) => {
                        return Ok(false);
                    }
                    (Some(code), _) => tolerate(&KafkaError::MessageConsumption(code), topic)?,
                    (None, offset) if offset < span.first => {}
                    (None, offset) => {
                        if offset > span.last || take(message).is_none() {
                            return Ok(false);
                        }
                        left -= 1;
                        if offset == span.last || left == 0 {
                            return Ok(offset == span.last && left == 0);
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

impl Drop for Fetcher<'_> {
    fn drop(&mut self) {
        self.queues.clear();
        close(&self.consumer);
    }
}
