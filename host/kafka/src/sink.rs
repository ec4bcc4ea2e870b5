//! Writes changes, their journal and the stage's state in one Kafka transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use std::time::Duration;

use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
use serde::{Deserialize, Serialize};
use tailrace_core::{
    BoundaryKind, Changes, Claim, Commit, Event, Pace, Result, Sink, State, Table, TableName, calendar, fatal,
};

use crate::avro::{self, Encoder, Part};
use crate::journal::{self, Declaration, Entry, FORMAT, json};
use crate::producer::{Record, Sender};
use crate::registry::Registry;
use crate::tail::Tail;
use crate::{Cluster, Log};

const OWNER: &str = "journal";
const TRANSACTION_BYTES: usize = 16 << 20;
/// A row of this size is named if the broker refuses a message.
const LARGE_ROW: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    journal: i64,
    next_number: u64,
    writer: i64,
}

struct Outlet {
    encoder: Encoder,
    topic: String,
    partitions: u32,
}

pub struct KafkaSink {
    cluster: Arc<Cluster>,
    stage: &'static str,
    log: Log,
    sender: Sender,
    registry: Option<Registry>,
    stored: Stored,
    /// By origin and name.
    outlets: BTreeMap<(TableName, TableName), Outlet>,
    /// Those of the open transaction, and how many of them are rows.
    entries: Vec<Entry>,
    batches: usize,
    in_transaction: bool,
}

impl KafkaSink {
    pub fn new(cluster: Arc<Cluster>, stage: &'static str, log: Log) -> Result<Self> {
        Ok(Self {
            sender: Sender::new(cluster.clone(), Some(&cluster.config.id(stage)))?,
            registry: cluster.config.registry.as_ref().map(Registry::new).transpose()?,
            stored: Stored { format: FORMAT, journal: calendar::now(), next_number: 0, writer: 0 },
            cluster,
            stage,
            log,
            outlets: BTreeMap::new(),
            entries: Vec::new(),
            batches: 0,
            in_transaction: false,
        })
    }

    fn begin(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.in_transaction, true) { Ok(()) } else { self.sender.begin() }
    }

    fn put(&self, topic: &str, key: Option<&[u8]>, payload: Option<&[u8]>) -> Result<()> {
        self.sender.send(Record { key, payload, ..Record::with_opaque_to(topic, 0).partition(0) })
    }

    /// Stores `state` and commits.
    fn end(&mut self, state: &State) -> Result<()> {
        let (topic, mut state) = (self.log.state().name, state.clone());
        state.set(OWNER, &self.stored);
        state
            .entries()
            .try_for_each(|(key, value)| self.put(&topic, Some(key.as_bytes()), value.map(str::as_bytes)))?;
        self.sender.commit()?;
        (self.in_transaction, self.batches, self.sender.largest) = (false, 0, None);
        Ok(())
    }

    /// Publishes a schema, and returns what its messages start with.
    fn publish(&self, table: &Table, topic: &str, part: Part) -> Result<Vec<u8>> {
        match &self.registry {
            Some(registry) => {
                let id = registry.register(&format!("{topic}-{}", part.name()), &avro::schema(table, topic, part))?;
                Ok([&[0][..], &id.to_be_bytes()].concat())
            }
            None => {
                let (schema, fingerprint) = avro::fingerprinted(table, topic, part)?;
                let key: String = fingerprint.iter().map(|byte| format!("{byte:02x}")).collect();
                self.put(&self.log.schemas().name, Some(key.as_bytes()), Some(schema.as_bytes()))?;
                Ok([&[0xC3, 0x01][..], &fingerprint].concat())
            }
        }
    }

    fn declare(&mut self, table: &Arc<Table>) -> Result<(TableName, TableName)> {
        let name = (table.origin.table.clone(), table.name.clone());
        if self.outlets.get(&name).is_some_and(|outlet| outlet.encoder.table == *table) {
            return Ok(name);
        }
        let topic = self.log.changes(&table.name);
        let (partitions, topic) = (self.cluster.ensure(std::slice::from_ref(&topic))?[0] as u32, topic.name);
        let key = State::table_key(OWNER, &table.name);
        self.put(&self.log.state().name, Some(key.as_bytes()), Some(&json(&topic)))?;
        let header = self.publish(table, &topic, Part::Value)?;
        let key_header =
            (!table.identity.key().is_empty()).then(|| self.publish(table, &topic, Part::Key)).transpose()?;
        let encoder = Encoder::new(table.clone(), self.log.name(), header.clone(), key_header);
        self.entries.push(Entry::Table(Declaration { table: table.clone(), topic: topic.clone(), header }));
        self.outlets.insert(name.clone(), Outlet { encoder, topic, partitions });
        Ok(name)
    }

    fn produce(&mut self, changes: &Changes) -> Result<()> {
        let name = self.declare(&changes.table)?;
        let (outlet, sender) = (&self.outlets[&name], &mut self.sender);
        self.batches += 1;
        outlet.encoder.encode(changes, |message| {
            let size = message.value.map_or(0, <[u8]>::len);
            if size > sender.largest.as_ref().map_or(LARGE_ROW, |largest| largest.0) {
                sender.largest = Some((size, changes.describe(message.row)));
            }
            let partition = match message.routing {
                Some(key) if outlet.partitions > 1 => {
                    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % outlet.partitions
                }
                _ => 0,
            };
            let headers =
                message.other_key.map(|(key, value)| OwnedHeaders::new().insert(Header { key, value: Some(value) }));
            let record = Record::with_opaque_to(&outlet.topic, self.batches).partition(partition as i32);
            sender.send(Record {
                key: message.key,
                payload: message.value,
                headers,
                timestamp: Some(message.sent_at / 1000),
                ..record
            })
        })?;
        self.entries.push(Entry::Rows { origin: name.0, table: name.1, spans: Vec::new() });
        self.sender.serve(Duration::ZERO)
    }
}

