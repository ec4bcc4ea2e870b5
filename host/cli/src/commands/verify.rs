use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use tailrace_core::{Audit, Patterns, Request, Result, State, TableName, fatal, transient};
use tailrace_engine::Transform;
use tailrace_postgres::{Config, PostgresAudit};
use tailrace_sql::Inspector;
use tailrace_verify::{Subject, Verdict};

use super::refresh::{are_replaced, copies};
use super::say;
use crate::onlooker::Onlooker;
use crate::pipeline::Pipeline;
use crate::presence::Presence;
use crate::spec::StageName;

pub fn verify(pipeline: &Pipeline, tables: Vec<String>, repair: bool) -> Result<ExitCode> {
    let config = pipeline.source()?;
    let onlooker = Onlooker::new(pipeline, &config)?;
    if onlooker.is_target_elsewhere()? {
        return Err(fatal!("the target is not on this machine; run this where the sink runs"));
    }
    if copies(pipeline)?.is_empty() && !onlooker.is_running()? {
        return Err(fatal!("the target has none of the pipeline's tables; run the pipeline first"));
    }
    let (wanted, _) = onlooker.select(&tables)?;
    let transforms = pipeline.stages().into_iter().map(|stage| pipeline.transforms(stage)).collect::<Result<_>>()?;
    let subject = Wired { onlooker, config: &config, transforms, own_run: RefCell::default() };
    let mut verdicts = report(&subject, &wanted)?;

    let differing = verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Differs(_)));
    let differing: Vec<_> = differing.map(|(table, _)| table.clone()).collect();
    if repair && !differing.is_empty() {
        subject.copy_again(&differing)?;
        differing.iter().for_each(|table| say(format_args!("repaired {table}")));
        verdicts.extend(report(&subject, &differing)?);
    }
    let is_equal = verdicts.values().all(|verdict| matches!(verdict, Verdict::Equal(_)));
    Ok(if is_equal { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn report(subject: &Wired, tables: &[TableName]) -> Result<BTreeMap<TableName, Verdict>> {
    let verdicts = tailrace_verify::verify(subject, &|table| tables.contains(table), &subject.onlooker.pipeline.stop)?;
    for (table, verdict) in &verdicts {
        match verdict {
            Verdict::Equal(rows) => say(format_args!("{table}: equal, {rows} rows")),
            Verdict::Differs(lines) => say(format_args!("{table} differs\n  {}", lines.join("\n  "))),
            Verdict::HeldBack(cause) => say(format_args!("{table} is held back\n  {cause}")),
        }
    }
    Ok(verdicts)
}

struct Wired<'a> {
    onlooker: Onlooker<'a>,
    config: &'a Config,
    transforms: Vec<Vec<Transform>>,
    /// How the last run ended, if this command had to run the pipeline itself.
    own_run: RefCell<Option<Result<()>>>,
}

impl Wired<'_> {
    /// An error does not count yet: the run may have delivered all but a table that is held back.
    fn run_unless_running(&self) -> Result<()> {
        // The server takes a moment to notice that our own last run has ended.
        let is_ours = self.own_run.borrow().is_some() && !Presence::is_held(self.onlooker.pipeline)?;
        let run =
            (is_ours || !self.onlooker.is_running()?).then(|| super::run::run(self.onlooker.pipeline, None, true));
        *self.own_run.borrow_mut() = run;
        Ok(())
    }

    fn copy_again(&self, tables: &[TableName]) -> Result<()> {
        let (pipeline, old) = (self.onlooker.pipeline, copies(self.onlooker.pipeline)?);
        let patterns = tables.iter().map(TableName::to_string).collect();
        self.onlooker.ask(&Request::refresh(patterns, "it differed from the source"))?;
        self.run_unless_running()?;
        while !are_replaced(pipeline, tables, &old)? {
            self.check_progress()?;
            pipeline.stop.sleep(Duration::from_millis(500))?;
        }
        Ok(())
    }
}

impl Subject for Wired<'_> {
    fn audit(&self, is_wanted: &dyn Fn(&TableName) -> bool) -> Result<Box<dyn Audit>> {
        let Onlooker { pipeline, cluster, .. } = &self.onlooker;
        let state = pipeline.state(StageName::Capture, cluster.as_deref())?;
        Ok(Box::new(PostgresAudit::begin(self.config, &state, is_wanted, &pipeline.stop)?))
    }

    fn prompt(&self, position: u64) -> Result<()> {
        self.run_unless_running()?;
        if self.own_run.borrow().is_some() { Ok(()) } else { self.onlooker.ask(&Request::Barrier(position)) }
    }

    fn check_progress(&self) -> Result<()> {
        match &*self.own_run.borrow() {
            None => self.onlooker.check_running(),
            Some(Ok(())) => Err(transient!("the source changed as the pipeline caught up")),
            Some(Err(error)) => Err(error.clone()),
        }
    }

    fn target(&self) -> Result<Option<Inspector>> {
        self.onlooker.pipeline.inspector()
    }

    fn transforms(&self) -> &[Vec<Transform>] {
        &self.transforms
    }

    fn earlier_states(&self) -> Result<Vec<State>> {
        let Onlooker { pipeline, cluster, .. } = &self.onlooker;
        let earlier = pipeline.stages().into_iter().filter(|&stage| pipeline.log_written_by(stage).is_some());
        earlier.map(|stage| pipeline.state(stage, cluster.as_deref())).collect()
    }

    fn selected(&self) -> &Patterns {
        &self.config.tables
    }
}
