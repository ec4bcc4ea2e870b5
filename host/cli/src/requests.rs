//! Requests for a copy in a pipeline without Kafka.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use tailrace_core::{Request, Requests, Result, fatal};

/// The stage's own requests stay in memory. A user's are lines of a file, which works whether or not it is running.
pub struct LocalRequests {
    path: PathBuf,
    /// The stage's requests, and how much of the file has been taken.
    state: Mutex<(Vec<Request>, usize)>,
}

impl LocalRequests {
    pub fn new(path: PathBuf) -> Self {
        Self { path, state: Mutex::default() }
    }
}

impl Requests for LocalRequests {
    fn ask(&self, request: &Request) -> Result<()> {
        if let Request::Replace(_) = request {
            self.state.lock().unwrap().0.push(request.clone());
            return Ok(());
        }
        let append = || {
            let mut file = File::options().create(true).append(true).open(&self.path)?;
            file.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
            file.sync_all()
        };
        append().map_err(|error| fatal!("cannot write {}: {error}", self.path.display()))
    }

    fn rewind(&self) {
        self.state.lock().unwrap().1 = 0;
    }

    fn take(&self) -> Result<Vec<Request>> {
        let text = match std::fs::read_to_string(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| fatal!("cannot read {}: {error}", self.path.display()))?,
        };
        let (own, taken) = &mut *self.state.lock().unwrap();
        let is_new = std::mem::replace(taken, text.len()) != text.len();
        let users = text.lines().filter(|_| is_new).filter_map(|line| serde_json::from_str(line).ok());
        Ok(own.drain(..).chain(users).collect())
    }
}
