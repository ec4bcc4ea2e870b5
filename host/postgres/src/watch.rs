//! Watches the catalog, and keeps the tracked tables true to it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tailrace_core::{BoundaryKind, Requests, Result, Signal, Stamp, TableName, fatal};

use crate::catalog::{Catalog, Family};
use crate::glance::{self, Glance};
use crate::roster::Roster;
use crate::server::Server;
use crate::session::Session;
use crate::shape::Shape;
use crate::tracker::{Status, Tracker};
use crate::{Config, obstacles, server};

/// How soon DDL that the log does not show is noticed.
const SURVEY_INTERVAL: Duration = Duration::from_secs(3);

pub const ALTERED_IN_COPY: &str = "it was altered during its copy";

/// After this long, a commit that stays invisible may be waiting for capture itself, as a synchronous standby.
const LONGEST_INVISIBLE: Duration = Duration::from_secs(10);

pub struct Watch<'a> {
    pub config: &'a Config,
    requests: &'a dyn Requests,
    pub session: Session,
    pub tracker: Tracker<'a>,
    roster: Roster,
    /// The tables that can be captured, as of the last survey.
    pub present: BTreeSet<TableName>,
    /// Why the others cannot.
    pub blocked: BTreeMap<TableName, String>,
    /// The tables that stay out although their names are selected, and of which the user has been told.
    left_out: BTreeSet<TableName>,
    next_survey: Instant,
    /// The last glance, and that of the last survey.
    glance: Glance,
    surveyed: Glance,
    /// Rows have been taken from the log since the last checkpoint.
    pub has_taken: bool,
}

impl<'a> Watch<'a> {
    pub fn start(
        config: &'a Config,
        requests: &'a dyn Requests,
        mut session: Session,
        tracker: Tracker<'a>,
        roster: Roster,
    ) -> Result<Self> {
        session.run(glance::PREPARE)?;
        let (present, blocked, left_out, glance, surveyed) = Default::default();
        let (next_survey, has_taken) = (Instant::now(), tracker.position.partial.is_some());
        let mut watch = Self {
            config,
            requests,
            session,
            tracker,
            roster,
            present,
            blocked,
            left_out,
            next_survey,
            glance,
            surveyed,
            has_taken,
        };
        requests.rewind();
        watch.tend().map(|()| watch)
    }

