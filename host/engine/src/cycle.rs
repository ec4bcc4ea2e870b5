//! Decides when to commit: soon when the source has caught up, and in large cycles under a backlog.

use std::time::{Duration, Instant};

use tailrace_core::{Boundary, BoundaryKind, Demand, Effort, Event, Notice, Pace, Signal, State};

/// Under a backlog that arrives slowly, the target still moves this often.
const LONGEST_CYCLE: Duration = Duration::from_secs(5);
/// An idle target still stores its position this often, so that the position does not expire from the source's log.
const LONGEST_IDLENESS: Duration = Duration::from_secs(3600);

pub struct Cycle {
    pace: Pace,
    /// The last event, if it was a boundary at which the sink may commit.
    boundary: Option<Boundary>,
    /// The source's changes of state since the last commit.
    state: State,
    changes: usize,
    bytes: usize,
    pub effort: Effort,
    /// Something waits for the very next checkpoint: a finished copy, or the readers of a continuation.
    urgent: bool,
    /// The highest of the boundaries' so far.
    demand: Demand,
    /// When there first was something worth a commit.
    opened: Option<Instant>,
    last_commit: Option<Instant>,
    last_activity: Instant,
}

impl Cycle {
    pub fn new(pace: Pace) -> Self {
        Self {
            pace,
            boundary: None,
            state: State::default(),
            changes: 0,
            bytes: 0,
            effort: Effort::default(),
            urgent: false,
            demand: Demand::Rarely,
            opened: None,
            last_commit: None,
            last_activity: Instant::now(),
        }
    }

    pub fn count(&mut self, event: &Event) {
        self.boundary = None;
        self.last_activity = Instant::now();
        self.opened.get_or_insert(self.last_activity);
        match event {
            Event::Changes(changes) => {
                self.changes += changes.count();
                self.bytes += changes.bytes();
            }
            Event::Notice(Notice::Copied(_)) => self.urgent = true,
            _ => {}
        }
    }

    pub fn reach(&mut self, mut boundary: Boundary) {
        self.demand = self.demand.max(boundary.demand);
        self.urgent |= boundary.demand == Demand::Now;
        // What a sink has found wrong as it opened comes out at its first commit.
        let is_overdue = self.last_commit.is_none() || self.quiet() >= LONGEST_IDLENESS;
        if self.pace.is_log || self.demand > Demand::Rarely || is_overdue {
            self.opened.get_or_insert_with(Instant::now);
        }
        self.state.merge(std::mem::take(&mut boundary.state));
        self.boundary = (boundary.kind == BoundaryKind::Checkpoint || self.pace.is_log).then_some(boundary);
    }

    pub fn is_due(&self, inbox_is_empty: bool) -> bool {
        let (Some(boundary), Some(opened)) = (&self.boundary, self.opened) else { return false };
        (self.urgent && boundary.kind == BoundaryKind::Checkpoint)
            || self.bytes >= self.pace.cycle_bytes
            || opened.elapsed() >= LONGEST_CYCLE.max(self.pace.interval)
            || (boundary.caught_up && inbox_is_empty && self.until_interval().is_zero())
    }

    /// How long to wait for an event before looking again.
    pub fn patience(&self) -> Duration {
        match &self.boundary {
            Some(boundary) if boundary.caught_up && !self.is_empty() => self.until_interval().min(Signal::TICK),
            _ => Signal::TICK,
        }
    }

    /// The source has begun to send, and has not caught up.
    pub fn awaits_source(&self) -> bool {
        self.opened.is_some() && !self.boundary.as_ref().is_some_and(|boundary| boundary.caught_up)
    }

    fn until_interval(&self) -> Duration {
        self.last_commit.map_or(Duration::ZERO, |last| self.pace.interval.saturating_sub(last.elapsed()))
    }

    pub fn is_empty(&self) -> bool {
        self.opened.is_none()
    }

    pub fn quiet(&self) -> Duration {
        self.last_activity.elapsed()
    }

    /// The boundary to commit at, with all changes of state that lead up to it.
    pub fn take_boundary(&mut self) -> Option<Boundary> {
        let boundary = self.boundary.take()?;
        Some(Boundary { state: std::mem::take(&mut self.state), demand: self.demand, ..boundary })
    }

    /// Starts the next cycle, and returns the number of changes in this one.
    pub fn restart(&mut self, committed: BoundaryKind) -> usize {
        let urgent = committed == BoundaryKind::Continuation;
        let next = Self { urgent, last_commit: Some(Instant::now()), ..Self::new(self.pace) };
        std::mem::replace(self, next).changes
    }
}
