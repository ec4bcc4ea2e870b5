//! Joins copies to the log with no gap and no overlap, while the other tables stream.
//!
//! Reading the log's position and then the table loses the commits in between. A slot, instead, exports a snapshot
//! that sees exactly the commits before its own position. While a table is read under it, the log's changes to that
//! table are passed over, and the pipeline's slot is held at the snapshot. Then the log is *replayed* from there, for
//! that table alone, up to where the others are, and the table is swapped in. Nothing is buffered, a crash loses
//! nothing, and a reader of Kafka never sees a copied row after a later change to it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tailrace_core::{
    Demand, Feed, Next, Notice, Requests, Result, Signal, Stamp, State, TableName, calendar, fatal, transient,
};

use crate::follow::Follower;
use crate::intake::Intake;
use crate::read::Locked;
use crate::roster::Roster;
use crate::rounds::Rounds;
use crate::server::{self, Server};
use crate::session::Session;
use crate::slot::{Slot, Snapshot};
use crate::stream::Stream;
use crate::tracker::{Status, Tracked, Tracker};
use crate::watch::Watch;
use crate::{Config, gap};

/// How often capture looks for slices, while tables are being copied.
const SLICE_PATIENCE: Duration = Duration::from_millis(2);
/// The least time between two snapshots that fill holes.
const FILL_INTERVAL: Duration = Duration::from_millis(200);
/// How long all tables may wait for such a snapshot, before those with holes are copied in the background instead.
const FILL_PATIENCE: &str = "20s";

pub struct Capture<'a> {
    watch: Watch<'a>,
    rounds: Rounds,
    follower: Option<Follower>,
    /// What the sink did not need of the log at the start.
    stored: u64,
    last_tended: Option<Instant>,
    last_filled: Instant,
}

impl<'a> Capture<'a> {
    pub fn resume(config: &'a Config, requests: &'a dyn Requests, state: &State, feed: &'a Feed) -> Result<Self> {
        let mut session = Session::for_sql(&config.url, feed.stop())?;
        session.run(&format!("SELECT pg_advisory_lock_shared({})", config.presence_lock()))?;
        let (server, history) = Server::identify(&config.url, feed.stop())?;
        let mut tracker = Tracker::resume(state, &server, feed)?;
        let (slot, earlier) =
            (Slot::read(&mut session, config)?, std::mem::replace(&mut tracker.position.server, server));
        gap::check_slot(&mut tracker, slot.as_ref(), &earlier, &history)?;
        if slot.as_ref().is_some_and(|slot| slot.invalidated) {
            Slot::remove(&mut session, config)?;
        }
        let mut watch = Watch::start(config, requests, session, tracker, Roster::load(state)?)?;
        watch
            .vanished()
            .iter()
            .filter(|table| !config.selects(table))
            .try_for_each(|table| watch.tracker.forget(table))?;
        gap::check_last_commit(&mut watch.tracker, slot.as_ref(), config)?;
        let rounds = Rounds::new();
        rounds.hold_log(&mut watch.tracker);
        let stored = watch.tracker.needed_from();
        Ok(Self { watch, rounds, follower: None, stored, last_tended: None, last_filled: Instant::now() })
    }

    pub fn run(&mut self) -> Result<()> {
        loop {
            self.step()?;
        }
    }

    pub fn run_once(&mut self) -> Result<()> {
        let now = server::mark(&mut self.watch.session, self.watch.config)?;
        loop {
            if self.is_settled() {
                self.follow_to(now)?;
                self.fill_holes()?;
                self.watch.survey_past(now)?;
                if self.is_settled() {
                    break;
                }
            }
            self.step()?;
        }
        self.watch.checkpoint(true)?;
        let obstacle = self.watch.blocked.values().next().filter(|_| !self.watch.config.is_scheduled);
        obstacle.map_or(Ok(()), |obstacle| Err(fatal!("{obstacle}")))
    }

    fn is_settled(&self) -> bool {
        self.watch.tracker.position.lsn > 0 && self.watch.unready().next().is_none() && self.watch.vanished().is_empty()
    }

