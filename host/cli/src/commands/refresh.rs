use std::time::{Duration, Instant};

use tailrace_core::{Origin, Patterns, Request, Result, TableName, fatal, nearest};
use tailrace_duckdb::Access;
use tailrace_postgres::Admin;

use super::say;
use crate::pipeline::Pipeline;
use crate::presence::Presence;

/// Each look takes the target from the pipeline for a moment.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// Longer than a stage's pause between retries.
const LONGEST_ABSENCE: Duration = Duration::from_secs(20);

pub fn refresh(pipeline: &Pipeline, tables: Vec<String>) -> Result<()> {
    let tables = if tables.is_empty() { vec!["*".into()] } else { tables };
    let config = pipeline.source()?;
    let mut source = Admin::connect(&config, &pipeline.stop)?;
    let wanted = select(&mut source, &tables.clone().into())?;
    let old = copies(pipeline)?;
    pipeline.requests(pipeline.cluster()?)?.ask(&Request::refresh(tables, "a refresh was asked for"))?;

    // Running a stage that is running already would fence it off.
    match (source.is_capturing()?, Presence::is_held(pipeline)?) {
        (false, false) => super::run::run(pipeline, None, true)?,
        (true, false) if !pipeline.target_path()?.exists() => {
            say("asked for the copy; the target is not on this machine, so this does not wait for it");
            return Ok(());
        }
        _ => wait(pipeline, &mut source, &wanted, &old)?,
    }
    wanted.iter().for_each(|table| say(format_args!("refreshed {table}")));
    Ok(())
}

fn select(source: &mut Admin, patterns: &Patterns) -> Result<Vec<TableName>> {
    let report = source.check()?;
    let names: Vec<_> = report.tables.iter().map(|table| table.name.to_string()).collect();
    if let Some(pattern) = patterns.unmatched(&names).next() {
        return Err(fatal!("no captured table matches {pattern}{}", nearest(pattern, &names)));
    }
    if let Some((_, obstacle)) = report.obstacles.iter().find(|(table, _)| patterns.matches(table)) {
        return Err(fatal!("{obstacle}"));
    }
    Ok(report.tables.iter().map(|table| table.name.clone()).filter(|table| patterns.matches(table)).collect())
}

fn copies(pipeline: &Pipeline) -> Result<Vec<Origin>> {
    if pipeline.target_path()?.exists() {
        pipeline.sink(Access::Read, &pipeline.stop)?.copies()
    } else {
        Ok(Vec::new())
    }
}

fn wait(pipeline: &Pipeline, source: &mut Admin, wanted: &[TableName], old: &[Origin]) -> Result<()> {
    log::info!("asked the running pipeline for the copy; it goes on if this is interrupted");
    let mut last_seen = Instant::now();
    loop {
        let now = copies(pipeline)?;
        if wanted.iter().all(|table| now.iter().any(|copy| copy.table == *table && !old.contains(copy))) {
            return Ok(());
        }
        let absent = [("capture", source.is_capturing()?), ("the sink", Presence::is_held(pipeline)?)];
        match absent.into_iter().find(|(_, is_running)| !is_running) {
            Some((stage, _)) if last_seen.elapsed() > LONGEST_ABSENCE => {
                return Err(fatal!("{stage} is not running; the request is stored, and will be met once it is"));
            }
            Some(_) => {}
            None => last_seen = Instant::now(),
        }
        pipeline.stop.sleep(LOOK_INTERVAL)?;
    }
}
