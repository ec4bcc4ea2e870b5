//! Capture's state: where it is in the log, and which copy of each table the log is keeping up.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tailrace_core::{
    Boundary, BoundaryKind, Event, Feed, Next, Patterns, Request, Result, Spoiled, Stamp, State, TableName, calendar,
    fatal,
};

use crate::rows::Rows;
use crate::session::Session;
use crate::shape::Shape;

const OWNER: &str = "postgres";
const REFRESHES: &str = "refreshes";
const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub system: String,
    pub database: String,
    pub timeline: String,
}

#[derive(Serialize, Deserialize)]
pub struct Position {
    format: u32,
    /// Tells this pipeline's connections from those of another with the same name.
    pub born: i64,
    pub server: Server,
    /// Every commit before this has been sent.
    pub lsn: u64,
    /// A later commit, and how many of its changes have been sent. One position may stand for many changes.
    pub partial: Option<(u64, u64)>,
    sequence: u64,
    /// The first load is unfinished, so nothing may be shown yet.
    pub loading: bool,
}

impl Position {
    #[inline]
    pub fn stamp(&mut self, transaction: Stamp) -> Stamp {
        self.sequence += 1;
        Stamp { sequence: self.sequence, ..transaction }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tracked {
    pub shape: Shape,
    pub copy: u64,
    /// The copy is whole, and the log's changes are being sent.
    pub live: bool,
}

pub struct Tracker<'a> {
    feed: &'a Feed,
    pub position: Position,
    tables: BTreeMap<TableName, Tracked>,
    /// The unsent rows of each live table, by its OID.
    pub rows: foldhash::HashMap<u32, Rows>,
    /// The table that each leaf last belonged to.
    owners: foldhash::HashMap<u32, TableName>,
    /// The ids of those that have been heeded.
    refreshes: BTreeSet<i64>,
    unsaved: State,
}

impl<'a> Tracker<'a> {
    pub fn resume(state: &State, server: &Server, feed: &'a Feed) -> Result<Self> {
        let fresh = Position {
            format: FORMAT,
            born: calendar::now(),
            server: server.clone(),
            lsn: 0,
            partial: None,
            sequence: 0,
            loading: true,
        };
        let position = state.get(OWNER)?.unwrap_or(fresh);
        if position.format != FORMAT {
            return Err(fatal!(
                "the checkpoint has format {}, from a later Tailrace; upgrade this one",
                position.format
            ));
        }
        if (&position.server.system, &position.server.database) != (&server.system, &server.database) {
            return Err(fatal!(
                "this pipeline was loaded from another database than the source's url names; correct the url, or start \
                 over with `tailrace drop` and `tailrace run`"
            ));
        }
        let (tables, rows, owners, unsaved) = Default::default();
        let mut tracker = Self {
            feed,
            position,
            tables,
            rows,
            owners,
            refreshes: state.get(REFRESHES)?.unwrap_or_default(),
            unsaved,
        };
        state.tables(OWNER)?.into_iter().for_each(|tracked| tracker.track(tracked));
        tracker.unsaved = State::default();
        Ok(tracker)
    }

    pub fn tables(&self) -> &BTreeMap<TableName, Tracked> {
        &self.tables
    }

    pub fn is_live(&self, table: &TableName) -> bool {
        self.tables.get(table).is_some_and(|tracked| tracked.live)
    }

    pub fn live_owner(&self, leaf: u32) -> Option<&Tracked> {
        let tracked = self.tables.get(self.owners.get(&leaf)?)?;
        (tracked.live && tracked.shape.leaves.iter().any(|known| known.oid == leaf)).then_some(tracked)
    }

    pub fn send(&self, event: Event) -> Result<()> {
        self.feed.send(event)
    }

    pub fn track(&mut self, tracked: Tracked) {
        if tracked.live {
            if self.rows.get(&tracked.shape.oid).is_none_or(|rows| rows.table().origin.copy != tracked.copy) {
                self.rows.insert(tracked.shape.oid, Rows::new(&tracked.shape, tracked.copy, |codec| codec));
            }
            self.owners.extend(tracked.shape.leaves.iter().map(|leaf| (leaf.oid, tracked.shape.name.clone())));
        }
        self.unsaved.set(State::table_key(OWNER, &tracked.shape.name), &tracked);
        self.tables.insert(tracked.shape.name.clone(), tracked);
    }

    /// Stops sending a table's changes until it is copied again.
    pub fn spoil(&mut self, table: &TableName, cause: &str) -> Result<()> {
        let Some(tracked) = self.tables.get_mut(table).filter(|tracked| tracked.live) else { return Ok(()) };
        tracked.live = false;
        self.rows.remove(&tracked.shape.oid);
        self.unsaved.set(State::table_key(OWNER, table), tracked);
        self.feed.send(Event::Spoiled(Spoiled { origin: tracked.shape.origin(tracked.copy), cause: cause.into() }))
    }

    pub fn heed(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Replace(Spoiled { origin, cause }) => match self.tables.get(&origin.table) {
                Some(tracked) if tracked.copy == origin.copy => self.spoil(&origin.table, &cause),
                Some(_) => Ok(()),
                // The stage that asks has missed the table's end, and would wait for ever.
                None => self.announce_drop(&origin.table),
            },
            Request::Refresh { id, tables, cause } if self.refreshes.insert(id) => {
                self.unsaved.set(REFRESHES, &self.refreshes);
                let patterns = Patterns::from(tables);
                let tables: Vec<_> = self.tables.keys().filter(|table| patterns.matches(table)).cloned().collect();
                tables.iter().try_for_each(|table| self.spoil(table, &cause))
            }
            Request::Refresh { .. } => Ok(()),
        }
    }

    /// Leaves a table in the target as it is. Its rows must have been sent.
    pub fn forget(&mut self, table: &TableName) -> Result<()> {
        log::info!("{table} is no longer captured; the target keeps it");
        if self.position.partial.is_some() {
            self.spoil(table, "it left the pipeline in the middle of a transaction")?;
        }
        if let Some(tracked) = self.tables.remove(table).filter(|tracked| tracked.live) {
            self.rows.remove(&tracked.shape.oid);
        }
        self.announce_drop(table)
    }

    fn announce_drop(&mut self, table: &TableName) -> Result<()> {
        self.unsaved.remove(State::table_key(OWNER, table));
        self.feed.send(Event::Dropped(table.clone()))
    }

    /// Sends all unsent rows, and then a boundary.
    pub fn flush(&mut self, session: &mut Session, kind: BoundaryKind, caught_up: bool) -> Result<()> {
        let mut unprintable = Vec::new();
        for rows in self.rows.values_mut().filter(|rows| !rows.is_empty()) {
            match rows.finish(session) {
                // A copy has the server print the stored value, with no need to read a binary one back.
                Err(error) if error.next == Next::Stop => {
                    unprintable.push((rows.table().name.clone(), error.to_string()))
                }
                changes => self.feed.send(Event::Changes(changes?))?,
            }
        }
        unprintable.iter().try_for_each(|(table, cause)| self.spoil(table, cause))?;
        let unfinished = self.position.loading || self.position.partial.is_some();
        let kind = if unfinished { BoundaryKind::Continuation } else { kind };
        self.unsaved.set(OWNER, &self.position);
        let state = std::mem::take(&mut self.unsaved);
        self.feed.send(Event::Boundary(Boundary { kind, state, position: self.position.lsn, caught_up }))
    }

    pub fn has_unsaved(&self) -> bool {
        self.unsaved.entries().next().is_some()
    }
}
