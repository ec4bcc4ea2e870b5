use tailrace_core::{Request, Result, fatal};

use super::say;
use crate::onlooker::Onlooker;
use crate::pipeline::Pipeline;

pub fn refresh(pipeline: &Pipeline, tables: Vec<String>) -> Result<()> {
    let onlooker = Onlooker::new(pipeline)?;
    let (wanted, report) = onlooker.select(&tables)?;
    if let Some((_, obstacle)) =
        report.obstacles.iter().find(|(table, _)| wanted.iter().any(|origin| origin.table == *table))
    {
        return Err(fatal!("{obstacle}"));
    }
    let patterns = match pipeline.topics() {
        // Capture may have more tables than this pipeline reads.
        Some(_) => wanted.iter().map(|origin| origin.table.to_string()).collect(),
        None if tables.is_empty() => vec!["*".into()],
        None => tables,
    };
    let request = Request::refresh(patterns, "a refresh was asked for");
    if pipeline.spec.target.is_none() {
        if pipeline.spec.kafka.is_none() {
            return Err(fatal!("the pipeline runs on another machine, or from another file; run this there"));
        }
        onlooker.ask(&request)?;
        say("asked for the copy; the pipeline has no target, so this does not wait for it");
        return Ok(());
    }
    if onlooker.is_target_elsewhere()? {
        onlooker.ask(&request)?;
        say("asked for the copy; the target is not on this machine, so this does not wait for it");
        return Ok(());
    }
    onlooker.copy_again(&request, &Vec::from_iter(&wanted))?;
    wanted.iter().for_each(|origin| say(format_args!("refreshed {}", origin.table)));
    Ok(())
}
