//! Joins copies to the log with no gap and no overlap.
//!
//! Reading the log's position and then the table loses the commits in between. A slot, instead, exports a snapshot
//! that sees exactly the commits before its own position. So capture publishes a table, takes such a snapshot, follows
//! the log up to that very position, sends the table as the snapshot sees it, and follows on. The first load is the
//! same thing, with no table to follow yet.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tailrace_core::{BoundaryKind, Feed, Requests, Result, State, TableName, fatal, transient};

use crate::Config;
use crate::catalog::{Catalog, Family};
use crate::copy::{self, Wanted};
use crate::follow::Follower;
use crate::session::{Session, parse_lsn};
use crate::shape::Shape;
use crate::slot::{Slot, Snapshot};
use crate::tracker::{Server, Tracked, Tracker};

/// How soon DDL that the log does not show is noticed.
const SURVEY_INTERVAL: Duration = Duration::from_secs(3);

/// Watches the catalog, and keeps the tracked tables true to it.
pub struct Watch<'a> {
    config: &'a Config,
    requests: &'a dyn Requests,
    pub session: Session,
    pub tracker: Tracker<'a>,
    /// The tables that can be captured, as of the last survey.
    present: BTreeSet<TableName>,
    /// Why the others cannot.
    blocked: BTreeMap<TableName, String>,
    /// The last survey saw the DDL of all commits before this position.
    surveyed_to: u64,
    next_survey: Instant,
}

impl Watch<'_> {
    fn survey(&mut self) -> Result<()> {
        let started = Instant::now();
        self.surveyed_to = self.session.select_lsn("pg_current_wal_insert_lsn()")?;
        let mut catalog = Catalog::read(&mut self.session, self.config)?;
        if let Some(fault) = catalog.publication.faults(&catalog.families).first() {
            return Err(fatal!("{fault}"));
        }
        let is_clear = |family: &&Family| catalog.publication.obstacles(family).is_empty();
        let leaves: Vec<_> = catalog.families.iter().filter(is_clear).flat_map(|family| &family.leaves).collect();
        if catalog.publication.align(&mut self.session, self.config, &leaves)? {
            catalog = Catalog::read(&mut self.session, self.config)?;
        }
        let earlier = std::mem::take(&mut self.blocked);
        self.present.clear();
        for family in &catalog.families {
            let name = &family.root.name;
            if let Some(obstacle) = catalog.publication.obstacles(family).into_iter().next() {
                if earlier.get(name) != Some(&obstacle.message) {
                    log::warn!("{name} is held back: {}", obstacle.message);
                }
                self.tracker.spoil(name, &obstacle.message)?;
                self.blocked.insert(name.clone(), obstacle.message);
                continue;
            }
            self.present.insert(name.clone());
            let Some(tracked) = self.tracker.tables().get(name).filter(|tracked| tracked.live) else { continue };
            let shape = Shape::of(family, &catalog, self.config);
            match tracked.shape.break_to(&shape) {
                Some(cause) => self.tracker.spoil(name, cause)?,
                None if shape != tracked.shape => self.tracker.track(Tracked { shape, ..*tracked }),
                None => {}
            }
        }
        // A large catalog is read less often, so that reading it stays a small part of the work.
        self.next_survey = Instant::now() + SURVEY_INTERVAL.max(started.elapsed() * 20).min(SURVEY_INTERVAL * 10);
        Ok(())
    }

    /// Makes sure that any DDL up to `commit` has been seen.
    pub fn survey_past(&mut self, commit: u64) -> Result<()> {
        if commit >= self.surveyed_to { self.survey() } else { Ok(()) }
    }

    /// Looks at the catalog if it is time to, and at what later stages ask for.
    pub fn tend(&mut self) -> Result<()> {
        for request in self.requests.take()? {
            let table = &request.origin.table;
            if self.tracker.tables().get(table).is_some_and(|tracked| tracked.copy == request.origin.copy) {
                self.tracker.spoil(table, &request.cause)?;
            }
        }
        if Instant::now() >= self.next_survey { self.survey() } else { Ok(()) }
    }

    fn vanished(&self) -> Vec<TableName> {
        let is_gone = |name: &&TableName| !self.present.contains(name) && !self.blocked.contains_key(name);
        self.tracker.tables().keys().filter(is_gone).cloned().collect()
    }

    /// A table waits to be copied, or to be let go.
    pub fn is_unsettled(&self) -> bool {
        self.present.iter().any(|table| !self.tracker.is_live(table)) || !self.vanished().is_empty()
    }
}

pub struct Capture<'a> {
    watch: Watch<'a>,
    feed: &'a Feed,
    follower: Option<Follower>,
    /// The position at which the sink stood at the start.
    stored: u64,
}

