//! A round of copies: threads that take one snapshot and read tables under it, while capture follows the log.
//!
//! Each slice has a transaction of its own, so the application's DDL waits for one slice at most. It is handed over
//! only once it is read, or has filled its buffer, so that capture can send it without a checkpoint in its midst and
//! without waiting.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError, TrySendError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use tailrace_core::{Error, Result, Signal, Stamp, TableName, calendar, fatal};

use crate::catalog::Catalog;
use crate::read::Locked;
use crate::rows::Raw;
use crate::session::Session;
use crate::shape::Shape;
use crate::slices::Slices;
use crate::slot::{Slot, Snapshot};
use crate::{Config, obstacles};

/// Enough for a slice of the default size.
const BUFFERED_BATCHES: usize = 8;

pub enum Order {
    Copy,
    /// A copy with no rows.
    Skip,
    /// The rest of this copy, if the table is still the same.
    Resume {
        shape: Box<Shape>,
        copy: u64,
        slices: Slices,
    },
}

pub struct Job {
    pub shape: Shape,
    pub copy: u64,
    pub slices: Slices,
    pub estimated_rows: u64,
    pub is_skipped: bool,
    pub is_resumed: bool,
    pub cancel: Signal,
}

pub enum Report {
    /// The tables that the snapshot can copy. The others are left for the next.
    Begun {
        lsn: u64,
        jobs: Vec<Arc<Job>>,
    },
    /// `None` follows the last batch.
    Slice {
        job: Arc<Job>,
        slice: u64,
        batches: Receiver<Result<Option<Raw>>>,
    },
    /// The table has changed since the snapshot.
    Overtaken(Arc<Job>),
    Failed(Error),
    Ended,
}

pub struct Copier {
    reports: Receiver<Report>,
    thread: Option<JoinHandle<()>>,
    stop: Signal,
}

impl Copier {
    pub fn start(config: &Config, orders: BTreeMap<TableName, Order>, stop: &Signal) -> Self {
        let ((sender, reports), stop) = (mpsc::sync_channel(0), stop.child());
        let crew = Crew { config: config.clone(), reports: sender, stop: stop.clone() };
        Self { reports, thread: Some(std::thread::spawn(move || crew.report_failure(crew.lead(orders)))), stop }
    }

    pub fn poll(&mut self) -> Option<Report> {
        match self.reports.try_recv() {
            Ok(report) => Some(report),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(match self.thread.take()?.join() {
                Ok(()) => Report::Ended,
                Err(_) => Report::Failed(fatal!("a copy crashed")),
            }),
        }
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        self.stop.raise();
    }
}

struct Crew {
    config: Config,
    reports: SyncSender<Report>,
    stop: Signal,
}

impl Crew {
    fn report(&self, report: Report) -> Result<()> {
        self.reports.send(report).map_err(|_| Error::interrupted())
    }

    fn report_failure(&self, result: Result<()>) {
        _ = result.or_else(|error| self.report(Report::Failed(error)));
    }

    fn lead(&self, orders: BTreeMap<TableName, Order>) -> Result<()> {
        let mut exporter = Session::for_replication(&self.config.url, &self.stop)?;
        let mut snapshot = match Slot::read(&mut exporter, &self.config)? {
            None => Snapshot::with_slot(&self.config, &mut exporter)?,
            Some(_) => Snapshot::with_temporary_slot(&self.config, &mut exporter)?.0,
        };
        drop(exporter);
        let jobs = self.plan(&mut snapshot, orders)?;
        let name = snapshot.session.run("SELECT pg_export_snapshot()")?.text(0, 0).to_string();
        self.report(Report::Begun { lsn: snapshot.lsn, jobs: jobs.clone() })?;

        let stamp = Stamp { position: snapshot.lsn, committed_at: calendar::now(), ..Stamp::default() };
        let tasks = || jobs.iter().flat_map(|job| job.slices.unsent().map(move |slice| (job, slice)));
        let queue = Mutex::new(tasks().filter(|(job, _)| !job.cancel.is_raised()));
        let work = || {
            let mut session = Session::for_sql(&self.config.url, &self.stop)?;
            while let Some((job, slice)) = { || queue.lock().unwrap().next() }() {
                session.begin_at(&name)?;
                let report = self.read(&mut session, job, slice, stamp)?;
                // Capture may be slow to take it, and must not keep the table locked.
                session.run("ROLLBACK")?;
                report.map_or(Ok(()), |report| self.report(report))?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            for _ in tasks().take(self.config.copy_connections) {
                scope.spawn(|| self.report_failure(work()));
            }
        });
        Ok(())
    }

    fn plan(&self, snapshot: &mut Snapshot, mut orders: BTreeMap<TableName, Order>) -> Result<Vec<Arc<Job>>> {
        let Snapshot { session, lsn } = snapshot;
        let catalog = Catalog::read(session, &self.config, |_, name| orders.contains_key(name))?;
        let mut jobs = Vec::new();
        for family in &catalog.families {
            let is_published = family.leaves.iter().all(|leaf| catalog.publication.lists(leaf));
            if !is_published || !obstacles::of_table(family, &catalog).is_empty() {
                continue;
            }
            let (shape, fresh) = (Shape::of(family, &catalog), calendar::now() as u64);
            let order = orders.remove(&shape.name);
            let is_skipped = matches!(order, Some(Order::Skip));
            let (copy, slices, is_resumed) = match order {
                Some(Order::Resume { shape: then, copy, mut slices }) if *then == shape => {
                    slices.to = *lsn;
                    (copy, slices, true)
                }
                _ if is_skipped => (fresh, Slices::none(*lsn), false),
                _ => (fresh, Slices::plan(session, &shape, *lsn, self.config.slice_bytes)?, false),
            };
            let estimated_rows = family.leaves.iter().map(|leaf| leaf.estimated_rows).sum();
            let cancel = Signal::default();
            jobs.push(Arc::new(Job { shape, copy, slices, estimated_rows, is_skipped, is_resumed, cancel }));
        }
        Ok(jobs)
    }

    /// Returns the report, unless the slice outgrew its buffer and has been handed over already.
    fn read(&self, session: &mut Session, job: &Arc<Job>, slice: u64, stamp: Stamp) -> Result<Option<Report>> {
        let Some(table) = Locked::take(session, &job.shape)? else {
            job.cancel.raise();
            return Ok(Some(Report::Overtaken(job.clone())));
        };
        let (buffer, batches) = mpsc::sync_channel(BUFFERED_BATCHES);
        let mut report = Some(Report::Slice { job: job.clone(), slice, batches });
        let mut send = |batch| {
            // A slice that is no longer wanted is read to its end all the same, which keeps the session of use.
            if let Err(TrySendError::Full(batch)) = buffer.try_send(batch) {
                report.take().map_or(Ok(()), |report| self.report(report))?;
                _ = buffer.send(batch);
            }
            Ok(())
        };
        let read = table.pages(job.slices.pages(slice), job.copy, stamp, |batch| send(Ok(Some(batch))));
        send(read.clone().map(|()| None))?;
        read.map(|()| report)
    }
}
