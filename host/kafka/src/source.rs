//! Follows a journal.
//!
//! Where records or the rows that they name are gone, reading on would skip changes. So the reader spoils every table,
//! moves to the journal's end, asks for all tables to be copied, and heeds each again only from its next copy on.

mod selecting;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use serde::{Deserialize, Serialize};
use tailrace_core::{
    Boundary, BoundaryKind, Demand, Event, Feed, NewCopy, Notice, Origin, Reach, Request, Requests, Result, Signal,
    Source, Spoiled, State, TableName, calendar, fatal,
};

pub use self::selecting::stored_selection;
use crate::catalog::Catalog;
use crate::cluster::PATIENCE;
use crate::fetch::Fetcher;
use crate::journal::{Declaration, Entry, FORMAT, Record};
use crate::subscription::Awaited;
use crate::tail::Tail;
use crate::{Cluster, Log, Selection, Vigil};

const OWNER: &str = "kafka";
/// A transaction that is read this soon after it was written is not part of a backlog.
const FRESH_MICROS: i64 = 1_000_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Position {
    /// The last record that was read.
    After { journal: i64, number: u64, offset: i64 },
    /// Whatever comes from this offset on, after a gap.
    From(i64),
}

/// A copy that the reader has followed from its beginning.
#[derive(Serialize, Deserialize)]
struct Followed {
    origin: Origin,
    declarations: Vec<Declaration>,
}

pub struct KafkaSource {
    pub cluster: Arc<Cluster>,
    pub stage: &'static str,
    pub log: Log,
    pub requests: Arc<dyn Requests>,
    /// Once this is raised, end after what has been written so far.
    pub writer_done: Option<Signal>,
    pub vigil: Option<Arc<Vigil>>,
    pub selection: Selection,
}

impl Source for KafkaSource {
    fn read(&mut self, state: &State, feed: &Feed) -> Result<()> {
        let topic = self.log.journal();
        self.cluster.ensure(std::slice::from_ref(&topic))?;
        let followed = state.tables(OWNER)?.into_iter().map(|copy: Followed| (copy.origin.table.clone(), copy));
        let (read_before, position) = state.get::<(String, Position)>(OWNER)?.unzip();
        let mut reader = Reader {
            source: self,
            feed,
            backlog_end: self.cluster.extent(&topic.name)?.1,
            topic: topic.name,
            position,
            followed: followed.collect(),
            awaited: Awaited::load(state)?,
            recipe: self.log.recipe,
            parts: Vec::new(),
            unsaved: State::default(),
        };
        reader.reselect(&stored_selection(state)?)?;
        if read_before.is_some_and(|earlier| earlier != reader.topic) {
            reader.leap("the pipeline's stages have changed")?;
        }
        while let Some(cause) = reader.follow()? {
            reader.leap(&cause)?;
        }
        Ok(())
    }
}

struct Reader<'a> {
    source: &'a KafkaSource,
    feed: &'a Feed,
    topic: String,
    /// Where the journal ended when the reader started.
    backlog_end: i64,
    position: Option<Position>,
    followed: BTreeMap<TableName, Followed>,
    awaited: Awaited,
    /// The writer's, once it is known.
    recipe: Option<u32>,
    /// The oversized messages of the next rows, end to end.
    parts: Vec<u8>,
    unsaved: State,
}

