//! Reads the log: whole transactions in commit order, in large gulps under a backlog and at once when caught up.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tailrace_core::{Demand, Result, Signal, Stamp};

use crate::pgoutput::{self, Message};
use crate::router::Router;
use crate::rows::weight;
use crate::stream::{Frame, Stream, malformed};
use crate::watch::Watch;

/// The server sends each message by itself, and a reader that is always waiting is woken for nearly every one.
const GULP_PAUSE: Duration = Duration::from_millis(1);
const BACKLOG_PAUSE: Duration = Duration::from_millis(8);
/// Changes that no table takes fill no batch, and must not keep capture from its other work.
const MOST_FRAMES: u64 = 20_000;
/// A transaction that is sent this soon after its commit is not part of a backlog.
const FRESH_MICROS: i64 = 100_000;
/// The least and the most time for which changes are held to make a batch.
const SHORTEST_HOLD: Duration = Duration::from_millis(2);
const LONGEST_HOLD: Duration = Duration::from_millis(500);
/// With nothing to send, a checkpoint only frees the server's log: soon if that is much, and rarely otherwise. A
/// log commits each, and a target only those that the slot's allowance calls for.
const IDLE_CHECKPOINTS: [(u64, Duration); 2] = [(1 << 20, Duration::from_secs(2)), (1, Duration::from_secs(30))];

struct Transaction {
    stamp: Stamp,
    /// Its changes so far, and how many of them an earlier run has sent.
    seen: u64,
    sent_before: u64,
    unsent_bytes: usize,
}

pub struct Follower {
    stream: Stream,
    /// Every commit from `start` up to `lsn` has been read. During a replay, `lsn` is behind capture's position.
    pub start: u64,
    lsn: u64,
    transaction: Option<Transaction>,
    unsent_bytes: usize,
    is_fresh: bool,
    silent_since: Option<Instant>,
    /// The server waits for a confirmation.
    owes_boundary: bool,
    /// How much of the log may be kept for an idle target.
    allowance: u64,
}

impl Follower {
    pub fn new(stream: Stream, start: u64, allowance: u64) -> Self {
        let (transaction, unsent_bytes, is_fresh, silent_since, owes_boundary) = Default::default();
        Self { stream, start, lsn: start, transaction, unsent_bytes, is_fresh, silent_since, owes_boundary, allowance }
    }

    /// Sends just the commits before `until`, and then a boundary.
    pub fn follow_to(&mut self, watch: &mut Watch, until: u64) -> Result<()> {
        while !self.has_read_to(until) {
            if !self.read(watch)? {
                if self.transaction.is_none() && self.silence() >= GULP_PAUSE {
                    self.stream.ask_position();
                    std::thread::sleep(GULP_PAUSE);
                }
                self.pause(watch, BACKLOG_PAUSE)?;
            }
        }
        self.reach(watch, until);
        self.flush(watch, false)
    }

    fn has_read_to(&self, until: u64) -> bool {
        match &self.transaction {
            // The beginning of a transaction shows that all before it have been read.
            Some(open) => open.seen == 0 && open.stamp.position >= until,
            None => self.lsn >= until,
        }
    }

