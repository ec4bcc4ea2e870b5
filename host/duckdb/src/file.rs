//! Shares the database file between the pipeline and its readers, which exclude each other.
//!
//! Whoever wants the file holds a lock on `<file>.turn` until it has it open. The pipeline looks at that lock between
//! cycles and closes the file if someone is waiting; when it wants the file back, later readers queue behind it.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tailrace_core::{Error, Next, Result, Signal, fatal, transient};

use crate::ffi::Connection;

const POLL: Duration = Duration::from_millis(5);
const SILENT_WAIT: Duration = Duration::from_secs(5);

/// Left alone, DuckDB caches all that it writes, up to most of the machine's memory. So a writer starts small, and
/// takes more only when a cycle does not fit.
static MEMORY_MB: AtomicUsize = AtomicUsize::new(128);
const MOST_MEMORY_MB: usize = 64 << 10;

pub fn memory_limit() -> String {
    format!("{}MiB", MEMORY_MB.load(Ordering::Relaxed))
}

/// Each table that a transaction appends to takes a third of a megabyte until it ends, and each column of the one at hand
/// about a megabyte. Returns whether the limit has risen.
pub fn make_room(tables: usize, columns: usize) -> bool {
    let needed = tables.next_multiple_of(128) / 2 + columns.next_multiple_of(64);
    MEMORY_MB.fetch_max(needed, Ordering::Relaxed) < needed
}

/// Turns a lack of memory into a retry with more.
pub fn grow_memory(error: Error) -> Error {
    let double = |limit| (limit < MOST_MEMORY_MB).then_some(limit * 2);
    let is_short = ["Out of Memory", "failed to pin block", "could not allocate", "failed to allocate"]
        .iter()
        .any(|words| error.to_string().contains(words));
    match is_short.then(|| MEMORY_MB.fetch_update(Ordering::Relaxed, Ordering::Relaxed, double)) {
        Some(Ok(limit)) => transient!("DuckDB needs more than {limit} MB, and will get twice that"),
        _ => error,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct SharedFile {
    path: PathBuf,
    access: Access,
    /// A reader of a file that no pipeline has written has no one to take turns with.
    turn: Option<File>,
    stop: Signal,
}

impl SharedFile {
    pub fn new(path: &Path, access: Access, stop: &Signal) -> Result<Self> {
        let turn = path.with_added_extension("turn");
        let turn = match access {
            Access::Read if !path.exists() => {
                return Err(fatal!("{} does not exist; run the pipeline first", path.display()));
            }
            Access::Read => File::open(turn).ok(),
            Access::Write => {
                Some(File::create(turn).map_err(|error| fatal!("cannot write beside {}: {error}", path.display()))?)
            }
        };
        Ok(Self { path: path.into(), access, turn, stop: stop.clone() })
    }

    fn take_turn(&self) -> bool {
        !matches!(self.turn.as_ref().map(File::try_lock), Some(Err(TryLockError::WouldBlock)))
    }

    fn end_turn(&self) {
        _ = self.turn.as_ref().map(File::unlock);
    }

    pub fn is_wanted(&self) -> bool {
        let is_free = self.take_turn();
        self.end_turn();
        !is_free
    }

    /// Waits for as long as another process has the file.
    pub fn open(&self) -> Result<Connection> {
        // The calling thread spins while another works for it, and the source needs cores too.
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)).to_string();
        let memory_limit = memory_limit();
        let mut settings = vec![("autoinstall_known_extensions", "false")];
        match self.access {
            Access::Read => settings.push(("access_mode", "READ_ONLY")),
            // Unbounded, a checkpoint after scattered updates rewrites most of a table, all of it in memory at once.
            Access::Write => settings.extend([
                ("memory_limit", &*memory_limit),
                ("threads", &*threads),
                ("max_vacuum_tasks", "2"),
                ("write_buffer_row_group_count", "1"),
            ]),
        }
        let mut complain_at = Some(Instant::now() + SILENT_WAIT);
        let opened = loop {
            match self.take_turn().then(|| Connection::open(&self.path, &settings)) {
                Some(Err(error)) if error.next == Next::Retry && error.to_string().contains("lock") => {}
                Some(opened) => break opened,
                None => {}
            }
            if complain_at.take_if(|at| Instant::now() >= *at).is_some() {
                log::warn!("waiting for another process to close {}", self.path.display());
            }
            if let Err(stopped) = self.stop.sleep(POLL) {
                break Err(stopped);
            }
        };
        self.end_turn();
        opened
    }
}
