//! Follows a journal, and fetches the rows that it names.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::message::{BorrowedMessage, OwnedMessage};
use serde::{Deserialize, Serialize};
use tailrace_core::{Boundary, Changes, Event, Feed, Result, Signal, Source, State, TableName, calendar, fatal};

use crate::avro::Decoder;
use crate::cluster::{Context, gap};
use crate::journal::{Declaration, Entry, FORMAT, Record, Span};
use crate::tail::{Tail, assign, tolerate};
use crate::{Cluster, Log};

const OWNER: &str = "kafka";
/// A transaction that is read this soon after it was written is not part of a backlog.
const FRESH_MICROS: i64 = 1_000_000;

/// Each partition has a queue of its own, so that one that is not needed yet stops being fetched. A fetch that waits for
/// idle partitions holds up the busy ones, so it must be short.
const TUNING: [(&str, &str); 4] = [
    ("fetch.wait.max.ms", "25"),
    ("fetch.queue.backoff.ms", "5"),
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "30000"),
];

/// The last record that was read.
#[derive(Serialize, Deserialize)]
struct Position {
    journal: i64,
    number: u64,
    offset: i64,
}

pub struct KafkaSource {
    pub cluster: Arc<Cluster>,
    pub stage: &'static str,
    pub log: Log,
    /// Once this is raised, end after what has been written so far.
    pub writer_done: Option<Signal>,
}

impl Source for KafkaSource {
    fn read(&mut self, state: &State, feed: &Feed) -> Result<()> {
        let topic = self.log.journal();
        self.cluster.ensure(std::slice::from_ref(&topic))?;
        let (topic, mut position) = (topic.name, state.get::<Position>(OWNER)?);
        let declarations = state.tables::<Vec<Declaration>>(OWNER)?.into_iter().flatten();
        let mut reader = Reader {
            consumer: Arc::new(self.cluster.consumer(self.stage, &TUNING)?),
            queues: BTreeMap::new(),
            declarations: BTreeMap::new(),
            unsaved: State::default(),
        };
        declarations.for_each(|declaration| reader.declare(declaration));
        reader.unsaved = State::default();

        let ((first, last), mut end) = (self.cluster.extent(&topic)?, None);
        // The last record that was applied is read again, to see that this is still the same journal.

        let mut again =
            position.as_ref().map(|position| position.offset).filter(|offset| (first..last).contains(offset));
        let mut tail = Tail::open(&self.cluster, self.stage, &topic, again.unwrap_or(first))?;
        loop {
            feed.stop().check()?;
            if end.is_none() && self.writer_done.as_ref().is_some_and(Signal::is_raised) {
                end = Some(self.cluster.extent(&topic)?.1);
            }
            let wait = if self.writer_done.is_some() { Signal::TICK / 10 } else { Signal::TICK };
            let Some(message) = tail.poll(wait)? else {
                if end.is_some_and(|end| tail.has_reached(end)) {
                    return Ok(());
                }
                reader.serve()?;
                continue;
            };
            let record = parse(&message)?;
            let is_after = |steps| {
                position
                    .as_ref()
                    .is_some_and(|last| (last.journal, last.number + steps) == (record.journal, record.number))
            };
            if again.take().is_some() {
                if !is_after(0) {
                    tail = Tail::open(&self.cluster, self.stage, &topic, first)?;
                }
                continue;
            }
            if record.number != 0 && !is_after(1) {
                return Err(gap(&format!("topic {topic}")));
            }
            let here =
                position.insert(Position { journal: record.journal, number: record.number, offset: message.offset() });
            let Some(event) = reader.event(record.entry, here, feed.stop())? else { continue };
            let is_last = matches!(event, Event::Boundary(_)) && end.is_some_and(|end| tail.has_reached(end));
            feed.send(event)?;
            if is_last {
                return Ok(());
            }
        }
    }
}

fn parse(message: &OwnedMessage) -> Result<Record> {
    let record = serde_json::from_slice::<Record>(message.payload().unwrap_or_default()).ok();
    record.filter(|record| record.format == FORMAT).ok_or_else(|| {
        fatal!(
            "offset {} of the topic {} was written by another program or by a later Tailrace; upgrade this one, or give \
             the pipeline another name",
            message.offset(),
            message.topic()
        )
    })
}

struct Reader {
    queues: BTreeMap<(String, i32), PartitionQueue<Context>>,
    consumer: Arc<BaseConsumer<Context>>,
    /// By origin.
    declarations: BTreeMap<TableName, Vec<Declaration>>,
    unsaved: State,
}

