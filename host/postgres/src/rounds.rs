//! Capture's side of the copies in progress: starts rounds, and sends what they read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tailrace_core::{BoundaryKind, NewCopy, Notice, Result, Signal, TableName, fatal};

use crate::copier::{Copier, Job, Order, Report};
use crate::rows::Raw;
use crate::tracker::{Status, Tracked, Tracker};
use crate::watch::{ALTERED_IN_COPY, Watch};

/// So that a small table need not wait for a large one.
const MOST_AT_ONCE: usize = 3;
/// A slice is sent in one piece, unless its large values make it larger than this.
const LARGEST_PIECE: usize = 64 << 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

struct Round {
    /// `None` once all is read.
    copier: Option<Copier>,
    /// Until the round has its snapshot: a position that is not after it.
    ordered_at: Option<u64>,
    ordered: usize,
    jobs: Vec<Arc<Job>>,
}

pub struct Rounds {
    rounds: Vec<Round>,
    /// Grows while rounds fail, as under unending DDL.
    pause: Duration,
    next: Instant,
}

impl Rounds {
    pub fn new() -> Self {
        Self { rounds: Vec::new(), pause: Duration::ZERO, next: Instant::now() }
    }

    pub fn is_empty(&self) -> bool {
        self.rounds.is_empty()
    }

    pub fn hold_log(&self, tracker: &mut Tracker) {
        let copying = tracker.tables().values().filter_map(|tracked| Some(tracked.slices()?.from));
        tracker.hold = copying.chain(self.rounds.iter().filter_map(|round| round.ordered_at)).min();
    }

    /// The tables that need a copy and are in no round.
    fn waiting(&self, watch: &Watch) -> Vec<TableName> {
        let jobs = self.rounds.iter().flat_map(|round| &round.jobs);
        let busy: foldhash::HashSet<_> =
            jobs.filter(|job| is_current(job, &watch.tracker)).map(|job| &job.shape.name).collect();
        watch.unready().filter(|table| !busy.contains(table)).cloned().collect()
    }

    /// Cancels the copies that have been spoiled, and starts a round if one is needed.
    pub fn tend(&mut self, watch: &mut Watch) -> Result<()> {
        let jobs = self.rounds.iter().flat_map(|round| &round.jobs);
        jobs.filter(|job| !is_current(job, &watch.tracker)).for_each(|job| job.cancel.raise());
        let has_room = self.rounds.iter().all(|round| round.ordered_at.is_none())
            && self.rounds.iter().filter(|round| round.copier.is_some()).count() < MOST_AT_ONCE;
        let is_needed = || watch.tracker.position.lsn == 0 || !self.waiting(watch).is_empty();
        if has_room && Instant::now() >= self.next && is_needed() {
            // A table must be published before its snapshot.
            watch.survey()?;
            let tracker = &watch.tracker;
            let order = |table: TableName| {
                let order = match tracker.tables().get(&table).cloned() {
                    Some(Tracked { shape, copy, status: Status::Copying(slices), .. }) => {
                        Order::Resume { shape: shape.into(), copy, slices }
                    }
                    None if tracker.position.loading && watch.config.skips_first_load => Order::Skip,
                    _ => Order::Copy,
                };
                (table, order)
            };
            let orders: BTreeMap<_, _> = self.waiting(watch).into_iter().map(order).collect();
            let (ordered_at, ordered) = (Some(tracker.position.lsn), orders.len());
            let copier = Some(Copier::start(watch.config, orders, tracker.feed.stop()));
            self.rounds.push(Round { copier, ordered_at, ordered, jobs: Vec::new() });
        }
        self.hold_log(&mut watch.tracker);
        Ok(())
    }