impl Reader<'_> {
    fn recipe(&mut self) -> Result<Option<u32>> {
        let KafkaSource { cluster, stage, log, .. } = self.source;
        if self.recipe.is_none() {
            self.recipe = Catalog::read(cluster, stage, log)?.recipe;
        }
        Ok(self.recipe)
    }

    /// Reads until the source ends, or up to a gap. For a gap, returns its cause.
    fn follow(&mut self) -> Result<Option<String>> {
        let KafkaSource { cluster, stage, writer_done, vigil, selection, .. } = self.source;
        let (first, last) = cluster.extent(&self.topic)?;
        // The last record that was applied is read again, to see that this is still the same journal.
        let (start, mut is_reread) = match self.position {
            Some(Position::After { offset, .. }) if (first..last).contains(&offset) => (offset, true),
            Some(Position::From(offset)) if (first..=last).contains(&offset) => (offset, false),
            Some(Position::From(_)) => return Ok(Some(lost(&self.topic))),

            // A commit's marker is all that may follow the last record of a journal that has expired whole.
            Some(Position::After { offset, .. }) if first == last && last != offset + 2 => {
                return Ok(Some(lost(&self.topic)));
            }
            None if first > 0 => return Ok(Some(lost(&self.topic))),
            _ => (first, false),
        };
        let (mut tail, mut fetcher) = (Tail::open(cluster, stage, &self.topic, start)?, Fetcher::new(cluster, stage)?);
        let mut transaction = Vec::new();
        let (mut end, wait) = (None, if writer_done.is_some() { Signal::TICK / 10 } else { Signal::TICK });
        // The writer's latest transaction may be part of one of the source, whose end is worth waiting for.
        let mut continued: Option<Instant> = None;
        loop {
            self.feed.stop().check()?;
            if end.is_none() && writer_done.as_ref().is_some_and(Signal::is_raised) {
                end = Some(cluster.extent(&self.topic)?.1);
            }
            let is_settled = |vigil: &Arc<Vigil>| {
                transaction.is_empty() && continued.is_none_or(|at| at.elapsed() > PATIENCE) && self.awaited.ends(vigil)
            };
            let has_reached = end.is_some_and(|end| tail.has_reached(end));
            if has_reached && vigil.as_ref().is_some_and(is_settled) {
                return Ok(None);
            }
            let Some(message) = tail.poll(wait)? else {
                if has_reached && vigil.is_none() {
                    return Ok(None);
                }
                fetcher.rest()?;
                continue;
            };
            let Record { journal, number, recipe, entry, .. } = parse(&message)?;
            // An old copy may have rows that today's transforms would not have let through. A new one is taken even so:
            // the writer may still have its old file, and asking again would never end.
            let is_copy = matches!(&entry, Entry::Notice(Notice::Copy(copy)) if selection.takes(&copy.origin.table));
            if is_copy && message.offset() < self.backlog_end && self.recipe()?.is_some_and(|now| now != recipe) {
                return Ok(Some("the changes in Kafka began under other transforms".into()));
            }
            let steps = match self.position {
                Some(Position::After { journal: same, number: last, .. }) if same == journal => {
                    number.checked_sub(last)
                }
                Some(Position::From(_)) => Some(1),
                _ => None,
            };
            if std::mem::take(&mut is_reread) {
                if steps != Some(0) {
                    tail = Tail::open(cluster, stage, &self.topic, first)?;
                }
                continue;
            }
            if steps != Some(1) {
                if number != 0 {
                    return Ok(Some(lost(&self.topic)));
                }
                self.spoil_all("the topics have been started again")?;
            }
            self.position = Some(Position::After { journal, number, offset: message.offset() });
            let is_whole = matches!(entry, Entry::Boundary { .. });
            continued = matches!(entry, Entry::Boundary { kind: BoundaryKind::Continuation, .. }).then(Instant::now);
            transaction.push(entry);
            if is_whole {
                fetcher.expect(transaction.iter().filter_map(|entry| match entry {
                    Entry::Rows(rows) if selection.takes(&rows.origin) => Some(rows),
                    _ => None,
                }))?;
                for entry in transaction.drain(..) {
                    if let Some(cause) = self.take(entry, &mut tail, &mut fetcher)? {
                        return Ok(Some(cause));
                    }
                }
            }
        }
    }

    /// Passes an entry on. If its rows are gone, says so.
    fn take(&mut self, entry: Entry, tail: &mut Tail, fetcher: &mut Fetcher) -> Result<Option<String>> {
        let is_followed = |origin: &Origin| self.followed.get(&origin.table).is_some_and(|copy| copy.origin == *origin);
        match entry {
            Entry::Notice(notice) => {
                match &notice {
                    Notice::Copy(NewCopy { origin: Origin { table, .. }, .. }) | Notice::Dropped(table)
                        if !self.source.selection.takes(table) =>
                    {
                        return Ok(None);
                    }
                    Notice::Copy(copy) => {
                        self.awaited.add(&copy.origin.table, &mut self.unsaved);
                        self.store(Followed { origin: copy.origin.clone(), declarations: Vec::new() })
                    }
                    Notice::Copied(origin)
                    | Notice::Reshaped { origin, .. }
                    | Notice::Spoiled(Spoiled { origin, .. })
                        if !is_followed(origin) =>
                    {
                        return Ok(None);
                    }
                    Notice::Copied(Origin { table, .. }) | Notice::Dropped(table) => {
                        self.awaited.remove(table, &mut self.unsaved);
                    }
                    Notice::Spoiled(spoiled) => self.awaited.add(&spoiled.origin.table, &mut self.unsaved),
                    Notice::Reshaped { .. } => {}
                }
                self.feed.notify(notice)?;
            }
            Entry::Table(declaration) if is_followed(&declaration.table.origin) => {
                if let Some(mut copy) = self.followed.remove(&declaration.table.origin.table) {
                    copy.declarations.retain(|earlier| earlier.table.name != declaration.table.name);
                    copy.declarations.push(declaration);
                    self.store(copy);
                }
            }
            Entry::Part(part) => self.parts.extend(part.0),
            Entry::Rows(rows) => {
                let parts = std::mem::take(&mut self.parts);
                let Some(copy) = self.followed.get(&rows.origin) else { return Ok(None) };
                self.awaited.hear_of(&rows.origin);
                let declaration = copy.declarations.iter().find(|known| known.table.name == rows.table);
                let Some(declaration) = declaration else { return Ok(Some(lost(&self.topic))) };
                match fetcher.fetch(declaration, &rows, &parts, self.feed.stop())? {
                    Some(changes) => self.feed.send(Event::Changes(changes))?,
                    None => return Ok(Some(lost(&rows.topic))),
                }
            }
            Entry::Table(_) | Entry::Begin => {}
            Entry::Boundary { kind, reach, written_at, demand } => {
                let caught_up = calendar::now() - written_at < FRESH_MICROS || !tail.has_more()?;
                self.boundary(kind, reach, caught_up, demand)?;
            }
        }
        Ok(None)
    }

    fn store(&mut self, copy: Followed) {
        self.unsaved.set(State::table_key(OWNER, &copy.origin.table), &copy);
        self.followed.insert(copy.origin.table.clone(), copy);
    }

    fn boundary(&mut self, kind: BoundaryKind, reach: Reach, caught_up: bool, demand: Demand) -> Result<()> {
        self.unsaved.set(OWNER, &(&self.topic, &self.position));
        self.feed.send(Event::Boundary(Boundary {
            kind,
            state: std::mem::take(&mut self.unsaved),
            reach,
            receipt: 0,
            caught_up,
            demand,
        }))
    }

    fn spoil_all(&mut self, cause: &str) -> Result<()> {
        for (table, Followed { origin, .. }) in std::mem::take(&mut self.followed) {
            self.unsaved.remove(State::table_key(OWNER, &table));
            self.feed.notify(Notice::Spoiled(Spoiled::new(&origin, cause)))?;
        }
        Ok(())
    }

    fn leap(&mut self, cause: &str) -> Result<()> {
        log::warn!("{}: {cause}; asking for every table to be copied again", self.source.stage);
        // Before any request, so that the copies come after it.
        self.position = Some(Position::From(self.source.cluster.extent(&self.topic)?.1));
        self.parts.clear();
        self.awaited.tables().iter().for_each(|table| _ = self.awaited.remove(table, &mut self.unsaved));
        let (known, selection) = (self.await_all(|_| true)?, &self.source.selection);
        // A request cannot exclude, and a needless copy would make that table stale for the other readers.
        let tables =
            if selection.exclude.is_empty() || known.is_empty() { selection.tables.clone().into() } else { known };
        self.source.requests.ask(&Request::refresh(tables, cause))?;
        self.spoil_all(cause)?;
        self.boundary(BoundaryKind::Checkpoint, Reach::default(), true, Demand::Soon)
    }
}

fn lost(topic: &str) -> String {
    format!("unread changes on the topic {topic} have expired, or were deleted or mixed with others")
}

fn parse(message: &OwnedMessage) -> Result<Record> {
    let record = serde_json::from_slice::<Record>(message.payload().unwrap_or_default()).ok();
    record.filter(|record| record.format == FORMAT).ok_or_else(|| {
        fatal!(
            "offset {} of the topic {} was written by another program or by a later Tailrace; upgrade this one, or \
             give the pipeline another name",
            message.offset(),
            message.topic()
        )
    })
}
