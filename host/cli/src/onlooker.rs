//! A command's view of a pipeline that may be running in another process.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tailrace_core::{Patterns, Request, Result, TableName, fatal, nearest};
use tailrace_kafka::Cluster;
use tailrace_postgres::{Admin, Config, Report};

use crate::pipeline::Pipeline;
use crate::presence::Presence;
use crate::spec::StageName;

/// Longer than a stage's pause between retries.
const LONGEST_ABSENCE: Duration = Duration::from_secs(20);

pub struct Onlooker<'a> {
    pub pipeline: &'a Pipeline,
    pub cluster: Option<Arc<Cluster>>,
    source: RefCell<Admin<'a>>,
    last_seen: Cell<Instant>,
}

impl<'a> Onlooker<'a> {
    pub fn new(pipeline: &'a Pipeline, config: &'a Config) -> Result<Self> {
        let source = Admin::connect(config, &pipeline.stop)?.into();
        Ok(Self { pipeline, cluster: pipeline.cluster()?, source, last_seen: Instant::now().into() })
    }

    /// The captured tables that `--table` options select, and what the source says of all.
    pub fn select(&self, options: &[String]) -> Result<(Vec<TableName>, Report)> {
        let report =
            self.source.borrow_mut().check(&self.pipeline.state(StageName::Capture, self.cluster.as_deref())?)?;
        let (patterns, tables) = (Patterns::from(options.to_vec()), report.tables.iter().map(|table| &table.name));
        let names: Vec<_> = tables.clone().map(TableName::to_string).collect();
        if let Some(pattern) = patterns.unmatched(&names).next() {
            return Err(fatal!("no captured table matches {pattern}{}", nearest(pattern, &names)));
        }
        Ok((tables.filter(|table| patterns.is_empty() || patterns.matches(table)).cloned().collect(), report))
    }

    pub fn ask(&self, request: &Request) -> Result<()> {
        self.pipeline.requests(self.cluster.clone())?.ask(request)
    }

    fn stages(&self) -> Result<[(&'static str, bool); 2]> {
        Ok([("capture", self.source.borrow_mut().is_capturing()?), ("the sink", Presence::is_held(self.pipeline)?)])
    }

    /// Running a stage that is running already would fence it off.
    pub fn is_running(&self) -> Result<bool> {
        Ok(self.stages()?.iter().any(|&(_, is_running)| is_running))
    }

    pub fn is_target_elsewhere(&self) -> Result<bool> {
        Ok(self.is_running()? && !Presence::is_held(self.pipeline)? && !self.pipeline.target_path()?.exists())
    }

    /// An error once a stage has been away for long.
    pub fn check_running(&self) -> Result<()> {
        match self.stages()?.into_iter().find(|(_, is_running)| !is_running) {
            Some((stage, _)) if self.last_seen.get().elapsed() > LONGEST_ABSENCE => {
                return Err(fatal!("{stage} is not running; start it, or stop the other stages too"));
            }
            Some(_) => {}
            None => self.last_seen.set(Instant::now()),
        }
        Ok(())
    }
}
