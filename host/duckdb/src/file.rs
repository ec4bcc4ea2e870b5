//! Shares the database file between the pipeline and its readers, which exclude each other.
//!
//! Whoever wants the file holds a lock on `<file>.turn` until it has it open. The pipeline looks at that lock between
//! cycles and closes the file if someone is waiting; when it wants the file back, later readers queue behind it.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tailrace_core::{Next, Result, Signal, fatal};

use crate::ffi::Connection;

const POLL: Duration = Duration::from_millis(5);
const SILENT_WAIT: Duration = Duration::from_secs(5);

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
        let mode = if self.access == Access::Read { "READ_ONLY" } else { "READ_WRITE" };
        let settings = [("access_mode", mode), ("autoinstall_known_extensions", "false")];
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
