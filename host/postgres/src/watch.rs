//! Watches the catalog, and keeps the tracked tables true to it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tailrace_core::{Requests, Result, TableName, fatal};

use crate::catalog::{Catalog, Family};
use crate::session::Session;
use crate::shape::Shape;
use crate::tracker::{Tracked, Tracker};
use crate::{Config, obstacles};

/// How soon DDL that the log does not show is noticed.
const SURVEY_INTERVAL: Duration = Duration::from_secs(3);

pub struct Watch<'a> {
    pub config: &'a Config,
    requests: &'a dyn Requests,
    pub session: Session,
    pub tracker: Tracker<'a>,
    /// The tables that can be captured, as of the last survey.
    present: BTreeSet<TableName>,
    /// Why the others cannot.
    pub blocked: BTreeMap<TableName, String>,
    /// The last survey saw the DDL of all commits before this position.
    surveyed_to: u64,
    next_survey: Instant,
    /// A checksum of the database's partitions at that survey, if a table has any.
    partitions: Option<String>,
}

impl<'a> Watch<'a> {
    pub fn start(
        config: &'a Config,
        requests: &'a dyn Requests,
        session: Session,
        tracker: Tracker<'a>,
    ) -> Result<Self> {
        let (present, blocked, surveyed_to, partitions) = Default::default();
        let next_survey = Instant::now();
        let mut watch =
            Self { config, requests, session, tracker, present, blocked, surveyed_to, next_survey, partitions };
        requests.rewind();
        watch.tend().map(|()| watch)
    }

    pub fn survey(&mut self) -> Result<()> {
        let started = Instant::now();
        self.surveyed_to = self.session.select_lsn("pg_current_wal_insert_lsn()")?;
        let partitions = self.partitions_now()?;
        let mut catalog = Catalog::read(&mut self.session, self.config)?;
        self.partitions = catalog.families.iter().any(|family| family.root.kind == 'p').then_some(partitions);
        if let Some(fault) = obstacles::of_publication(&catalog.publication, &catalog.families).first() {
            return Err(fatal!("{fault}"));
        }
        let is_clear = |family: &&Family| obstacles::of_table(family, &catalog).is_empty();
        let leaves: Vec<_> = catalog.families.iter().filter(is_clear).flat_map(|family| &family.leaves).collect();
        if catalog.publication.align(&mut self.session, self.config, &leaves)? {
            catalog = Catalog::read(&mut self.session, self.config)?;
        }
        let earlier = std::mem::take(&mut self.blocked);
        self.present.clear();
        for family in &catalog.families {
            let name = &family.root.name;
            if let Some(obstacle) = obstacles::of_table(family, &catalog).into_iter().next() {
                if earlier.get(name) != Some(&obstacle.message) {
                    log::warn!("{name} is held back: {}", obstacle.message);
                }
                self.tracker.spoil(name, &obstacle.message)?;
                self.blocked.insert(name.clone(), obstacle.message);
                continue;
            }
            self.present.insert(name.clone());
            let Some(tracked) = self.tracker.tables().get(name).filter(|tracked| tracked.live) else { continue };
            let shape = Shape::of(family, &catalog, self.config);
            match tracked.shape.break_to(&shape) {
                Some(cause) => self.tracker.spoil(name, cause)?,
                None if shape != tracked.shape => self.tracker.track(Tracked { shape, ..*tracked }),
                None => {}
            }
        }
        // A large catalog is read less often, so that reading it stays a small part of the work.
        self.next_survey = Instant::now() + SURVEY_INTERVAL.max(started.elapsed() * 20).min(SURVEY_INTERVAL * 10);
        Ok(())
    }

    fn partitions_now(&mut self) -> Result<String> {
        Ok(self.session.run("SELECT sum(hashtext(inhrelid || ' ' || inhparent)) FROM pg_inherits")?.text(0, 0).into())
    }

    /// A new partition is not published, so the log shows only half of a transaction that moves a row into it. This
    /// must come before each checkpoint.
    pub fn notice_partitions(&mut self) -> Result<()> {
        if self.partitions.is_some() && Some(self.partitions_now()?) != self.partitions {
            self.survey()
        } else {
            Ok(())
        }
    }

    /// Makes sure that any DDL up to `commit` has been seen.
    pub fn survey_past(&mut self, commit: u64) -> Result<()> {
        if commit >= self.surveyed_to { self.survey() } else { Ok(()) }
    }

    /// Looks at the catalog if it is time to, and at what later stages ask for.
    pub fn tend(&mut self) -> Result<()> {
        self.requests.take()?.into_iter().try_for_each(|request| self.tracker.heed(request))?;
        if Instant::now() >= self.next_survey { self.survey() } else { Ok(()) }
    }

    pub fn vanished(&self) -> Vec<TableName> {
        let is_gone = |name: &&TableName| !self.present.contains(name) && !self.blocked.contains_key(name);
        self.tracker.tables().keys().filter(is_gone).cloned().collect()
    }

    /// A table waits to be copied, or to be let go.
    pub fn is_unsettled(&self) -> bool {
        self.present.iter().any(|table| !self.tracker.is_live(table)) || !self.vanished().is_empty()
    }
}
