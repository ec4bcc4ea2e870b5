use std::io::IsTerminal;

use tailrace_core::{Result, fatal};

use super::say;
use crate::pipeline::Pipeline;
use crate::presence::Presence;

pub fn drop(pipeline: &Pipeline, yes: bool) -> Result<()> {
    if pipeline.topics().is_some() && Presence::is_held(pipeline)? {
        return Err(fatal!("the pipeline is running; stop it first"));
    }
    let mut source = pipeline.admin()?;
    let listed = |cluster| {
        let kafka = tailrace_kafka::Admin(cluster);
        kafka.possessions().map(|topics| (kafka, topics))
    };
    // An outage of Kafka or the target is just when the slot fills the source's disk, so it must not keep the slot from going.
    let kafka = pipeline.cluster().and_then(|cluster| cluster.map(listed).transpose());
    let topics = kafka.iter().flatten().flat_map(|(_, topics)| topics);
    let target = pipeline.spec.target.as_ref().map_or(Ok(None), |_| pipeline.checkpoint_place());

    let mut possessions = source.possessions()?;
    possessions.extend(topics.map(|topic| format!("topic {topic}")));
    possessions.extend(target.iter().flatten().map(|place| format!("checkpoint in {place} (its tables stay)")));
    if possessions.is_empty() && kafka.is_ok() && target.is_ok() {
        say("nothing to remove");
        return Ok(());
    }
    possessions.iter().for_each(say);
    if !yes && !is_confirmed() {
        return Err(fatal!("nothing was removed; answer yes, or pass --yes"));
    }

    source.remove()?;
    let removed = kafka.and_then(|kafka| kafka.map(|(kafka, topics)| kafka.remove(&topics)).transpose());
    removed.map_err(|error| error.within("the source is clean; run this again for the topics and the checkpoint"))?;
    let target = target.map_err(|error| error.within("the source is clean; run this again for the checkpoint"))?;
    target.map(|_| pipeline.sink()?.forget()).transpose()?;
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
