//! The contracts at the two ends of a stage.

use std::time::Duration;

use crate::{Boundary, Changes, Error, Event, Feed, Result, Spoiled, State, calendar, fatal};

pub trait Source: Send {
    /// Sends, in commit order, exactly the events that follow the boundary at which `state` was committed.
    ///
    /// An origin's changes follow its `Copy`. A source forgets nothing beyond `Feed::durable`. It returns `Ok` only
    /// right after a boundary, and only if it was built to end.
    fn read(&mut self, state: &State, feed: &Feed) -> Result<()>;
}

pub trait Sink {
    /// Fences off every earlier writer of this stage, and then returns the state of the last commit. That also settles
    /// a commit whose reply was lost.
    fn open(&mut self, claim: Claim) -> Result<State>;

    fn pace(&self) -> Pace;

    /// Takes any event but a boundary. No reader sees its effect until `commit`.
    fn write(&mut self, event: Event) -> Result<()>;

    /// Makes all that was written, and the boundary's state, durable and visible together; or fails and does neither.
    /// After an error the sink is dropped.
    fn commit(&mut self, boundary: &Boundary, effort: Effort) -> Result<Commit>;

    /// Called often while there is nothing to write. `quiet` is the time since the last write or commit.
    fn rest(&mut self, quiet: Duration) -> Result<()>;
}

/// One process's claim to be the only writer of a stage.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub writer: i64,
    /// This process was the writer before its stage restarted.
    pub is_renewal: bool,
}

impl Claim {
    pub fn fresh() -> Self {
        Self { writer: calendar::now(), is_renewal: false }
    }

    /// A renewal gives way to a successor. If it fenced in return, two processes would take turns for ever. An
    /// earlier writer shows that the sink was restored from a backup.
    pub fn check_against(self, current_writer: i64) -> Result<()> {
        if self.is_renewal && current_writer > self.writer { Err(Self::lost()) } else { Ok(()) }
    }

    pub fn lost() -> Error {
        fatal!("another process has taken over this pipeline; run only one of each stage")
    }
}

/// When a sink likes to commit.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The least time between commits, once the source has caught up.
    pub interval: Duration,
    /// Under a backlog, commit at the first boundary after this many bytes.
    pub cycle_bytes: usize,
    /// The sink is a log: it passes continuations on, so it may commit at them.
    pub is_log: bool,
}

/// The stage's time on a cycle, before its sink.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// Waiting for a source that had more to send.
    pub read: Duration,
    pub transform: Duration,
}

/// A stage holds back no more keys than this, so a sink need find only one more.
pub const MOST_REJECTED: usize = 1000;

/// The changes to one key, in order, and why they cannot land.
pub struct Rejected {
    pub changes: Vec<Changes>,
    pub cause: String,
    /// It is their net effect that is rejected. Otherwise it is the first of them.
    pub is_net: bool,
}

pub enum Commit {
    /// With what the log should say of the cycle, if anything.
    Done(String),
    /// The target refuses these, and the sink has let go of them. Stop, or keep them and commit again.
    Rejected(Vec<Rejected>),
    /// Nothing was committed, because these changes need rows that the target lacks. Write `Notice::Spoiled` and commit
    /// again.
    Refused(Spoiled),
}
