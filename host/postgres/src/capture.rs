//! Joins copies to the log with no gap and no overlap.
//!
//! Reading the log's position and then the table loses the commits in between. A slot, instead, exports a snapshot
//! that sees exactly the commits before its own position. So capture publishes a table, takes such a snapshot, follows
//! the log up to that very position, sends the table as the snapshot sees it, and follows on. The first load is the
//! same thing, with no table to follow yet.

use tailrace_core::{BoundaryKind, Feed, Requests, Result, State, fatal, transient};

use crate::copy::{self, Wanted};
use crate::follow::Follower;
use crate::session::{Session, parse_lsn};

use crate::Config;
use crate::slot::{Slot, Snapshot};
use crate::tracker::{Server, Tracker};
use crate::watch::Watch;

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
        session.run(&format!("SELECT pg_advisory_lock_shared({})", config.presence_lock()))?;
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
        let watch = Watch::start(config, requests, session, tracker)?;
        let mut capture = Self { watch, feed, follower: None, stored };
        if gap.is_some() {
            capture.settle()?;
        }
        Ok(capture)
    }

    pub fn run(&mut self) -> Result<()> {
        loop {
            match self.needs_settling() {
                true => self.settle()?,
                false => self.follow(None)?,
            }
        }
    }

    pub fn run_once(&mut self) -> Result<()> {
        let now = self.mark()?;
        self.follow(Some(now))?;
        self.watch.survey_past(now)?;
        while self.needs_settling() {
            self.settle()?;
        }
        self.watch.blocked.values().next().map_or(Ok(()), |obstacle| Err(fatal!("{obstacle}")))
    }

    /// What an unfinished first load lacked may since have been excluded, and it must be finished all the same.
    fn needs_settling(&self) -> bool {
        self.watch.is_unsettled() || self.watch.tracker.position.loading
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