fn to_state(messages: &[OwnedMessage]) -> State {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    messages.iter().filter_map(|message| Some((text(message.key()?), message.payload().map(text)))).collect()
}

/// The topics of tables that the writer of `log` has committed to.
pub fn written_topics(cluster: &Cluster, stage: &str, log: &Log) -> Result<Vec<String>> {
    to_state(&Tail::read_stable(cluster, stage, &log.state().name)?).tables(OWNER)
}

impl Sink for KafkaSink {
    fn open(&mut self, claim: Claim) -> Result<State> {
        let log = &self.log;
        let mut topics = vec![log.state(), log.journal()];
        topics.extend(self.registry.is_none().then(|| log.schemas()));
        self.cluster.ensure(&topics)?;
        if claim.is_renewal {
            let stable = to_state(&Tail::read_stable(&self.cluster, self.stage, &log.state().name)?);
            stable.get(OWNER)?.map_or(Ok(()), |stored: Stored| claim.check_against(stored.writer))?;
        }
        self.sender.take_over()?;
        let state = to_state(&Tail::read_all(&self.cluster, self.stage, &log.state().name)?.1);
        if let Some(stored) = state.get::<Stored>(OWNER)? {
            if stored.format != FORMAT {
                return Err(fatal!(
                    "the topics have format {}, from a later Tailrace; upgrade this one",
                    stored.format
                ));
            }
            self.stored = stored;
        }
        self.stored.writer = claim.writer;
        self.begin()?;
        self.end(&State::default())?;

        Ok(state)
    }

    fn pace(&self) -> Pace {
        Pace { interval: Duration::from_millis(10), cycle_bytes: TRANSACTION_BYTES, is_log: true }
    }

    fn write(&mut self, event: Event) -> Result<()> {
        self.begin()?;
        let entry = match event {
            Event::Changes(changes) => return self.produce(&changes),
            Event::Copy { origin, tables, estimated_rows } => {
                tables.iter().try_for_each(|table| self.declare(table).map(drop))?;
                Entry::Copy { origin, tables, estimated_rows }
            }
            Event::Copied(origin) => Entry::Copied(origin),
            Event::Spoiled(spoiled) => Entry::Spoiled(spoiled),
            Event::Dropped(table) => Entry::Dropped(table),
            Event::Boundary(_) => return Ok(()),
        };
        self.entries.push(entry);
        Ok(())
    }

    fn commit(&mut self, kind: BoundaryKind, state: &State) -> Result<Commit> {
        self.begin()?;
        let (topic, mut landed) = (self.log.journal().name, self.sender.flush()?.into_iter());
        self.entries.push(Entry::Boundary { kind, written_at: calendar::now() });
        for mut entry in std::mem::take(&mut self.entries) {
            if let Entry::Rows { spans, .. } = &mut entry {
                *spans = landed.next().ok_or_else(|| fatal!("Kafka did not say where some messages landed"))?;
            }
            let record = journal::Record {
                format: FORMAT,
                journal: self.stored.journal,
                number: self.stored.next_number,
                entry,
            };
            self.put(&topic, None, Some(&json(&record)))?;
            self.stored.next_number += 1;
        }
        self.end(state).map(|()| Commit::Done)
    }

    fn rest(&mut self, _: Duration) -> Result<()> {
        self.sender.serve(Duration::ZERO)
    }
}