    /// Returns whether there were any. If `is_idle`, no table needs the log before a new snapshot.
    pub fn take_reports(&mut self, watch: &mut Watch, is_idle: bool) -> Result<bool> {
        let mut has_taken = false;
        for round in &mut self.rounds {
            let Some(report) = round.copier.as_mut().and_then(Copier::poll) else { continue };
            has_taken = true;
            let tracker = &mut watch.tracker;
            match report {
                Report::Begun { lsn, jobs } => {
                    if is_idle {
                        (tracker.position.lsn, tracker.position.last_commit) = (tracker.position.lsn.max(lsn), None);
                    }
                    jobs.iter().try_for_each(|job| begin(job, tracker))?;
                    (round.ordered_at, round.jobs) = (None, jobs);
                }
                Report::Slice { job, slice, batches } if is_current(&job, tracker) => {
                    send(&job, slice, &batches, watch)?
                }
                Report::Overtaken(job) if is_current(&job, tracker) => {
                    tracker.spoil(&job.shape.name, ALTERED_IN_COPY)?
                }
                Report::Slice { job, .. } | Report::Overtaken(job) => job.cancel.raise(),
                Report::Failed(error) => return Err(error),
                Report::Ended => {
                    round.copier = None;
                    let is_whole = round.jobs.iter().filter(|job| is_current(job, tracker)).count() == round.ordered;
                    self.next = Instant::now() + if is_whole { Duration::ZERO } else { self.pause };
                    self.pause =
                        if is_whole { Duration::ZERO } else { (self.pause * 2).clamp(Signal::TICK, LONGEST_PAUSE) };
                }
            }
        }
        Ok(has_taken)
    }

    /// The copies, by table, that have been read and are to be swapped in together.
    pub fn take_read(&mut self, watch: &Watch) -> Option<BTreeMap<TableName, u64>> {
        let is_read = |round: &Round| round.copier.is_none();
        let is_loaded = || self.rounds.iter().all(is_read) && self.waiting(watch).is_empty();
        if !self.rounds.iter().any(is_read) || (watch.tracker.position.loading && !is_loaded()) {
            return None;
        }
        let jobs = self.rounds.extract_if(.., |round| is_read(round)).flat_map(|round| round.jobs);
        Some(jobs.filter(|job| is_current(job, &watch.tracker)).map(|job| (job.shape.name.clone(), job.copy)).collect())
    }
}

fn is_current(job: &Job, tracker: &Tracker) -> bool {
    tracker.copying(&job.shape.name, job.copy).is_some()
}

fn begin(job: &Job, tracker: &mut Tracker) -> Result<()> {
    let Job { shape, copy, slices, estimated_rows, is_skipped, .. } = job;
    if job.is_resumed {
        // Unless it has been spoiled meanwhile.
        if is_current(job, tracker) {
            log::info!("resuming the copy of {}", shape.name);
            tracker.edit_slices(&shape.name, |ours| *ours = slices.clone());
        }
        return Ok(());
    }
    let fills = *is_skipped || tracker.tables().get(&shape.name).is_some_and(|tracked| tracked.fills);
    tracker.track(Tracked { shape: shape.clone(), copy: *copy, status: Status::Copying(slices.clone()), fills });
    tracker.feed.notify(Notice::Copy(NewCopy {
        origin: shape.origin(*copy),
        tables: vec![shape.table(*copy)],
        estimated_rows: *estimated_rows,
        is_skipped: *is_skipped,
    }))
}

fn send(job: &Job, slice: u64, batches: &Receiver<Result<Option<Raw>>>, watch: &mut Watch) -> Result<()> {
    let (Watch { tracker, session, .. }, table, mut bytes) = (&mut *watch, &job.shape.name, 0);
    loop {
        match batches.recv_timeout(Signal::TICK) {
            Ok(batch) => {
                let Some(batch) = batch? else { break };
                bytes += tracker.send_read(batch, session)?;
            }
            Err(RecvTimeoutError::Timeout) => tracker.feed.stop().check()?,
            Err(RecvTimeoutError::Disconnected) => return Err(fatal!("the copy of {table} crashed")),
        }
        if bytes >= LARGEST_PIECE {
            bytes = 0;
            tracker.edit_slices(table, |slices| slices.is_torn = true);
            tracker.flush(session, BoundaryKind::Continuation, false)?;
        }
    }
    tracker.edit_slices(table, |slices| {
        slices.mark_sent(slice);
        slices.is_torn = false;
    });
    watch.checkpoint(false)
}