impl<'a> Capture<'a> {
    pub fn resume(config: &'a Config, requests: &'a dyn Requests, state: &State, feed: &'a Feed) -> Result<Self> {
        let mut session = Session::for_sql(&config.url, feed.stop())?;
        let identified = Session::for_replication(&config.url, feed.stop())?.run("IDENTIFY_SYSTEM")?;
        let [system, timeline, end, database] = [0, 1, 2, 3].map(|column| identified.text(0, column).to_string());
        let server = Server { system, database, timeline };
        let mut tracker = Tracker::resume(state, &server, feed)?;

        let slot = Slot::read(&mut session, config)?;
        let gap = match &slot {
            None => Some("the replication slot is gone"),
            Some(slot) if slot.invalidated => Some("the server has invalidated the replication slot"),
            Some(slot) if slot.confirmed > tracker.position.lsn => {
                Some("the replication slot is ahead of the checkpoint")
            }
            _ if tracker.position.server != server || tracker.position.lsn > parse_lsn(&end)? => {
                Some("the server was promoted or restored")
            }
            _ => None,
        };
        for table in tracker.tables().keys().cloned().collect::<Vec<_>>() {
            match gap {
                Some(cause) => tracker.spoil(&table, cause)?,
                None if !config.selects(&table) => tracker.forget(&table)?,
                None => {}
            }
        }
        if slot.is_some_and(|slot| slot.invalidated) {
            Slot::remove(&mut session, config)?;
        }
        tracker.position.server = server;
        let stored = if gap.is_some() { 0 } else { tracker.position.lsn };
        let (present, blocked) = Default::default();
        let mut watch =
            Watch { config, requests, session, tracker, present, blocked, surveyed_to: 0, next_survey: Instant::now() };
        watch.tend()?;
        let mut capture = Self { watch, feed, follower: None, stored };
        if gap.is_some() {
            capture.settle()?;
        }
        Ok(capture)
    }

    pub fn run(&mut self) -> Result<()> {
        loop {
            match self.watch.is_unsettled() {
                true => self.settle()?,
                false => self.follow(None)?,
            }
        }
    }

    pub fn run_once(&mut self) -> Result<()> {
        let now = self.mark()?;
        self.follow(Some(now))?;
        self.watch.survey_past(now)?;
        while self.watch.is_unsettled() {
            self.settle()?;
        }
        self.watch.blocked.values().next().map_or(Ok(()), |obstacle| Err(fatal!("{obstacle}")))
    }

    /// A position past every commit so far, that the log is sure to reach even if nothing else is written.
    fn mark(&mut self) -> Result<u64> {
        self.watch.session.select_lsn("pg_logical_emit_message(true, 'tailrace', '')")
    }

    fn follow(&mut self, until: Option<u64>) -> Result<()> {
        let watch = &mut self.watch;
        let follower = match &mut self.follower {
            Some(follower) => follower,
            // With no copy to keep up there is nothing to read, and what the log holds may be what broke.
            None if until.is_some() && watch.tracker.rows.is_empty() => return Ok(()),
            None => {
                let follower = Follower::start(watch.config, &watch.tracker.position, self.stored, self.feed)?;
                if Slot::read(&mut watch.session, watch.config)?
                    .is_none_or(|slot| slot.confirmed > watch.tracker.position.lsn)
                {
                    return Err(transient!("another reader has moved the replication slot {}", watch.config.slot));
                }
                self.follower.insert(follower)
            }
        };
        follower.follow(watch, until, self.feed.stop())
    }

    /// Copies the tables that are not live, and lets go of those that have vanished.
    fn settle(&mut self) -> Result<()> {
        // Catch up first, so that the snapshot is not held open through a backlog.
        let now = self.mark()?;
        self.follow(Some(now))?;
        self.watch.survey()?;
        let vanished = self.watch.vanished();
        let mut snapshot = Snapshot::take(self.watch.config, self.feed.stop())?;
        let wanted = copy::lock(&mut snapshot, &mut self.watch.session, self.watch.config, &self.watch.tracker)?;
        self.follow(Some(snapshot.lsn))?;

        let Watch { tracker, session, .. } = &mut self.watch;
        (tracker.position.lsn, tracker.position.partial) = (snapshot.lsn, None);
        vanished.iter().try_for_each(|table| tracker.forget(table))?;
        for Wanted { shape, estimated_rows } in wanted {
            copy::send(&mut snapshot, shape, estimated_rows, tracker, session, self.feed.stop())?;
        }
        drop(snapshot);
        self.watch.tracker.position.loading &= self.watch.is_unsettled();
        self.watch.tracker.flush(&mut self.watch.session, BoundaryKind::Checkpoint, true)
    }
}
