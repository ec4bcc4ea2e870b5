//! The one loop that every stage runs, and its restarts.

use std::time::{Duration, Instant};

use tailrace_core::{
    BoundaryKind, Claim, Commit, Error, Event, Inbox, Next, Notice, Op, Patterns, Received, Request, Requests, Result,
    Signal, Sink, Source, Spoiled, TableName, fatal, feed,
};

use crate::cycle::Cycle;
use crate::flow::Flow;
use crate::{Lag, Policy, Transform};

/// A source may read a cycle ahead while the sink commits, within these bounds.
const READ_AHEAD_BYTES: (usize, usize) = (4 << 20, 32 << 20);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Hears how copies advance.
pub trait Progress {
    fn started(&self, table: &TableName, estimated_rows: u64);
    /// An earlier run left the copy unfinished.
    fn resumed(&self, table: &TableName);
    fn advanced(&self, table: &TableName, rows: u64);
    fn finished(&self, table: &TableName);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The source ends by itself, and retries end too.
    Once,
    Never,
}

pub struct Stage<'a> {
    pub name: &'a str,
    pub source: &'a dyn Fn() -> Result<Box<dyn Source>>,
    pub transforms: &'a [Transform],
    pub sink: &'a dyn Fn() -> Result<Box<dyn Sink>>,
    pub requests: &'a dyn Requests,
    /// The tables that the user asked for. One that is written out is never held back as a possible leak.
    pub selected: &'a Patterns,
    pub progress: Option<&'a dyn Progress>,
    pub ending: Ending,
    pub policy: Policy<'a>,
}

