//! For commands that need the pipeline to move: asks the process that runs it, or runs it for a moment if none does.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_core::{Admin, Origin, Patterns, Report, Request, Result, State, TableName, fatal, nearest, transient};
use tailrace_engine::Rehearsal;
use tailrace_kafka::Cluster;

use crate::pipeline::Pipeline;
use crate::presence::Presence;
use crate::spec::StageName;

/// Each look takes the target from the pipeline for a moment.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// Longer than a stage's pause between retries.
const LONGEST_ABSENCE: Duration = Duration::from_secs(20);

pub struct Onlooker<'a> {
    pub pipeline: &'a Pipeline,
    pub cluster: Option<Arc<Cluster>>,
    source: RefCell<Box<dyn Admin>>,
    last_seen: Cell<Instant>,
    /// How the last run ended, if this command had to run the pipeline itself.
    own_run: RefCell<Option<Result<()>>>,
}

impl<'a> Onlooker<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Result<Self> {
        let (source, last_seen) = (pipeline.admin()?.into(), Instant::now().into());
        Ok(Self { pipeline, cluster: pipeline.cluster()?, source, last_seen, own_run: RefCell::default() })
    }

    pub fn state(&self, stage: StageName) -> Result<State> {
        self.pipeline.state(stage, self.cluster.as_deref())
    }

    /// The captured tables that `--table` options select, and what the source says of all.
    pub fn select(&self, options: &[String]) -> Result<(Vec<Origin>, Report)> {
        let report = self.source.borrow_mut().check(&self.state(StageName::Capture)?)?;
        let (patterns, origins) = (Patterns::from(options.to_vec()), report.tables.iter().map(|table| &table.origin));
        let names: Vec<_> = origins.clone().map(|origin| origin.table.to_string()).collect();
        if let Some(pattern) = patterns.unmatched(&names).next() {
            return Err(fatal!("no captured table matches {pattern}{}", nearest(pattern, &names)));
        }
        let mut wanted: Vec<_> =
            origins.filter(|it| patterns.is_empty() || patterns.matches(&it.table)).cloned().collect();
        wanted.dedup();
        Ok((wanted, report))
    }

    pub fn ask(&self, request: &Request) -> Result<()> {
        self.pipeline.requests(self.cluster.clone())?.ask(request)
    }

    pub fn copies(&self) -> Result<Vec<Origin>> {
        Ok(self.pipeline.inspector()?.map(|target| target.copies()).unwrap_or_default())
    }

    pub fn is_running(&self) -> Result<bool> {
        // The server takes a moment to notice that our own last run has ended.
        let has_run = self.own_run.borrow().is_some();
        Ok(Presence::is_held(self.pipeline)? || (!has_run && self.source.borrow_mut().is_capturing()?))
    }

    pub fn is_target_elsewhere(&self) -> Result<bool> {
        Ok(self.is_running()? && !Presence::is_held(self.pipeline)? && !self.pipeline.is_target_here()?)
    }

    /// Does what `run --once` does and returns true, unless that would fence off a stage that is running. A failure is
    /// left to `check_progress`, since the run may have delivered all but a table that is held back.
    pub fn run_unless_running(&self) -> Result<bool> {
        let outcome = (!self.is_running()? && self.pipeline.topics().is_none()).then(|| self.run(None));
        self.own_run.replace(outcome);
        Ok(self.own_run.borrow().is_some())
    }

    fn run(&self, only: Option<StageName>) -> Result<()> {
        // With a signal of its own, which its failure raises.
        crate::commands::run::run(&Pipeline::load(&self.pipeline.path, &self.pipeline.stop.child())?, only, true)
    }

    /// Whether the stage that writes the target may be run without fencing off another.
    fn is_sink_resting(&self) -> Result<bool> {
        let is_scheduled = self.pipeline.schedule().is_some();
        let has_capture = || self.cluster.as_ref().map_or(Ok(true), |_| self.source.borrow_mut().is_capturing());
        Ok((self.pipeline.topics().is_some() || (is_scheduled && has_capture()?)) && !Presence::is_held(self.pipeline)?)
    }

    /// An error if waiting will not move the target.
    pub fn check_progress(&self) -> Result<()> {
        if let Some(outcome) = &*self.own_run.borrow() {
            return outcome.clone().and(Err(transient!("the source changed as the pipeline caught up")));
        }
        let hindrance = if self.is_sink_resting()? {
            // However long it takes, what it has delivered deserves a look.
            let started = Instant::now();
            self.run(self.cluster.as_ref().map(|_| StageName::Sink))?;
            self.last_seen.set(self.last_seen.get() + started.elapsed());
            "capture does not answer; see that it is running"
        } else if self.pipeline.topics().is_some() {
            // Only a copy that is under way shows that the other pipeline runs.
            if self.pipeline.inspector()?.is_some_and(|target| target.has_copy_pending()) {
                self.last_seen.set(Instant::now());
            }
            "capture does not answer; see that it is running"
        } else if !self.source.borrow_mut().is_capturing()? {
            "capture is not running; start it, or stop the other stages too"
        } else if !Presence::is_held(self.pipeline)? {
            "the sink is not running; start it, or stop the other stages too"
        } else if self.last_seen.get().elapsed() < LONGEST_ABSENCE / 4 {
            return Ok(());
        } else if self.state(StageName::Capture).and_then(|state| self.source.borrow().is_outdated_in(&state))? {
            "the running pipeline has other `tables` or `exclude` than its file; restart it"
        } else {
            self.last_seen.set(Instant::now());
            return Ok(());
        };
        if self.last_seen.get().elapsed() > LONGEST_ABSENCE { Err(fatal!("{hindrance}")) } else { Ok(()) }
    }

    /// Makes a request for new copies of `origins`, and returns once they are swapped in.
    pub fn copy_again(&self, request: &Request, origins: &[&Origin]) -> Result<()> {
        let old = self.copies()?;
        self.ask(request)?;
        if !self.run_unless_running()? {
            log::info!("asked the running pipeline for the copy; it goes on if this is interrupted");
        }
        loop {
            let now = self.copies()?;
            let is_replaced = |table: &TableName| now.iter().any(|copy| copy.table == *table && !old.contains(copy));
            if origins.iter().all(|origin| is_replaced(&origin.table)) {
                return Ok(());
            }
            self.refuse_waiting(origins)?;
            self.check_progress().map_err(|error| error.within("the request is stored, but not yet met"))?;
            self.pipeline.stop.sleep(LOOK_INTERVAL)?;
        }
    }

    /// A table that waits for the user would never arrive.
    fn refuse_waiting(&self, origins: &[&Origin]) -> Result<()> {
        for stage in
            self.pipeline.stages().into_iter().filter(|&stage| !self.pipeline.transform_specs(stage).is_empty())
        {
            let stage = Rehearsal::new(&[], self.pipeline.selected(), &self.state(stage)?)?;
            if let Some(lag) = origins.iter().filter_map(|origin| stage.lag(origin)).find(|lag| lag.needs_user) {
                return Err(fatal!("{}", lag.message));
            }
        }
        Ok(())
    }
}
