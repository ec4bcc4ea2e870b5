//! Files as the source of a pipeline. They have no log, so each change to a table is a new copy of it.
//!
//! All tables that need a copy get it together, and are swapped in at one checkpoint. A position is the time at which
//! the files were looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tailrace_core::{
    Boundary, BoundaryKind, Demand, Event, Feed, NewCopy, Next, Notice, Origin, Patterns, Reach, Request, Requests,
    Result, Source, Spoiled, Stamp, State, Table, TableName, calendar, fatal,
};

use crate::folder::list;
use crate::survey::{Shape, Shapes};
use crate::{Files, Folder, admin};

const OWNER: &str = "file";
const FORMAT: u32 = 1;
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// A file that is being written is left until it rests, but no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, Deserialize)]
pub struct Stored {
    format: u32,
    /// The digest of those that capture runs with.
    pub settings: String,
    position: u64,
    sequence: u64,
    /// The requests that have been heeded.
    refreshes: BTreeSet<i64>,
}

impl Stored {
    pub fn load(state: &State) -> Result<Option<Self>> {
        match state.get::<Self>(OWNER)? {
            Some(Self { format, .. }) if format != FORMAT => {
                Err(fatal!("the checkpoint has format {format}, from a later Tailrace; upgrade this one"))
            }
            stored => Ok(stored),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Copied {
    origin: Origin,
    /// Of what it was copied from. `None` while the copy is unfinished, or once another has been asked for.
    digest: Option<String>,
    #[serde(default)]
    shape: Shape,
}

/// Of the tables that capture has copied.
pub fn shapes(state: &State) -> Result<Shapes> {
    Ok(state.tables(OWNER)?.into_iter().map(|table: Copied| (table.origin.table, table.shape)).collect())
}

pub struct FileSource {
    pub folder: Arc<Folder>,
    pub requests: Arc<dyn Requests>,
    /// End at the first checkpoint.
    pub once: bool,
}

impl Source for FileSource {
    fn read(&mut self, state: &State, feed: &Feed) -> Result<()> {
        let (folder, _presence) = (&*self.folder, admin::hold_lock(&self.folder.config));
        let stored =
            Stored { format: FORMAT, settings: folder.config.digest(), ..Stored::load(state)?.unwrap_or_default() };
        let tables = state.tables(OWNER)?.into_iter().map(|table: Copied| (table.origin.table.clone(), table));
        let mut capture = Capture { feed, stored, tables: tables.collect(), unsaved: State::default() };
        let (mut read, mut seen, mut level_at) = (None, None, Instant::now());
        self.requests.rewind();
        loop {
            let requests = self.requests.take()?;
            let is_asked = !requests.is_empty();
            requests.into_iter().try_for_each(|request| capture.heed(request))?;
            let (time, now) = (calendar::now() as u64, Some(list(&folder.config.path).ok()));
            if is_asked || read.is_none() || (now != read && (now == seen || level_at.elapsed() > LONGEST_WAIT)) {
                let shapes = capture.tables.iter().map(|(name, table)| (name.clone(), table.shape.clone())).collect();
                match folder.read_after(&shapes, feed.stop()).and_then(|files| files.check_whole().map(|()| files)) {
                    Ok(files) => capture.catch_up(&files, time).inspect_err(|_| folder.forget())?,
                    Err(error) if self.once || error.next != Next::Stop => return Err(error),
                    Err(error) => log::warn!("{error}; the target stays as it is until then"),
                }
                read.clone_from(&now);
            }
            if self.once {
                return Ok(());
            }
            if now == read {
                level_at = Instant::now();
            }
            seen = now;
            feed.stop().sleep(LOOK_INTERVAL)?;
        }
    }
}

struct Capture<'a> {
    feed: &'a Feed,
    stored: Stored,
    tables: BTreeMap<TableName, Copied>,
    unsaved: State,
}

impl Capture<'_> {
    fn heed(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Replace(Spoiled { origin, .. }) => match self.tables.get_mut(&origin.table) {
                Some(table) => _ = table.digest.take_if(|_| table.origin.copy == origin.copy),
                // The stage that asks has missed the table's end, and would wait for ever.
                None => self.feed.notify(Notice::Dropped(origin.table))?,
            },
            Request::Refresh { id, tables, .. } if self.stored.refreshes.insert(id) => {
                let patterns = Patterns::from(tables);
                self.tables.iter_mut().filter(|(name, _)| patterns.matches(name)).for_each(|(_, it)| it.digest = None);
            }
            Request::Refresh { .. } | Request::Review { .. } => {}
            Request::Barrier(position) => self.stored.position = self.stored.position.max(position),
        }
        Ok(())
    }

    /// Brings all tables up to `files`, which are as they were at `time` or later.
    fn catch_up(&mut self, files: &Files, time: u64) -> Result<()> {
        let position = time.max(self.stored.position + 1);
        for (name, gone) in self.tables.extract_if(.., |name, _| files.digest(name).is_none()) {
            log::info!("{name} is no longer captured; the target keeps it");
            if gone.digest.is_none() {
                self.feed.notify(Notice::Spoiled(Spoiled::new(&gone.origin, "its file went before it was copied")))?;
            }
            self.unsaved.remove(State::table_key(OWNER, &name));
            self.feed.notify(Notice::Dropped(name))?;
        }
        let mut copies = BTreeMap::new();
        for table in files.tables() {
            if self.tables.get(&table.name).is_none_or(|copied| copied.digest != files.digest(&table.name)) {
                let origin = Origin { copy: position, ..table.origin.clone() };
                let table = Arc::new(Table { origin: origin.clone(), ..(*table).clone() });
                self.record(&table, files, None);
                let (tables, estimated_rows) = (vec![table.clone()], files.estimated_rows(&table.name));
                self.feed.notify(Notice::Copy(NewCopy { origin, tables, estimated_rows, is_skipped: false }))?;
                copies.insert(table.name.clone(), table);
            }
        }
        // A continuation must not show `verify` a position whose rows are yet to come.
        let earlier = std::mem::replace(&mut self.stored.position, position);
        files.rows(&|name| copies.contains_key(name), &mut |mut changes| {
            changes.table = copies[&changes.table.name].clone();
            for stamp in &mut changes.stamps {
                self.stored.sequence += 1;
                *stamp = Stamp { sequence: self.stored.sequence, position, transaction: 0, committed_at: time as i64 };
            }
            self.feed.send(Event::Changes(changes))?;
            self.boundary(BoundaryKind::Continuation, Reach { position: earlier, surveyed: 0 })
        })?;
        for table in copies.values() {
            self.record(table, files, files.digest(&table.name));
            self.feed.notify(Notice::Copied(table.origin.clone()))?;
        }
        self.boundary(BoundaryKind::Checkpoint, Reach { position, surveyed: position })
    }

    fn record(&mut self, table: &Table, files: &Files, digest: Option<String>) {
        let origin = &table.origin;
        let copied = Copied { origin: origin.clone(), digest, shape: files.shape(table) };
        self.unsaved.set(State::table_key(OWNER, &origin.table), &copied);
        self.tables.insert(origin.table.clone(), copied);
    }

    fn boundary(&mut self, kind: BoundaryKind, reach: Reach) -> Result<()> {
        self.unsaved.set(OWNER, &self.stored);
        let (state, caught_up) = (std::mem::take(&mut self.unsaved), kind == BoundaryKind::Checkpoint);
        let demand = if caught_up { Demand::Now } else { Demand::Soon };
        self.feed.send(Event::Boundary(Boundary { kind, state, reach, receipt: 0, caught_up, demand }))
    }
}
