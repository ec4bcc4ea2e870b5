//! Reads the log: whole transactions in commit order, in large gulps under a backlog and at once when caught up.

use std::time::{Duration, Instant};

use tailrace_core::{BoundaryKind, Feed, Op, Result, Signal, Stamp, TableName};

use crate::Config;
use crate::pgoutput::{self, Datum, Images, Layout, Message, Tuples};
use crate::rows::{BATCH_BYTES, weight};
use crate::shape::Shape;
use crate::stream::{Frame, Stream, malformed};
use crate::tracker::Position;
use crate::watch::Watch;

/// The server sends each message by itself, and a reader that is always waiting is woken for nearly every one.
const GULP_PAUSE: Duration = Duration::from_millis(1);
const BACKLOG_PAUSE: Duration = Duration::from_millis(8);
/// A transaction that is sent this soon after its commit is not part of a backlog.
const FRESH_MICROS: i64 = 100_000;
/// The least and the most time for which changes are held to make a batch.
const SHORTEST_HOLD: Duration = Duration::from_millis(2);
const LONGEST_HOLD: Duration = Duration::from_millis(500);
/// With nothing to send, a checkpoint only frees the server's log: soon if that is much, and rarely otherwise.
const IDLE_CHECKPOINTS: [(u64, Duration); 2] = [(1 << 20, Duration::from_secs(2)), (1, Duration::from_secs(30))];

/// How the rows of a table or partition reach their batch.
struct Route {
    table: TableName,
    oid: u32,
    copy: u64,
    key: Vec<usize>,
    /// The table's column for each of the message's.
    places: Vec<usize>,
}

struct Transaction {
    stamp: Stamp,
    /// Its changes so far, and how many of them an earlier run has sent.
    seen: u64,
    sent_before: u64,
    unsent_bytes: usize,
}

pub struct Follower {
    stream: Stream,
    routes: foldhash::HashMap<u32, Route>,
    /// Messages of layout that have yet to be matched with a live table, which may come to be only later.
    layouts: foldhash::HashMap<u32, Vec<u8>>,
    transaction: Option<Transaction>,
    unsent_bytes: usize,
    is_fresh: bool,
    /// The sink has not heard that the source has caught up.
    owes_boundary: bool,
    last_boundary: (u64, Instant),
    last_tended: Instant,
}

impl Follower {
    pub fn start(config: &Config, position: &Position, stored: u64, feed: &Feed) -> Result<Self> {
        Ok(Self {
            stream: Stream::start(config, position, stored, feed)?,
            routes: Default::default(),
            layouts: Default::default(),
            transaction: None,
            unsent_bytes: 0,
            is_fresh: false,
            owes_boundary: false,
            last_boundary: (position.lsn, Instant::now()),
            last_tended: Instant::now(),
        })
    }

    /// Sends just the commits before `until`, or with `None` follows until a table is unsettled. Ends with a boundary.
    pub fn follow(&mut self, watch: &mut Watch, until: Option<u64>, stop: &Signal) -> Result<()> {
        let mut silent_since = None;
        let mut unsettled = false;
        loop {
            let position = &mut watch.tracker.position;
            let reached = match (&self.transaction, until) {
                (Some(open), Some(until)) => open.seen == 0 && open.stamp.position >= until,
                (None, Some(until)) => position.lsn >= until,
                (open, None) => open.is_none() && unsettled,
            };
            if reached {
                position.lsn = position.lsn.max(until.unwrap_or(0));
                return self.flush(watch, false);
            }
            let flushes = self.last_boundary.1;
            let frame = self.stream.poll()?;
            match &frame {
                Some(frame) => {
                    silent_since = None;
                    self.take(watch, Frame::parse(frame).ok_or_else(malformed)?)?;
                }
                None => self.pause(watch, &mut silent_since)?,
            }
            if (frame.is_none() || flushes != self.last_boundary.1) && self.last_tended.elapsed() >= Signal::TICK {
                stop.check()?;
                watch.tend()?;
                unsettled = watch.is_unsettled();
                self.last_tended = Instant::now();
            }
        }
    }