impl Reader {
    fn declare(&mut self, declaration: Declaration) {
        let (origin, name) = (declaration.table.origin.clone(), declaration.table.name.clone());
        let known = self.declarations.entry(origin.table.clone()).or_default();
        known.retain(|other| other.table.name != name && other.table.origin == origin);
        known.push(declaration);
        self.unsaved.set(State::table_key(OWNER, &origin.table), known);
    }

    fn event(&mut self, entry: Entry, position: &Position, stop: &Signal) -> Result<Option<Event>> {
        Ok(Some(match entry {
            Entry::Table(declaration) => {
                self.declare(declaration);
                return Ok(None);
            }
            Entry::Rows { origin, table, spans } => Event::Changes(self.rows(&origin, &table, &spans, stop)?),
            Entry::Copy { origin, tables, estimated_rows } => Event::Copy { origin, tables, estimated_rows },
            Entry::Copied(origin) => Event::Copied(origin),
            Entry::Spoiled(spoiled) => Event::Spoiled(spoiled),
            Entry::Dropped(table) => Event::Dropped(table),
            Entry::Boundary { kind, written_at, .. } => {
                self.unsaved.set(OWNER, position);
                let caught_up = calendar::now() - written_at < FRESH_MICROS;
                Event::Boundary(Boundary {
                    kind,
                    state: std::mem::take(&mut self.unsaved),
                    position: position.number,
                    caught_up,
                })
            }
        }))
    }

    /// Meets the errors that belong to no partition.
    fn serve(&self) -> Result<()> {
        self.consumer.poll(Duration::ZERO).and_then(Result::err).map_or(Ok(()), |error| tolerate(&error, "of a table"))
    }

    fn rows(&mut self, origin: &TableName, table: &TableName, spans: &[Span], stop: &Signal) -> Result<Changes> {
        let declaration = self.declarations.get(origin).into_iter().flatten().find(|known| known.table.name == *table);
        let Declaration { table, topic, header } = declaration.ok_or_else(|| gap(&format!("the shape of {table}")))?;
        for span in spans {
            if let Slot::Vacant(slot) = self.queues.entry((topic.clone(), span.partition)) {
                // Before the assignment, so that no message reaches the common queue.
                slot.insert(self.consumer.split_partition_queue(topic, span.partition).ok_or_else(|| gap(topic))?);
                assign(&self.consumer, topic, span.partition, span.first)?;
            }
        }
        let mut decoder = Decoder::new(table.clone(), header);
        let malformed = |message: &BorrowedMessage| {
            let (offset, partition) = (message.offset(), message.partition());
            fatal!(
                "offset {offset} in partition {partition} of {topic} is not what this pipeline wrote; no other program may write there"
            )
        };
        let mut decode = |message: BorrowedMessage| {
            message.payload().map_or(Some(()), |value| decoder.decode(value)).ok_or_else(|| malformed(&message))
        };
        if let [span] = spans {
            self.fetch(topic, span, stop, decode)?;
        } else {
            // The sort is stable, and rows with one sequence number share a partition.
            let mut messages = Vec::new();
            spans.iter().try_for_each(|span| {
                self.fetch(topic, span, stop, |message| {
                    messages.push(message);
                    Ok(())
                })
            })?;
            messages.sort_by_cached_key(|message| message.payload().and_then(|value| Decoder::sequence(value, header)));
            messages.into_iter().try_for_each(&mut decode)?;
        }
        decoder.finish()
    }

    fn fetch<'a>(
        &'a self,
        topic: &str,
        span: &Span,
        stop: &Signal,
        mut take: impl FnMut(BorrowedMessage<'a>) -> Result<()>,
    ) -> Result<()> {
        let (queue, mut count) = (&self.queues[&(topic.to_string(), span.partition)], 0);
        loop {
            match queue.poll(Signal::TICK) {
                Some(Ok(message)) if message.offset() < span.first => {}
                Some(Ok(message)) => {
                    let offset = message.offset();
                    count += 1;
                    take(message)?;
                    if offset >= span.last {
                        return if (offset, count) == (span.last, span.count) {
                            Ok(())
                        } else {
                            Err(gap(&format!("topic {topic}")))
                        };
                    }
                }
                Some(Err(error)) => tolerate(&error, topic)?,
                None => stop.check().and_then(|()| self.serve())?,
            }
        }
    }
}
