//! Writes changes, their journal and the stage's state in one Kafka transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use std::time::Duration;

use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use serde::{Deserialize, Serialize};
use tailrace_core::{
    Boundary, Changes, Claim, Commit, Effort, Event, NewCopy, Notice, Pace, Result, Sink, State, Table, TableName,
    calendar, fatal,
};

use crate::catalog::Catalog;
use crate::envelope::{Encoder, Part};
use crate::journal::{self, Entry, FORMAT, json};
use crate::outlet::Outlet;
use crate::producer::{Sender, WINDING_UP};
use crate::registry::Registry;
use crate::round::Record;
use crate::tail::Tail;
use crate::{Cluster, Log, avro};

const OWNER: &str = "journal";
const INTERVAL: Duration = Duration::from_millis(20);
const TRANSACTION_BYTES: usize = 8 << 20;
/// Kafka's default, for a topic that does not tell its own.
const MESSAGE_LIMIT: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    journal: i64,
    next_number: u64,
    writer: i64,
}

pub struct KafkaSink {
    cluster: Arc<Cluster>,
    stage: &'static str,
    log: Log,
    sender: Sender,
    registry: Option<Registry>,
    stored: Stored,
    catalog: Catalog,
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
            catalog: Catalog::default(),
            outlets: BTreeMap::new(),
            entries: Vec::new(),
            batches: 0,
            in_transaction: false,
        })
    }

    fn begin(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.in_transaction, true) { Ok(()) } else { self.sender.begin() }
    }

    fn put(&mut self, topic: &str, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<()> {
        self.sender.send(Record { topic, key, value, ..Record::default() }, 1)
    }

    fn store(&mut self, state: &State) -> Result<()> {
        let (topic, mut state) = (self.log.state().name, state.clone());
        state.set(OWNER, &self.stored);
        state.merge(self.catalog.take_unsaved());
        state.entries().try_for_each(|(key, value)| self.put(&topic, Some(key.as_bytes()), value.map(str::as_bytes)))
    }

    fn note(&mut self, number: u64, entry: Entry) -> Result<()> {
        let (journal, recipe) = (self.stored.journal, self.log.recipe.unwrap_or_default());
        let record = journal::Record { format: FORMAT, journal, number, recipe, entry };
        self.put(&self.log.journal().name, None, Some(&json(&record)))
    }

    fn end(&mut self) -> Result<()> {
        self.sender.commit()?;
        (self.in_transaction, self.batches) = (false, 0);
        Ok(())
    }

    /// Publishes an Avro schema, and returns what its messages start with.
    fn publish(&mut self, table: &Table, topic: &str, part: Part) -> Result<Vec<u8>> {
        match &self.registry {
            Some(registry) => {
                let id = registry
                    .register(&format!("{topic}-{}", part.name()), &avro::schema(table, topic, part).to_string())?;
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
        self.catalog.enter(table);
        let topic = self.log.changes(&table.name);
        let partitions = self.cluster.ensure(std::slice::from_ref(&topic))?[0] as u32;
        let limit = self
            .cluster
            .settings(&[&topic])?
            .iter()
            .find_map(|settings| settings.get("max.message.bytes")?.parse().ok());
        let topic = topic.name;
        let key = State::table_key(OWNER, &table.name);
        self.put(&self.log.state().name, Some(key.as_bytes()), Some(&json(&topic)))?;
        let (log, format) = (self.log.clone(), self.cluster.config.format);
        let encoder = Encoder::new(table.clone(), &log, format, |part| self.publish(table, &topic, part))?;
        self.entries.push(Entry::Table(encoder.declaration()));
        self.outlets.insert(name.clone(), Outlet { encoder, topic, partitions, limit: limit.unwrap_or(MESSAGE_LIMIT) });
        Ok(name)
    }

    fn produce(&mut self, changes: &Changes) -> Result<()> {
        let name = self.declare(&changes.table)?;
        self.batches += 1;
        self.entries.extend(self.outlets[&name].send(changes, self.batches, &mut self.sender)?);
        Ok(())
    }
}

fn to_state(messages: &[OwnedMessage]) -> State {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    messages.iter().filter_map(|message| Some((text(message.key()?), message.payload().map(text)))).collect()
}

/// What the writer of `log` has committed. Changes nothing.
pub fn stored_state(cluster: &Cluster, stage: &str, log: &Log) -> Result<State> {
    let topic = log.state().name;
    match cluster.partitions(Some(&topic))?.contains_key(&topic) {
        true => Ok(to_state(&Tail::read_stable(cluster, stage, &topic)?)),
        false => Ok(State::default()),
    }
}

/// The topics of tables that the writer of `log` has committed to.
pub fn written_topics(cluster: &Cluster, stage: &str, log: &Log) -> Result<Vec<String>> {
    stored_state(cluster, stage, log)?.tables(OWNER)
}

impl Sink for KafkaSink {
    fn open(&mut self, claim: Claim) -> Result<State> {
        let log = &self.log;
        let mut topics = vec![log.state(), log.journal()];
        topics.extend(self.cluster.config.has_schema_topic().then(|| log.schemas()));
        self.cluster.ensure(&topics)?;
        if claim.is_renewal {
            let stable = stored_state(&self.cluster, self.stage, log)?;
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
        self.catalog = Catalog::load(&state)?;
        self.catalog.set_recipe(self.log.recipe);
        self.begin()?;
        self.store(&State::default())?;
        self.end().map(|()| state)
    }

    fn pace(&self) -> Pace {
        let interval = self.cluster.config.interval.unwrap_or(INTERVAL).clamp(WINDING_UP, INTERVAL);
        Pace { interval, cycle_bytes: TRANSACTION_BYTES, is_log: true }
    }

    fn write(&mut self, event: Event) -> Result<()> {
        self.begin()?;
        match event {
            Event::Changes(changes) => self.produce(&changes),
            Event::Notice(notice) => {
                let tables =
                    if let Notice::Copy(NewCopy { tables, .. }) = &notice { tables.clone() } else { Vec::new() };
                self.catalog.heed(&notice);
                self.entries.push(Entry::Notice(notice));
                tables.iter().try_for_each(|table| self.declare(table).map(drop))
            }
            Event::Boundary(_) => Ok(()),
        }
    }

    fn commit(&mut self, Boundary { kind, state, reach, demand, .. }: &Boundary, _: Effort) -> Result<Commit> {
        self.begin()?;
        self.entries.push(Entry::Boundary { kind: *kind, reach: *reach, written_at: calendar::now(), demand: *demand });
        let (first, entries) = (self.stored.next_number, std::mem::take(&mut self.entries));
        self.stored.next_number += 1 + entries.len() as u64;
        self.store(state)?;
        self.note(first, Entry::Begin)?;
        let mut landed = if self.batches > 0 { self.sender.flush()? } else { Vec::new() }.into_iter();
        for (mut entry, number) in entries.into_iter().zip(first + 1..) {
            if let Entry::Rows(rows) = &mut entry {
                rows.spans = landed.next().ok_or_else(|| fatal!("Kafka did not say where some messages landed"))?;
            }
            self.note(number, entry)?;
        }
        self.end().map(|()| Commit::Done(String::new()))
    }

    fn rest(&mut self, _: Duration) -> Result<()> {
        self.sender.serve()
    }
}