    /// Reads for a moment, waiting for at most `patience` if there is nothing to read. Ends between transactions.
    pub fn advance(&mut self, watch: &mut Watch, patience: Duration) -> Result<()> {
        let last_boundary = watch.tracker.sent.at;
        for frames in 1u64.. {
            let has_read = self.read(watch)?;
            if !has_read {
                self.pause(watch, if self.transaction.is_some() { Signal::TICK } else { patience })?;
            }
            let is_enough = !has_read || frames >= MOST_FRAMES || watch.tracker.sent.at != last_boundary;
            if is_enough && self.transaction.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Takes a frame, if one has arrived.
    #[inline]
    fn read(&mut self, watch: &mut Watch) -> Result<bool> {
        let Some(frame) = self.stream.poll()? else { return Ok(false) };
        self.silent_since = None;
        self.take(watch, Frame::parse(&frame).ok_or_else(malformed)?).map(|()| true)
    }

    fn silence(&mut self) -> Duration {
        self.silent_since.get_or_insert_with(Instant::now).elapsed()
    }

    fn pause(&mut self, watch: &mut Watch, patience: Duration) -> Result<()> {
        watch.tracker.feed.stop().check()?;
        let (silence, tracker) = (self.silence(), &watch.tracker);
        let (caught_up, since_boundary) = (self.is_fresh || silence >= Signal::TICK, tracker.sent.at.elapsed());
        let retained = tracker.position.lsn.saturating_sub(tracker.sent.lsn);
        let has_news = self.owes_boundary || watch.has_taken || tracker.has_unsaved();
        // With holes, the next boundary that counts is the one after they are filled.
        let owes = (has_news || !tracker.sent.caught_up) && tracker.position.holed.is_empty();
        let due = match owes {
            true => since_boundary >= if caught_up { SHORTEST_HOLD.max(watch.pace()) } else { LONGEST_HOLD },
            false => IDLE_CHECKPOINTS.iter().any(|&(bytes, time)| retained >= bytes && since_boundary >= time),
        };
        if due && self.transaction.is_none() {
            self.flush(watch, caught_up)?;
        }
        match silence < GULP_PAUSE {
            true => std::thread::sleep(patience.min(if self.is_fresh { GULP_PAUSE } else { BACKLOG_PAUSE })),
            false => self.stream.wait(if owes && caught_up { patience.min(SHORTEST_HOLD) } else { patience }),
        }
        Ok(())
    }

    fn flush(&mut self, watch: &mut Watch, caught_up: bool) -> Result<()> {
        let tracker = &mut watch.tracker;
        let confirmed = tracker.feed.durable().load(Ordering::Acquire).max(self.start);
        if self.owes_boundary {
            tracker.demand = Demand::Now;
        } else if tracker.needed_from().saturating_sub(confirmed) >= self.allowance {
            tracker.demand = tracker.demand.max(Demand::Soon);
        }
        (self.unsent_bytes, self.owes_boundary) = (0, false);
        watch.checkpoint(caught_up)
    }

    fn reach(&mut self, watch: &mut Watch, lsn: u64) {
        self.lsn = self.lsn.max(lsn);
        watch.tracker.position.lsn = watch.tracker.position.lsn.max(lsn);
    }

    fn take(&mut self, watch: &mut Watch, frame: Frame) -> Result<()> {
        let (sent_at, bytes) = match frame {
            Frame::Data { sent_at, message } => (sent_at, message),
            Frame::Keepalive { end, wants_reply } => {
                if self.transaction.is_none() {
                    self.reach(watch, end);
                    // A server that is shutting down waits until all that it sent is confirmed.
                    self.owes_boundary |= wants_reply && self.lsn > watch.tracker.sent.lsn;
                }
                return Ok(());
            }
        };
        match pgoutput::parse(bytes).ok_or_else(malformed)? {
            Message::Begin { commit, committed_at, transaction } => {
                let stamp = Stamp { sequence: 0, position: commit, transaction: transaction.into(), committed_at };
                watch.tracker.router.begin(commit);
                if commit >= watch.tracker.position.lsn {
                    watch.tracker.position.last_commit = Some((commit, transaction, committed_at));
                }
                let partial = watch.tracker.position.partial.filter(|partial| partial.0 == commit);
                let sent_before = partial.map_or(0, |partial| partial.1);
                self.transaction = Some(Transaction { stamp, seen: 0, sent_before, unsent_bytes: 0 });
                self.is_fresh = sent_at.saturating_sub(committed_at) < FRESH_MICROS;
            }
            Message::Commit { end } => {
                self.transaction = None;
                self.reach(watch, end);
                if watch.tracker.position.partial.take().is_some() || self.unsent_bytes >= watch.tracker.batch_bytes {
                    self.flush(watch, false)?;
                }
            }
            Message::Relation(layout) => {
                watch.survey_after(self.transaction.as_ref().ok_or_else(malformed)?.stamp, layout.relation)?;
                watch.tracker.router.describe(layout);
            }
            Message::Row { relation, tuples } => self.change(watch, |router, stamp, sequence| {
                Ok(router.row(relation, tuples, stamp, sequence)?.map_or(0, |columns| weight(bytes, columns)))
            })?,
            Message::Truncate(relations) => self.change(watch, |router, stamp, sequence| {
                Ok(router.truncate(&relations, stamp, sequence) * size_of::<Stamp>())
            })?,
            Message::Aside => {}
        }
        Ok(())
    }

    /// Counts one change of the open transaction, and has `apply` take it unless an earlier run sent it.
    #[inline]
    fn change(
        &mut self,
        watch: &mut Watch,
        apply: impl FnOnce(&mut Router, Stamp, &mut u64) -> Result<usize>,
    ) -> Result<()> {
        let (open, tracker) = (self.transaction.as_mut().ok_or_else(malformed)?, &mut watch.tracker);
        open.seen += 1;
        if open.seen <= open.sent_before {
            return Ok(());
        }
        let bytes = apply(&mut tracker.router, open.stamp, &mut tracker.position.sequence)?;
        if !tracker.router.broken.is_empty() {
            tracker.spoil_broken()?;
        }
        open.unsent_bytes += bytes;
        self.unsent_bytes += bytes;
        watch.has_taken |= bytes > 0;
        if open.unsent_bytes >= tracker.batch_bytes {
            open.unsent_bytes = 0;
            // A replayed transaction changes only copies that no reader sees yet.
            if open.stamp.position >= tracker.position.lsn {
                tracker.position.partial = Some((open.stamp.position, open.seen));
            }
            self.flush(watch, false)?;
        }
        Ok(())
    }
}