    fn step(&mut self) -> Result<()> {
        let stop = self.watch.tracker.feed.stop();
        if self.last_tended.is_none_or(|tended| tended.elapsed() >= Signal::TICK) {
            stop.check()?;
            self.tend()?;
            self.last_tended = Some(Instant::now());
        }
        // With no table to keep up there is nothing to read, and what the log holds may be what broke.
        let tracker = &self.watch.tracker;
        let is_idle =
            tracker.router.intakes.is_empty() && (tracker.position.lsn == 0 || !self.watch.present.is_empty());
        if is_idle {
            (self.follower, self.watch.tracker.position.partial) = (None, None);
        }
        let patience = match self.rounds.take_reports(&mut self.watch, is_idle)? {
            true => Duration::ZERO,
            false if self.rounds.is_empty() => Signal::TICK,
            false => SLICE_PATIENCE,
        };
        if let Some(copies) = self.rounds.take_read(&self.watch) {
            return self.finish(&copies);
        }
        if is_idle {
            return stop.sleep(patience);
        }
        let (follower, watch) = self.follower()?;
        follower.advance(watch, patience)
    }

    fn tend(&mut self) -> Result<()> {
        self.watch.tend()?;
        let vanished = self.watch.vanished();
        if !vanished.is_empty() {
            // Their last changes may still be in the log.
            let now = server::mark(&mut self.watch.session, self.watch.config)?;
            self.follow_to(now)?;
            let still = self.watch.vanished();
            vanished
                .iter()
                .filter(|table| still.contains(table))
                .try_for_each(|table| self.watch.tracker.forget(table))?;
            self.watch.checkpoint(true)?;
        }
        if self.last_filled.elapsed() >= FILL_INTERVAL {
            self.fill_holes()?;
        }
        let tracker = &mut self.watch.tracker;
        let lsn = tracker.position.lsn;
        if let Some(barrier) = tracker.barriers.extract_if(..=lsn, |_| true).last() {
            self.watch.survey_past(barrier)?;
            self.watch.tracker.demand = Demand::Now;
            self.watch.checkpoint(true)?;
        }
        self.rounds.tend(&mut self.watch)
    }

    fn follower(&mut self) -> Result<(&mut Follower, &mut Watch<'a>)> {
        let follower = match self.follower.take() {
            Some(follower) => follower,
            None => self.start_at(self.watch.tracker.position.lsn)?,
        };
        Ok((self.follower.insert(follower), &mut self.watch))
    }

    fn start_at(&mut self, lsn: u64) -> Result<Follower> {
        let Watch { config, session, tracker, .. } = &mut self.watch;
        let stream = Stream::of_pipeline(config, tracker.position.born, lsn, self.stored, tracker.feed)?;
        if Slot::read(session, config)?.is_none_or(|slot| slot.confirmed > lsn) {
            return Err(transient!("another reader has moved the replication slot {}", config.slot));
        }
        Ok(Follower::new(stream, lsn, Slot::allowance(session)?))
    }

    /// Sends the commits before `until`, and the rest of one that has been begun.
    fn follow_to(&mut self, until: u64) -> Result<()> {
        let Tracker { position, router, .. } = &self.watch.tracker;
        let until = until.max(position.partial.map_or(0, |(commit, _)| commit + 1));
        if router.intakes.is_empty() || (self.follower.is_none() && position.lsn >= until) {
            return Ok(());
        }
        let (follower, watch) = self.follower()?;
        follower.follow_to(watch, until)
    }

    /// Brings copies that have been read up to the other tables, and swaps them in.
    fn finish(&mut self, copies: &BTreeMap<TableName, u64>) -> Result<()> {
        let slices = copies.iter().filter_map(|(table, &copy)| self.watch.tracker.copying(table, copy)?.slices());
        let last_snapshot = slices.map(|slices| slices.to).max().unwrap_or(0);
        self.follow_to(last_snapshot)?;
        self.watch.survey()?;
        let lsn = self.watch.tracker.position.lsn;
        if let Some(from) = self.open(copies)? {
            self.follower = None;
            self.follower = (from < lsn).then(|| self.start_at(from)).transpose()?;
        }
        self.follow_to(lsn.max(last_snapshot))?;
        self.fill_holes()?;
        self.watch.survey_past(self.watch.tracker.position.lsn.saturating_sub(1))?;
        self.swap_in(copies)
    }