    pub fn survey(&mut self) -> Result<()> {
        let started = Instant::now();
        self.glance = Glance::take(&mut self.session)?;
        let catalog = self.publish()?;
        let seen = server::log_end(&mut self.session)?;

        self.enrol(&catalog);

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
            } else {
                self.present.insert(name.clone());
                self.compare(Shape::of(family, &catalog), seen)?;
            }
        }
        // The stream goes on through a promotion, onto a new timeline.
        if self.surveyed.is_standby && !self.glance.is_standby {
            self.tracker.position.server = Server::identify(&self.config.url, self.tracker.feed.stop())?.0;
        }
        (self.tracker.surveyed, self.surveyed) = (self.glance.lsn, self.glance.clone());
        // A large catalog is read less often, so that reading it stays a small part of the work.
        self.next_survey = Instant::now() + SURVEY_INTERVAL.max(started.elapsed() * 20).min(SURVEY_INTERVAL * 10);
        Ok(())
    }

    /// Publishes the tables that can be, and returns the catalog as it then is.
    fn publish(&mut self) -> Result<Catalog> {
        let (config, roster, session) = (self.config, &self.roster, &mut self.session);
        let is_wanted = |oid, name: &TableName| roster.takes(config, oid, name);
        let catalog = Catalog::read(session, config, is_wanted)?;
        if let Some(fault) = obstacles::of_publication(&catalog.publication, &catalog.families).first() {
            return Err(fatal!("{fault}"));
        }
        let is_clear = |family: &&Family| obstacles::of_table(family, &catalog).is_empty();
        let leaves: Vec<_> = catalog.families.iter().filter(is_clear).flat_map(|family| &family.leaves).collect();
        match catalog.publication.align(session, config, &leaves)? {
            true => Catalog::read(session, config, is_wanted),
            false => Ok(catalog),
        }
    }

    fn enrol(&mut self, catalog: &Catalog) {
        let (config, roster) = (self.config, self.roster.after(self.config, catalog));
        for (&oid, name) in &catalog.candidates {
            if config.selects(name) && !roster.takes(config, oid, name) && self.left_out.insert(name.clone()) {
                let why =
                    roster.excluded_as(config, oid).map_or("is new".into(), |old| format!("was excluded as {old}"));
                log::warn!("{name} is left out, as it {why}; to take it, write it out in the source's `tables`");
            }
        }
        if roster != self.roster {
            roster.save(&mut self.tracker.unsaved);
            self.roster = roster;
        }
    }

    fn compare(&mut self, now: Shape, seen: u64) -> Result<()> {
        let name = now.name.clone();
        let Some(tracked) = self.tracker.tables().get(&name) else { return Ok(()) };
        match (&tracked.status, tracked.shape.evolve(now, self.tracker.position.lsn, seen)) {
            (Status::Spoiled, _) => Ok(()),
            (_, Err(cause)) => self.tracker.spoil(&name, cause),
            (_, Ok(shape)) if shape == tracked.shape => Ok(()),
            (Status::Copying(slices), Ok(shape)) if shape.earlier.is_some() || !slices.are_all_sent() => {
                self.tracker.spoil(&name, ALTERED_IN_COPY)
            }
            (_, Ok(shape)) => self.tracker.reshape(shape, &mut self.session),
        }
    }

    /// The least time between checkpoints at which glances are a small part of the work, or a larger one if the sink is
    /// in a hurry.
    pub fn pace(&self) -> Duration {
        self.tracker.feed.interval().clamp(self.glance.took * 4, self.glance.took * 20).min(SURVEY_INTERVAL)
    }

    /// Sends a checkpoint, if the live tables are whole.
    pub fn checkpoint(&mut self, caught_up: bool) -> Result<()> {
        // A table or partition that has just taken another's place is not published, so the log shows only half of a
        // transaction that writes to it.
        if self.has_taken && self.tracker.position.partial.is_none() && self.tracker.position.lsn > self.glance.lsn {
            self.glance = Glance::take(&mut self.session)?;
        }
        if self.glance.differs_from(&self.surveyed) {
            self.survey()?;
        }
        self.has_taken &= self.tracker.position.partial.is_some();
        self.tracker.flush(&mut self.session, BoundaryKind::Checkpoint, caught_up)
    }

    /// Makes sure that any DDL up to `commit` has been seen.
    pub fn survey_past(&mut self, commit: u64) -> Result<()> {
        if commit >= self.tracker.surveyed { self.survey() } else { Ok(()) }
    }

    /// Makes sure that any DDL on `leaf` up to this transaction has been seen, or else gives up its table.
    pub fn survey_after(&mut self, transaction: Stamp, leaf: u32) -> Result<()> {
        let (id, started) = (transaction.transaction as u32, Instant::now());
        let is_surveyed = self.surveyed.saw(id) && transaction.position < self.surveyed.lsn;
        let Some(known) = self.tracker.router.leaf(leaf).filter(|_| !is_surveyed).cloned() else { return Ok(()) };
        while !self.glance.saw(id) || transaction.position >= self.glance.lsn {
            if started.elapsed() > LONGEST_INVISIBLE {
                self.tracker.router.give_up(leaf, "a commit that may have altered it waits for a synchronous standby");
                return self.tracker.spoil_broken();
            }
            self.tracker.feed.stop().sleep((started.elapsed() / 4).min(Signal::TICK))?;
            self.glance = Glance::take(&mut self.session)?;
        }
        // The log describes a table at its first change and after each vacuum, which are no reason to read them all.
        let is_same = !self.glance.differs_from(&self.surveyed) && glance::is_unaltered(&mut self.session, &known)?;
        if is_same { Ok(()) } else { self.survey() }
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

    /// The tables that wait for a copy, or for its end.
    pub fn unready(&self) -> impl Iterator<Item = &TableName> {
        self.present.iter().filter(|table| !self.tracker.is_live(table))
    }
}
