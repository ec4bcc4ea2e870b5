//! Capture's state: where it is in the log, and which copy of each table the log is keeping up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tailrace_core::{
    Boundary, BoundaryKind, Demand, Event, Feed, Next, Notice, Patterns, Reach, Request, Result, Spoiled, State,
    TableName, calendar, fatal,
};

use crate::intake::{Intake, Manner};
use crate::router::{self, Router};
use crate::rows::{BATCH_BYTES, Raw, Rows};
use crate::server::Server;
use crate::session::Session;
use crate::shape::Shape;
use crate::slices::Slices;

const OWNER: &str = "postgres";
const REFRESHES: &str = "refreshes";
const FORMAT: u32 = 1;
/// Each batch has a price in every later stage, so more is gathered while the changes go to many tables.
const BYTES_FOR_EACH_TABLE: usize = 64 << 10;
const MOST_BATCH_BYTES: usize = 24 << 20;

#[derive(Serialize, Deserialize)]
pub struct Position {
    format: u32,
    /// Tells this pipeline's connections from those of another with the same name.
    pub born: i64,
    pub server: Server,
    /// Every commit before this has been sent. 0 until the slot is known to exist.
    pub lsn: u64,
    /// A later commit, and how many of its changes have been sent. One position may stand for many changes.
    pub partial: Option<(u64, u64)>,
    /// The position, id and time of the last transaction that was read, if no later one has been passed over.
    pub last_commit: Option<(u64, u32, i64)>,
    /// The live tables with updates that were held back, and that a restart would not see again.
    pub holed: Vec<TableName>,
    pub sequence: u64,
    /// The first load is unfinished. Its tables are swapped in together.
    pub loading: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tracked {
    pub shape: Shape,
    pub copy: u64,
    pub status: Status,
    /// A later stage cannot do with updates that lack a value.
    pub fills: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Spoiled,
    Copying(Slices),
    /// The copy is whole, and the log's changes are being sent.
    Live,
}

impl Tracked {
    pub fn slices(&self) -> Option<&Slices> {
        if let Status::Copying(slices) = &self.status { Some(slices) } else { None }
    }

    pub fn manner(&self) -> Manner {
        match self.slices() {
            _ if self.shape.key.is_empty() => Manner::Exact,
            Some(slices) if slices.from != slices.to => Manner::Converging,
            _ if self.fills => Manner::Filling,
            _ => Manner::Exact,
        }
    }
}

/// The last boundary that was sent.
pub struct Sent {
    pub lsn: u64,
    pub at: Instant,
    pub caught_up: bool,
}

pub struct Tracker<'a> {
    pub feed: &'a Feed,
    pub position: Position,
    tables: BTreeMap<TableName, Tracked>,
    /// Has the live tables, and the copies that are catching up.
    pub router: Router,
    /// The DDL of all commits before this has been seen.
    pub surveyed: u64,
    /// Copies will need the log from here, so the slot must not go further.
    pub hold: Option<u64>,
    pub sent: Sent,
    /// How much of the log to take before it is sent.
    pub batch_bytes: usize,
    /// The ids of those that have been heeded.
    refreshes: BTreeSet<i64>,
    /// The positions past which someone waits for a checkpoint.
    pub barriers: BTreeSet<u64>,
    changed: BTreeSet<TableName>,
    pub unsaved: State,
    /// That of the next checkpoint.
    pub demand: Demand,
}

