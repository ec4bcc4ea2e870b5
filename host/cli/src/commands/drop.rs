use std::io::IsTerminal;

use tailrace_core::{Result, fatal};
use tailrace_duckdb::Access;

use super::say;
use crate::pipeline::Pipeline;

pub fn drop(pipeline: &Pipeline, yes: bool) -> Result<()> {
    let config = pipeline.source()?;
    let mut source = tailrace_postgres::Admin::connect(&config, &pipeline.stop)?;
    let kafka = pipeline.cluster()?.map(tailrace_kafka::Admin);
    let topics = kafka.as_ref().map(|kafka| kafka.possessions()).transpose()?.unwrap_or_default();
    let target = Some(pipeline.target_path()?).filter(|path| path.exists());

    let mut possessions = source.possessions()?;
    possessions.extend(topics.iter().map(|topic| format!("topic {topic}")));
    possessions.extend(target.iter().map(|path| format!("checkpoint in {} (its tables stay)", path.display())));
    if possessions.is_empty() {
        say("nothing to remove");
        return Ok(());
    }
    possessions.iter().for_each(say);
    if !yes && !is_confirmed() {
        return Err(fatal!("nothing was removed; answer yes, or pass --yes"));
    }
    // The slot first: it is what fills a disk if a later step fails.
    source.remove()?;
    kafka.map(|kafka| kafka.remove(&topics)).transpose()?;
    target.map(|_| pipeline.sink(Access::Write, &pipeline.stop)?.forget()).transpose()?;
    say("removed");
    Ok(())
}

fn is_confirmed() -> bool {
    let mut answer = String::new();
    if std::io::stdin().is_terminal() {
        eprint!("Remove these? [y/N] ");
        _ = std::io::stdin().read_line(&mut answer);
    }
    matches!(&*answer.trim().to_lowercase(), "y" | "yes")
}