    fn pause(&mut self, watch: &mut Watch, silent_since: &mut Option<Instant>) -> Result<()> {
        let silence = silent_since.get_or_insert_with(Instant::now).elapsed();
        let (boundary_lsn, since_boundary) = (self.last_boundary.0, self.last_boundary.1.elapsed());
        let caught_up = self.is_fresh || silence >= Signal::TICK;
        let retained = watch.tracker.position.lsn.saturating_sub(boundary_lsn);
        let due = match self.owes_boundary || watch.tracker.has_unsaved() {
            true => since_boundary >= if caught_up { SHORTEST_HOLD } else { LONGEST_HOLD },
            false => IDLE_CHECKPOINTS.iter().any(|&(bytes, time)| retained >= bytes && since_boundary >= time),
        };
        if due && self.transaction.is_none() {
            self.flush(watch, caught_up)?;
        }
        match silence < GULP_PAUSE {
            true => std::thread::sleep(if self.is_fresh { GULP_PAUSE } else { BACKLOG_PAUSE }),
            false => self.stream.wait(if self.owes_boundary && caught_up { SHORTEST_HOLD } else { Signal::TICK }),
        }
        Ok(())
    }

    fn flush(&mut self, watch: &mut Watch, caught_up: bool) -> Result<()> {
        if self.unsent_bytes > 0 || self.owes_boundary {
            watch.notice_partitions()?;
        }
        watch.tracker.flush(&mut watch.session, BoundaryKind::Checkpoint, caught_up)?;
        (self.unsent_bytes, self.owes_boundary) = (0, !caught_up);
        self.last_boundary = (watch.tracker.position.lsn, Instant::now());
        Ok(())
    }

    fn take(&mut self, watch: &mut Watch, frame: Frame) -> Result<()> {
        let position = &mut watch.tracker.position;
        let (sent_at, bytes) = match frame {
            Frame::Data { sent_at, message } => (sent_at, message),
            Frame::Keepalive { end, wants_reply } => {
                if self.transaction.is_none() {
                    position.lsn = position.lsn.max(end);
                    // A server that is shutting down waits until all that it sent is confirmed.
                    self.owes_boundary |= wants_reply && position.lsn > self.last_boundary.0;
                }
                return Ok(());
            }
        };
        match pgoutput::parse(bytes).ok_or_else(malformed)? {
            Message::Begin { commit, committed_at, transaction } => {
                let stamp = Stamp { sequence: 0, position: commit, transaction: transaction.into(), committed_at };
                let sent_before = position.partial.filter(|partial| partial.0 == commit).map_or(0, |partial| partial.1);
                self.transaction = Some(Transaction { stamp, seen: 0, sent_before, unsent_bytes: 0 });
                self.is_fresh = sent_at.saturating_sub(committed_at) < FRESH_MICROS;
            }
            Message::Commit { end } => {
                self.transaction = None;
                position.lsn = end;
                if position.partial.take().is_some() || self.unsent_bytes >= BATCH_BYTES {
                    self.flush(watch, false)?;
                }
            }
            Message::Relation(layout) => {
                watch.survey_past(self.transaction.as_ref().ok_or_else(malformed)?.stamp.position)?;
                self.routes.remove(&layout.relation);
                self.layouts.insert(layout.relation, bytes.to_vec());
            }
            Message::Row { relation, tuples } => self.change(watch, |this, watch, stamp| {
                let columns = this.row(watch, relation, tuples, stamp)?;
                Ok(columns.map_or(0, |columns| weight(bytes, columns)))
            })?,
            Message::Truncate(relations) => self.change(watch, |_, watch, stamp| truncate(watch, &relations, stamp))?,
            Message::Aside => {}
        }
        Ok(())
    }

    /// Counts one change of the open transaction, and has `apply` take it unless an earlier run sent it.
    #[inline]
    fn change(
        &mut self,
        watch: &mut Watch,
        apply: impl FnOnce(&mut Self, &mut Watch, Stamp) -> Result<usize>,
    ) -> Result<()> {
        let mut open = self.transaction.take().ok_or_else(malformed)?;
        open.seen += 1;
        let bytes = if open.seen > open.sent_before { apply(self, watch, open.stamp)? } else { 0 };
        open.unsent_bytes += bytes;
        self.unsent_bytes += bytes;
        self.owes_boundary |= bytes > 0;
        if open.unsent_bytes >= BATCH_BYTES {
            open.unsent_bytes = 0;
            watch.tracker.position.partial = Some((open.stamp.position, open.seen));
            self.flush(watch, false)?;
        }
        self.transaction = Some(open);
        Ok(())
    }

