use std::time::Duration;

use tailrace_core::{Origin, Request, Result, TableName, fatal};
use tailrace_engine::Rehearsal;

use super::say;
use crate::onlooker::Onlooker;
use crate::pipeline::Pipeline;

/// Each look takes the target from the pipeline for a moment.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

pub fn refresh(pipeline: &Pipeline, tables: Vec<String>) -> Result<()> {
    let config = pipeline.source()?;
    let onlooker = Onlooker::new(pipeline, &config)?;
    let (wanted, report) = onlooker.select(&tables)?;
    if let Some((_, obstacle)) = report.obstacles.iter().find(|(table, _)| wanted.contains(table)) {
        return Err(fatal!("{obstacle}"));
    }
    let old = copies(pipeline)?;
    let patterns = if tables.is_empty() { vec!["*".into()] } else { tables };
    onlooker.ask(&Request::refresh(patterns, "a refresh was asked for"))?;
    if !onlooker.is_running()? {
        super::run::run(pipeline, None, true)?;
    } else if onlooker.is_target_elsewhere()? {
        say("asked for the copy; the target is not on this machine, so this does not wait for it");
        return Ok(());
    } else {
        let origins: Vec<_> =
            report.tables.iter().map(|table| &table.origin).filter(|origin| wanted.contains(&origin.table)).collect();
        log::info!("asked the running pipeline for the copy; it goes on if this is interrupted");
        while !are_replaced(pipeline, &wanted, &old)? {
            refuse_waiting(&onlooker, &origins)?;
            onlooker.check_running().map_err(|error| error.within("the request is stored, and will be met later"))?;
            pipeline.stop.sleep(LOOK_INTERVAL)?;
        }
    }
    wanted.iter().for_each(|table| say(format_args!("refreshed {table}")));
    Ok(())
}

pub fn copies(pipeline: &Pipeline) -> Result<Vec<Origin>> {
    Ok(pipeline.inspector()?.map(|target| target.copies()).unwrap_or_default())
}

pub fn are_replaced(pipeline: &Pipeline, tables: &[TableName], old: &[Origin]) -> Result<bool> {
    let now = copies(pipeline)?;
    Ok(tables.iter().all(|table| now.iter().any(|copy| copy.table == *table && !old.contains(copy))))
}

/// A table that waits for the user would never arrive.
fn refuse_waiting(onlooker: &Onlooker, origins: &[&Origin]) -> Result<()> {
    let pipeline = onlooker.pipeline;
    for stage in pipeline.stages().into_iter().filter(|&stage| !pipeline.transform_specs(stage).is_empty()) {
        let stage =
            Rehearsal::new(&[], &pipeline.spec.source.tables, &pipeline.state(stage, onlooker.cluster.as_deref())?)?;
        if let Some(lag) = origins.iter().filter_map(|origin| stage.lag(origin)).find(|lag| lag.needs_user) {
            return Err(fatal!("{}", lag.message));
        }
    }
    Ok(())
}
