//! Which files a source has, and whether they have changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tailrace_core::{Error, Next, Result, Signal, TableName, fatal, transient};

use crate::survey::Shapes;
use crate::{Config, Files};

const ENDINGS: &str = ".csv, .tsv, .jsonl, .ndjson or .json";
const ATTEMPTS: usize = 3;

/// A source's files as they come and go. They are surveyed again only once one has changed.
pub struct Folder {
    pub(crate) config: Config,
    last: Mutex<Option<Arc<Files>>>,
}

impl Folder {
    pub fn new(config: Config) -> Self {
        Self { config, last: Mutex::default() }
    }

    /// The files as they are now.
    pub fn read(&self, stop: &Signal) -> Result<Arc<Files>> {
        self.read_after(&Shapes::new(), stop)
    }

    /// For a pipeline that has copied tables of these shapes.
    pub(crate) fn read_after(&self, shapes: &Shapes, stop: &Signal) -> Result<Arc<Files>> {
        let (mut last, mut attempts) = (self.last.lock().unwrap(), 1..ATTEMPTS);
        if let Some(files) = last.take().filter(|files| files.is_current() && !files.has_empty_file()) {
            return Ok(last.insert(files).clone());
        }
        loop {
            match Files::open(&self.config, shapes, stop) {
                Err(error) if error.next == Next::Retry && attempts.next().is_some() => stop.sleep(Signal::TICK)?,
                opened => return Ok(last.insert(Arc::new(opened?)).clone()),
            }
        }
    }

    /// For a change that a file's times did not show.
    pub(crate) fn forget(&self) {
        *self.last.lock().unwrap() = None;
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// With the delimiter that its name suggests.
    Delimited(u8),
    JsonLines,
}

/// A file at one moment.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub path: PathBuf,
    pub format: Format,
    /// What is appended later is not read.
    pub len: u64,
    version: (u64, i64, i64),
}

impl Entry {
    fn new(path: PathBuf, metadata: &Metadata) -> Option<Self> {
        let format = match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "csv" => Format::Delimited(b','),
            "tsv" => Format::Delimited(b'\t'),
            "jsonl" | "ndjson" | "json" => Format::JsonLines,
            _ => return None,
        };
        let version = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        metadata.is_file().then_some(Self { path, format, len: metadata.len(), version })
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The table of the rows that name none.
    pub fn table(&self) -> TableName {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let parts = stem.split_once('.').filter(|(schema, name)| !schema.is_empty() && !name.is_empty());
        let (schema, name) = parts.unwrap_or(("public", &stem));
        TableName::new(schema, name)
    }

    pub fn changed(&self) -> Error {
        transient!("{} changed while it was being read", self.path.display())
    }
}

pub fn unreadable(path: &Path, error: std::io::Error) -> Error {
    fatal!("cannot read {}: {error}; check the source's `path`", path.display())
}

/// In the order in which they are read.
pub fn list(path: &Path) -> Result<Vec<Entry>> {
    let metadata = |path: &Path| std::fs::metadata(path).map_err(|error| unreadable(path, error));
    let root = metadata(path)?;
    if !root.is_dir() {
        let unknown = || fatal!("{} is not a regular file whose name ends in {ENDINGS}", path.display());
        return Ok(vec![Entry::new(path.into(), &root).ok_or_else(unknown)?]);
    }
    let mut entries = Vec::new();
    for child in std::fs::read_dir(path).map_err(|error| unreadable(path, error))? {
        let child = child.map_err(|error| unreadable(path, error))?;
        let name = child.file_name().to_string_lossy().into_owned();
        // Editors' own files, and what `plugin test` compares with.
        if name.starts_with(['.', '~']) || name.ends_with(".expected.jsonl") {
            continue;
        }
        match std::fs::metadata(child.path()) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            found => {
                entries.extend(Entry::new(child.path(), &found.map_err(|error| unreadable(&child.path(), error))?))
            }
        }
    }
    if entries.is_empty() {
        return Err(fatal!("{} has no file whose name ends in {ENDINGS}", path.display()));
    }
    entries.sort_by_cached_key(|entry| (natural(&entry.path), entry.path.clone()));
    Ok(entries)
}

/// Puts `events-2` before `events-10`.
fn natural(path: &Path) -> Vec<u8> {
    let name = path.file_stem().unwrap_or_default().as_encoded_bytes();
    let padded = |run: &[u8]| {
        let zeros = if run[0].is_ascii_digit() { 32usize.saturating_sub(run.len()) } else { 0 };
        [&vec![b'0'; zeros], run].concat()
    };
    name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).flat_map(padded).collect()
}