    /// Returns the number of columns, if the row's table is live.
    #[inline]
    fn row(&mut self, watch: &mut Watch, relation: u32, tuples: Tuples, stamp: Stamp) -> Result<Option<usize>> {
        let tracker = &mut watch.tracker;
        let routed = self.routes.get(&relation).and_then(|route| Some((route, tracker.rows.get_mut(&route.oid)?)));
        let Some((route, rows)) = routed.filter(|(route, rows)| route.copy == rows.table().origin.copy) else {
            return if self.route(watch, relation)? { self.row(watch, relation, tuples, stamp) } else { Ok(None) };
        };
        let mut push = |op, datums: &[Datum]| rows.push(op, tracker.position.stamp(stamp), datums);
        match tuples.read(&route.places).ok_or_else(malformed)? {
            Images::Insert(new) => push(Op::Insert, &new)?,
            Images::Delete(old) => push(Op::Delete, &old.datums)?,
            Images::Update(None, new) if route.key.iter().any(|&column| new[column] == Datum::Absent) => {
                tracker.spoil(&route.table, "an update came without its key")?;
            }
            Images::Update(None, new) => push(Op::Update, &new)?,
            Images::Update(Some(old), mut new) => {
                new.iter_mut()
                    .zip(&old.datums)
                    .filter(|(new, _)| **new == Datum::Absent)
                    .for_each(|(new, old)| *new = *old);
                if route.key.iter().any(|&column| old.datums[column] != new[column]) {
                    push(Op::MovedFrom, &old.datums)?;
                } else if old.is_whole {
                    push(Op::Before, &old.datums)?;
                }
                push(Op::Update, &new)?;
            }
        }
        Ok(Some(route.places.len()))
    }

    /// Finds the live table of a relation, if it has one and the relation's layout is still that of the copy.
    #[cold]
    fn route(&mut self, watch: &mut Watch, relation: u32) -> Result<bool> {
        let Some(tracked) = watch.tracker.live_owner(relation) else { return Ok(false) };
        let layout = self.layouts.get(&relation).and_then(|bytes| pgoutput::parse(bytes));
        let Some(Message::Relation(layout)) = layout else { return Err(malformed()) };
        let (shape, table) = (&tracked.shape, tracked.shape.name.clone());
        match places(&layout, shape) {
            Some(places) => {
                self.routes.insert(
                    relation,
                    Route { table, oid: shape.oid, copy: tracked.copy, key: shape.key.clone(), places },
                );
                Ok(true)
            }
            None => watch.tracker.spoil(&table, "its columns or its key have changed").map(|()| false),
        }
    }
}

/// The order counts as much as the names: two columns may have swapped names, and swapped back since.
fn places(layout: &Layout, shape: &Shape) -> Option<Vec<usize>> {
    let places = &shape.leaves.iter().find(|leaf| leaf.oid == layout.relation)?.places;
    let agrees = |(sent, place): (&pgoutput::LayoutColumn, &usize)| {
        let column = &shape.columns[*place];
        (sent.name, sent.type_oid) == (&column.name, column.type_oid)
            && (layout.full_identity || sent.in_identity == shape.key.contains(place))
    };
    let is_complete = layout.columns.len() == shape.columns.len() && (layout.full_identity || !shape.key.is_empty());
    (is_complete && layout.columns.iter().zip(places).all(agrees)).then(|| places.clone())
}

fn truncate(watch: &mut Watch, relations: &[u32], stamp: Stamp) -> Result<usize> {
    let tracker = &mut watch.tracker;
    let mut owners: Vec<_> =
        relations.iter().filter_map(|&relation| tracker.live_owner(relation)).map(|tracked| &tracked.shape).collect();
    owners.sort_by_key(|shape| shape.oid);
    let emptied = |same: &[&Shape]| (same[0].name.clone(), same[0].oid, same.len() == same[0].leaves.len());
    let owners: Vec<_> = owners.chunk_by(|a, b| a.oid == b.oid).map(emptied).collect();
    for (table, oid, wholly) in &owners {
        match tracker.rows.get_mut(oid).filter(|_| *wholly) {
            Some(rows) => rows.push_truncate(tracker.position.stamp(stamp)),
            None => tracker.spoil(table, "some of its partitions were truncated")?,
        }
    }
    Ok(owners.len() * size_of::<Stamp>())
}
