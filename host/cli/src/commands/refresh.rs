use std::time::Duration;

use tailrace_core::{Origin, Patterns, Request, Result, fatal, nearest};
use tailrace_duckdb::Access;

use super::say;
use crate::pipeline::Pipeline;

/// Each look takes the target from the pipeline for a moment.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub fn refresh(pipeline: &Pipeline, tables: Vec<String>) -> Result<()> {
    let tables = if tables.is_empty() { vec!["*".into()] } else { tables };
    let (config, patterns) = (pipeline.source()?, Patterns::from(tables.clone()));
    let mut source = tailrace_postgres::Admin::connect(&config, &pipeline.stop)?;
    let captured: Vec<_> = source.check()?.tables.iter().map(|table| table.name.clone()).collect();
    let names: Vec<_> = captured.iter().map(ToString::to_string).collect();
    if let Some(pattern) = patterns.unmatched(&names).next() {
        return Err(fatal!("no captured table matches {pattern}{}", nearest(pattern, &names)));
    }
    let copies = || -> Result<Vec<Origin>> { pipeline.sink(Access::Read, &pipeline.stop)?.copies() };
    let has_target = pipeline.target_path()?.exists();
    let mut old = if has_target { copies()? } else { Vec::new() };
    old.retain(|copy| patterns.matches(&copy.table) && captured.contains(&copy.table));

    pipeline.requests(pipeline.cluster()?)?.ask(&Request::refresh(tables, "a refresh was asked for"))?;
    if !has_target && pipeline.spec.kafka.is_some() {
        say("asked for the copy; the target is not on this machine, so this does not wait for it");
        return Ok(());
    }
    if source.is_capturing()? {
        log::info!("asked the running pipeline for the copy; it goes on if this is interrupted");
        while copies()?.iter().any(|copy| old.contains(copy)) {
            pipeline.stop.sleep(LOOK_INTERVAL)?;
        }
    } else {
        super::run::run(pipeline, None, true)?;
    }
    captured.iter().filter(|table| patterns.matches(table)).for_each(|table| say(format_args!("refreshed {table}")));
    Ok(())
}