impl<'a> Tracker<'a> {
    pub fn resume(state: &State, server: &Server, feed: &'a Feed) -> Result<Self> {
        let fresh = Position {
            format: FORMAT,
            born: calendar::now(),
            server: server.clone(),
            lsn: 0,
            partial: None,
            last_commit: None,
            holed: Vec::new(),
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
        let (mut tables, mut router) = (BTreeMap::new(), Router::default());
        for tracked in state.tables::<Tracked>(OWNER)? {
            if let Status::Live = tracked.status {
                router.open(Intake::new(&tracked.shape, tracked.copy, position.lsn, tracked.manner()));
            }
            tables.insert(tracked.shape.name.clone(), tracked);
        }
        let sent = Sent { lsn: position.lsn, at: Instant::now(), caught_up: true };
        let refreshes = state.get(REFRESHES)?.unwrap_or_default();
        let (surveyed, hold, barriers, changed, unsaved, demand) = Default::default();
        Ok(Self {
            feed,
            position,
            tables,
            router,
            surveyed,
            hold,
            sent,
            batch_bytes: BATCH_BYTES,
            refreshes,
            barriers,
            changed,
            unsaved,
            demand,
        })
    }

    pub fn tables(&self) -> &BTreeMap<TableName, Tracked> {
        &self.tables
    }

    pub fn is_live(&self, table: &TableName) -> bool {
        self.tables.get(table).is_some_and(|tracked| matches!(tracked.status, Status::Live))
    }

    /// The table, if `copy` is its current one and is unfinished.
    pub fn copying(&self, table: &TableName, copy: u64) -> Option<&Tracked> {
        self.tables.get(table).filter(|tracked| tracked.copy == copy && tracked.slices().is_some())
    }

    pub fn track(&mut self, tracked: Tracked) {
        self.changed.insert(tracked.shape.name.clone());
        self.tables.insert(tracked.shape.name.clone(), tracked);
    }

    pub fn edit(&mut self, table: &TableName, edit: impl FnOnce(&mut Tracked)) {
        if let Some(tracked) = self.tables.get_mut(table) {
            edit(tracked);
            self.changed.insert(table.clone());
        }
    }

    pub fn edit_slices(&mut self, table: &TableName, edit: impl FnOnce(&mut Slices)) {
        self.edit(table, |tracked| {
            if let Status::Copying(slices) = &mut tracked.status {
                edit(slices);
            }
        });
    }

    /// A copy has caught up.
    pub fn go_live(&mut self, table: &TableName) {
        self.edit(table, |tracked| tracked.status = Status::Live);
        if let Some(intake) = self.close(table) {
            self.router.open(Intake { manner: self.tables[table].manner(), ..intake });
        }
    }

    /// Another table may have the OID by now, under another name.
    fn close(&mut self, table: &TableName) -> Option<Intake> {
        let oid = self.tables.get(table)?.shape.oid;
        self.router.intakes.get(&oid).filter(|intake| intake.shape.name == *table)?;
        self.router.close(oid)
    }

    /// Goes on with the same copy in a shape that `Shape::evolve` gave.
    pub fn reshape(&mut self, shape: Shape, session: &mut Session) -> Result<()> {
        let (name, mut rows) = (shape.name.clone(), None);
        self.edit(&name, |tracked| {
            rows = Some(Rows::of_log(&shape, tracked.copy));
            tracked.shape = shape.clone();
        });
        let Some((mut intake, rows)) = self.close(&name).zip(rows) else { return Ok(()) };
        if rows.table() != intake.rows.table() {
            let notice = Notice::Reshaped { origin: rows.table().origin.clone(), tables: vec![rows.table().clone()] };
            if !self.send_logged(&name, std::mem::replace(&mut intake.rows, rows).take()?, session)? {
                return Ok(());
            }
            self.feed.notify(notice)?;
        }
        self.router.open(Intake { shape, ..intake });
        Ok(())
    }

    /// Stops sending a table's changes, or its copy, until it is copied again.
    pub fn spoil(&mut self, table: &TableName, cause: &str) -> Result<()> {
        let Some(tracked) = self.tables.get(table).filter(|tracked| !matches!(tracked.status, Status::Spoiled)) else {
            return Ok(());
        };
        let spoiled = Spoiled::new(&tracked.shape.origin(tracked.copy), cause);
        self.close(table);
        self.edit(table, |tracked| tracked.status = Status::Spoiled);
        self.feed.notify(Notice::Spoiled(spoiled))
    }

    pub fn spoil_broken(&mut self) -> Result<()> {
        std::mem::take(&mut self.router.broken).iter().try_for_each(|(table, cause)| self.spoil(table, cause))
    }

    pub fn heed(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Replace(Spoiled { origin, cause, lacks_cells }) => match self.tables.get(&origin.table) {
                Some(tracked) if tracked.copy == origin.copy => {
                    self.edit(&origin.table, |tracked| tracked.fills |= lacks_cells);
                    self.spoil(&origin.table, &cause)
                }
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
            Request::Refresh { .. } | Request::Review { .. } => Ok(()),
            Request::Barrier(position) => Ok(_ = self.barriers.insert(position)),
        }
    }

    /// Leaves a table in the target as it is. Its rows must have been sent.
    pub fn forget(&mut self, table: &TableName) -> Result<()> {
        log::info!("{table} is no longer captured; the target keeps it");
        let is_holed = self.close(table).is_some_and(|intake| !intake.holes.is_empty());
        if is_holed || self.position.partial.is_some() || !self.is_live(table) {
            self.spoil(table, "it left the pipeline between two of its commits")?;
        }
        self.tables.remove(table);
        self.announce_drop(table)
    }

    fn announce_drop(&mut self, table: &TableName) -> Result<()> {
        self.changed.insert(table.clone());
        self.feed.notify(Notice::Dropped(table.clone()))
    }

    /// Sends rows that a query read.
    pub fn send_read(&mut self, batch: Raw, session: &mut Session) -> Result<usize> {
        let mut changes = batch.print(session)?;
        changes.stamps.iter_mut().for_each(|stamp| *stamp = router::next(*stamp, &mut self.position.sequence));
        let bytes = changes.bytes();
        if changes.is_empty() { Ok(0) } else { self.feed.send(Event::Changes(changes)).map(|()| bytes) }
    }

    /// Returns false if the table had to be spoiled.
    fn send_logged(&mut self, table: &TableName, batch: Raw, session: &mut Session) -> Result<bool> {
        match batch.print(session) {
            // A copy has the server print the stored value, with no need to read a binary one back.
            Err(error) if error.next == Next::Stop => self.spoil(table, &error.to_string()).map(|()| false),
            Ok(changes) if changes.is_empty() => Ok(true),
            changes => self.feed.send(Event::Changes(changes?)).map(|()| true),
        }
    }

    /// Sends the rows that have been taken from the log.
    pub fn send_taken(&mut self, session: &mut Session) -> Result<()> {
        let taken = self.router.intakes.values_mut().filter(|intake| !intake.rows.is_empty());
        let batches: Vec<_> = taken.map(|intake| (intake.shape.name.clone(), intake.rows.take())).collect();
        self.batch_bytes = (batches.len() * BYTES_FOR_EACH_TABLE).clamp(BATCH_BYTES, MOST_BATCH_BYTES);
        batches.into_iter().try_for_each(|(table, batch)| self.send_logged(&table, batch?, session).map(drop))
    }

    pub fn holed(&self) -> impl Iterator<Item = &Shape> {
        self.router.intakes.values().filter(|intake| !intake.holes.is_empty()).map(|intake| &intake.shape)
    }

    /// Sends all that is unsent, and then a boundary: a checkpoint if `kind` says so and the live tables are whole.
    pub fn flush(&mut self, session: &mut Session, kind: BoundaryKind, caught_up: bool) -> Result<()> {
        self.send_taken(session)?;
        self.position.holed = self.holed().map(|shape| shape.name.clone()).filter(|name| self.is_live(name)).collect();
        let is_whole = self.position.partial.is_none() && self.position.holed.is_empty();
        let (kind, caught_up) = if is_whole { (kind, caught_up) } else { (BoundaryKind::Continuation, false) };

        let least = if self.unsaved.entries().next().is_some() { Demand::Soon } else { Demand::Rarely };
        let demand = if is_whole { std::mem::take(&mut self.demand).max(least) } else { least };
        let (mut state, lsn) = (std::mem::take(&mut self.unsaved), self.position.lsn);
        state.set(OWNER, &self.position);
        for table in std::mem::take(&mut self.changed) {
            match self.tables.get(&table) {
                Some(tracked) => state.set(State::table_key(OWNER, &table), tracked),
                None => state.remove(State::table_key(OWNER, &table)),
            }
        }
        self.sent = Sent { lsn, at: Instant::now(), caught_up };
        let (reach, receipt) = (Reach { position: lsn, surveyed: self.surveyed.min(lsn) }, self.needed_from());
        self.feed.send(Event::Boundary(Boundary { kind, state, reach, receipt, caught_up, demand }))
    }

    /// What a restart from this state would need of the log.
    pub fn needed_from(&self) -> u64 {
        self.hold.unwrap_or(u64::MAX).min(self.position.lsn)
    }

    pub fn has_unsaved(&self) -> bool {
        !self.changed.is_empty() || self.unsaved.entries().next().is_some()
    }
}
