//! A `tailrace run`, and the faults that strike one process.

use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::{Outcome, Pipeline, Process, Signal, ensure, eventually};

/// A frozen worker may hold the target's file, and then its replacement can do nothing until it wakes.
const LONGEST_FREEZE: Duration = Duration::from_secs(4);
const COMMITTED: &str = "committed";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Direct,
    Capture,
    Stream,
    Sink,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Direct, Self::Capture, Self::Stream, Self::Sink];

    pub fn name(self) -> &'static str {
        ["direct", "capture", "stream", "sink"][self as usize]
    }
}

pub struct Worker {
    role: Role,
    process: Process,
    predecessors: Predecessors,
    pipeline: Arc<Pipeline>,
}

impl Worker {
    pub fn start(role: Role, pipeline: &Arc<Pipeline>) -> Self {
        Self { role, process: spawn(role, pipeline), predecessors: Predecessors::default(), pipeline: pipeline.clone() }
    }

    pub fn assert_running(&mut self) {
        self.process.assert_running();
    }

    pub fn has_committed(&self) -> Result<(), String> {
        ensure(self.process.stderr().contains(COMMITTED), format!("{} has committed nothing", self.role.name()))
    }

    pub fn stop(self, signal: Signal) -> Outcome {
        self.process.stop(signal)
    }

    pub fn kill_and_replace(&mut self) {
        self.process.signal(Signal::KILL);
        let killed = self.replace().wait();
        self.predecessors.0.push(killed);
    }

    /// For a worker that has committed: one that had yet to claim its stage would rightly fence its replacement.
    pub fn freeze_and_replace(&mut self) {
        self.process.signal(Signal::STOP);
        let (mut zombie, frozen) = (self.replace(), Instant::now());
        eventually(|| self.has_committed().or_else(|complaint| ensure(frozen.elapsed() > LONGEST_FREEZE, complaint)));
        zombie.signal(Signal::CONT);
        let fenced = self.process.until(|| zombie.ends_within(Duration::from_millis(100)).ok_or("two run".into()));
        self.predecessors.0.push(fenced.fails(&["another process has taken over"]));
    }

    /// A limit on the size of files stands in for a full disk, since it needs no privilege. The append that crosses it
    /// is torn, and later ones fail, though with EFBIG and not ENOSPC. The worker may retry, or stop and say why.
    #[cfg(target_os = "linux")]
    pub fn fill_disk(&mut self) {
        const COMPLAINT: &str = "File too large";
        const DUCKDB_HEADERS: u64 = 12 << 10;
        const DUCKDB_BLOCK: u64 = 256 << 10;
        // Its log is a file too, and must have room for the complaint. The limit falls between two of DuckDB's blocks:
        // some are overwritten in place, which a full disk does not tear, and DuckDB would not survive.
        let logged = self.process.stderr().len();
        let beyond_headers = (logged as u64 + (4 << 10)).saturating_sub(DUCKDB_HEADERS);
        self.process.limit_file_size(Some(DUCKDB_HEADERS + beyond_headers.next_multiple_of(DUCKDB_BLOCK)));
        eventually(|| {
            let has_ended = self.process.ends_within(Duration::from_millis(100)).is_some();
            ensure(has_ended || self.process.stderr()[logged..].contains(COMPLAINT), "no write has failed")
        });
        self.process.limit_file_size(None);
        let retries = |line: &str| line.contains(COMPLAINT) && line.contains("retrying");
        let ending = eventually(|| match self.process.ends_within(Duration::from_millis(100)) {
            None if !self.process.stderr()[logged..].lines().any(retries) => Err("it neither retries nor ends".into()),
            ending => Ok(ending),
        });
        if let Some(outcome) = ending {
            self.predecessors.0.push(outcome.fails(&[COMPLAINT, "target.duckdb"]));
            self.replace();
        }
    }

    fn replace(&mut self) -> Process {
        std::mem::replace(&mut self.process, spawn(self.role, &self.pipeline))
    }
}

fn spawn(role: Role, pipeline: &Pipeline) -> Process {
    let mut command = pipeline.prepare("run");
    match role {
        Role::Direct => &mut command,
        Role::Sink => command.args(["--stage", role.name()]),
        // Only then do they log their commits.
        Role::Capture | Role::Stream => command.args(["--stage", role.name(), "-v"]),
    };
    // Otherwise a write beyond the limit on files would kill it, and not fail.
    // SAFETY: `signal` may be called between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            Ok(())
        });
    }
    Process::spawn(&mut command)
}

/// The cause of a failure is often in the log of a process that has ended.
#[derive(Default)]
struct Predecessors(Vec<Outcome>);

impl Drop for Predecessors {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.iter().rev().take(2).for_each(|outcome| eprintln!("--- before it, {outcome}"));
        }
    }
}