impl Stage<'_> {
    /// Runs until the source ends, `stop` is raised, or an error comes that no retry can cure. Returns the tables
    /// that are not up to date.
    pub fn run(&self, stop: &Signal) -> Result<Vec<Lag>> {
        let (mut pause, mut claim) = (FIRST_PAUSE, Claim::fresh());
        loop {
            let started = Instant::now();
            let error = match self.attempt(&mut claim, stop) {
                Err(error) if error.next == Next::Retry => error,
                outcome => return outcome,
            };
            stop.check()?;
            match self.ending {
                Ending::Once if pause >= LONGEST_PAUSE => return Err(error),
                Ending::Never if started.elapsed() > LONGEST_PAUSE => pause = FIRST_PAUSE,
                _ => {}
            }
            log::warn!("{}: {error}; retrying in {pause:?}", self.name);
            stop.sleep(pause)?;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn attempt(&self, claim: &mut Claim, stop: &Signal) -> Result<Vec<Lag>> {
        let mut sink = (self.sink)()?;
        let state = sink.open(*claim)?;
        claim.is_renewal = true;
        self.policy.requests.rewind();
        let (mut flow, stale) = Flow::resume(self.transforms, self.selected, self.policy, &state)?;
        for spoiled in stale {
            self.request(&spoiled)?;
            sink.write(Event::Notice(Notice::Spoiled(spoiled)))?;
        }
        self.progress.iter().for_each(|progress| flow.copying().for_each(|table| progress.resumed(table)));
        let mut source = (self.source)()?;
        let read_ahead = sink.pace().cycle_bytes.clamp(READ_AHEAD_BYTES.0, READ_AHEAD_BYTES.1);
        let (feed, inbox) = feed(read_ahead, sink.pace().interval, stop);
        let outcome = std::thread::scope(|scope| {
            let reader = scope.spawn(move || source.read(&state, &feed));
            let cycle = Cycle::new(sink.pace());
            let written = Pump { stage: self, flow: &mut flow, sink, cycle, inbox }.run();
            let read = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let (lags, is_whole) = written?;
            read?;
            let unfinished =
                || fatal!("capture has not finished a large transaction; run this stage again when it has");
            is_whole.then_some(lags).ok_or_else(unfinished)
        });
        outcome.map_err(|error: Error| error.discreet(|table| flow.hides_key(table)))
    }

    fn request(&self, spoiled: &Spoiled) -> Result<()> {
        log::warn!("{}: {} is stale until it is copied again: {}", self.name, spoiled.origin.table, spoiled.cause);
        self.requests.ask(&Request::Replace(spoiled.clone()))
    }
}

/// Moves events from the source to the sink, and commits.
struct Pump<'a, 'f> {
    stage: &'a Stage<'a>,
    flow: &'a mut Flow<'f>,
    // Before `sink`, so that the source can leave while the sink closes.
    inbox: Inbox,
    sink: Box<dyn Sink>,
    cycle: Cycle,
}

impl Pump<'_, '_> {
    /// Returns the tables that are not up to date, and whether all that arrived is committed.
    fn run(mut self) -> Result<(Vec<Lag>, bool)> {
        // Before any change, so that a quarantine that is full can be emptied.
        self.review()?;
        loop {
            let (asked, received) = (Instant::now(), self.inbox.receive(self.cycle.patience()));
            if self.cycle.awaits_source() {
                self.cycle.effort.read += asked.elapsed();
            }
            match received {
                Received::Event(Event::Boundary(boundary)) => self.cycle.reach(boundary),
                Received::Event(event) => self.write(event)?,
                Received::Nothing => self.sink.rest(self.cycle.quiet())?,
                Received::End => break,
            }
            if self.cycle.is_due(self.inbox.is_empty()) {
                self.commit()?;
            }
        }
        self.commit()?;
        self.sink.rest(Duration::MAX)?;
        match self.flow.rows_held() {
            0 => {}
            1 => log::warn!("{}: 1 row is held; see `tailrace quarantine list`", self.stage.name),
            rows => log::warn!("{}: {rows} rows are held; see `tailrace quarantine list`", self.stage.name),
        }
        Ok((self.flow.lags(), self.cycle.is_empty()))
    }

    fn write(&mut self, event: Event) -> Result<()> {
        self.cycle.count(&event);
        if let Some(progress) = self.stage.progress {
            match &event {
                Event::Notice(Notice::Copy(copy)) => progress.started(&copy.origin.table, copy.estimated_rows),
                Event::Changes(changes) if changes.ops.first() == Some(&Op::Read) => {
                    progress.advanced(&changes.table.origin.table, changes.len() as u64);
                }
                Event::Notice(Notice::Copied(origin)) => progress.finished(&origin.table),
                _ => {}
            }
        }
        self.pass(event)
    }

    fn pass(&mut self, event: Event) -> Result<()> {
        let (started, events) = (Instant::now(), self.flow.pass(event)?);
        self.cycle.effort.transform += started.elapsed();
        self.send(events)
    }

    fn review(&mut self) -> Result<()> {
        self.flow.review().and_then(|events| self.send(events))
    }

    fn send(&mut self, events: Vec<Event>) -> Result<()> {
        for event in events {
            if let Event::Notice(Notice::Spoiled(spoiled)) = &event {
                self.stage.request(spoiled)?;
            }
            self.sink.write(event)?;
        }
        Ok(())
    }

    /// Does nothing unless the last event was a boundary at which the sink may commit.
    fn commit(&mut self) -> Result<()> {
        let Some(mut boundary) = self.cycle.take_boundary() else { return Ok(()) };
        let (started, kind) = (Instant::now(), boundary.kind);
        self.review()?;
        let summary = loop {
            self.flow.save(&mut boundary)?;
            match self.sink.commit(&boundary, self.cycle.effort)? {
                Commit::Done(summary) => break summary,
                Commit::Refused(spoiled) => self.pass(Event::Notice(Notice::Spoiled(spoiled)))?,
                Commit::Rejected(rejected) => {
                    for rejected in rejected {
                        self.flow.keep(rejected).and_then(|events| self.send(events))?;
                    }
                }
            }
        };
        self.flow.settle();
        self.inbox.acknowledge(boundary.receipt);
        let changes = self.cycle.restart(kind);
        // A log commits many times a second; users watch the target's cycles.
        let quietly = changes == 0 || self.sink.pace().is_log || kind == BoundaryKind::Continuation;
        let level = if quietly { log::Level::Debug } else { log::Level::Info };
        log::log!(
            level,
            "{}: committed {changes} changes in {} ms{summary}",
            self.stage.name,
            started.elapsed().as_millis()
        );
        Ok(())
    }
}
