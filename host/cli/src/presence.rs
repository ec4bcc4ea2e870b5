//! Shows other commands on this machine that a process is writing the target, retries and idle times included.

use std::fs::File;

use tailrace_core::{Result, fatal};

use crate::pipeline::Pipeline;

/// Lasts until it is dropped, or the process ends.
pub struct Presence {
    _lock: File,
}

impl Presence {
    pub fn hold(pipeline: &Pipeline) -> Result<Self> {
        let path = pipeline.requests_path()?;
        let locked =
            File::options().create(true).append(true).open(&path).and_then(|file| file.lock_shared().map(|()| file));
        locked.map(|_lock| Self { _lock }).map_err(|error| fatal!("cannot lock {}: {error}", path.display()))
    }

    pub fn is_held(pipeline: &Pipeline) -> Result<bool> {
        Ok(File::open(pipeline.requests_path()?).is_ok_and(|file| file.try_lock().is_err())
            || pipeline.has_remote_writer()?)
    }
}