    /// Has the copies take changes from their snapshots on. Returns where to read the log from, if they have missed any.
    fn open(&mut self, copies: &BTreeMap<TableName, u64>) -> Result<Option<u64>> {
        let (Watch { tracker, present, .. }, mut missed) = (&mut self.watch, Vec::new());
        let lsn = tracker.position.lsn;
        tracker.router.intakes.values_mut().for_each(|intake| intake.since = lsn);
        for (table, &copy) in copies.iter().filter(|(table, _)| present.contains(table)) {
            let Some(tracked @ Tracked { shape, status: Status::Copying(slices), .. }) = tracker.copying(table, copy)
            else {
                continue;
            };
            let has_missed = slices.from != slices.to
                || self.follower.as_ref().is_none_or(|follower| follower.start > slices.from)
                || shape.leaves.iter().any(|leaf| tracker.router.has_missed(leaf.oid, slices.from));
            missed.extend(has_missed.then_some(slices.from));
            let intake = Intake::new(shape, copy, slices.from, tracked.manner());
            if let Some(old_name) = tracker.router.intakes.get(&shape.oid).map(|other| other.shape.name.clone()) {
                tracker.spoil(&old_name, "it was renamed")?;
            }
            tracker.edit_slices(table, |slices| slices.is_torn = intake.shape.key.is_empty());
            tracker.router.open(intake);
        }
        Ok(missed.into_iter().min())
    }

    fn swap_in(&mut self, copies: &BTreeMap<TableName, u64>) -> Result<()> {
        let Watch { tracker, session, .. } = &mut self.watch;
        tracker.send_taken(session)?;
        for (table, &copy) in copies {
            let Some(origin) = tracker.copying(table, copy).map(|tracked| tracked.shape.origin(copy)) else { continue };
            match tracker.router.intakes.get(&(origin.id as u32)).is_some_and(|intake| intake.shape.name == *table) {
                true => {
                    tracker.go_live(table);
                    tracker.feed.notify(Notice::Copied(origin))?;
                }
                false => tracker.spoil(table, "it went away during its copy")?,
            }
        }
        tracker.position.loading = false;
        self.rounds.hold_log(tracker);
        self.watch.checkpoint(true)
    }

    /// Reads again the rows whose updates were held back. The snapshot comes first, and the log is followed up to it,
    /// so that no hole is left however fast they come.
    fn fill_holes(&mut self) -> Result<()> {
        if self.watch.tracker.holed().next().is_none() {
            return Ok(());
        }
        let config = self.watch.config;
        let mut exporter = Session::for_replication(&config.url, self.watch.tracker.feed.stop())?;
        exporter.run(&format!("SET lock_timeout = '{FILL_PATIENCE}'"))?;
        let snapshot = Snapshot::with_temporary_slot(config, &mut exporter);
        drop(exporter);
        if let Ok((snapshot, _)) = &snapshot {
            self.follow_to(snapshot.lsn)?;
        }
        let Watch { tracker, session, .. } = &mut self.watch;
        tracker.send_taken(session)?;
        match snapshot.and_then(|(snapshot, _)| read_holes(snapshot, tracker, session)) {
            Err(error) if error.next != Next::Leave => {
                for table in tracker.holed().map(|shape| shape.name.clone()).collect::<Vec<_>>() {
                    tracker.edit(&table, |tracked| tracked.fills = false);
                    tracker.spoil(&table, &format!("some of its rows could not be read again: {error}"))?;
                }
            }
            result => result?,
        }
        self.last_filled = Instant::now();
        self.watch.checkpoint(true)
    }
}

fn read_holes(mut snapshot: Snapshot, tracker: &mut Tracker, session: &mut Session) -> Result<()> {
    let stamp = Stamp { position: snapshot.lsn, committed_at: calendar::now(), ..Stamp::default() };
    for shape in tracker.holed().cloned().collect::<Vec<_>>() {
        let table = Locked::take(&mut snapshot.session, &shape)?.ok_or_else(|| fatal!("{} was altered", shape.name))?;
        let Some(mut intake) = tracker.router.close(shape.oid) else { continue };
        let copy = intake.rows.table().origin.copy;
        let read = table.keys(&intake.holes.cells(), copy, stamp, |batch| tracker.send_read(batch, session).map(drop));
        if read.is_ok() {
            intake.holes = Default::default();
        }
        tracker.router.open(intake);
        read?;
    }
    Ok(())
}
