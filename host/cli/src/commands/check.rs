use std::process::ExitCode;

use tailrace_core::Result;
use tailrace_kafka::Depth;

use super::say;
use crate::pipeline::Pipeline;
use crate::preflight::Preflight;

pub fn check(pipeline: &Pipeline, fix: bool) -> Result<ExitCode> {
    if fix {
        mend(pipeline, Preflight::of(pipeline, &pipeline.stages(), Depth::BeforeRun)?)?;
    }
    let preflight = Preflight::of(pipeline, &pipeline.stages(), Depth::Thorough)?;
    preflight.findings.iter().for_each(say);
    if preflight.problems() > 0 {
        return Ok(ExitCode::FAILURE);
    }
    say(format_args!("{} is ready to run", pipeline.spec.name.0));
    Ok(ExitCode::SUCCESS)
}

/// What cannot be mended is reported by the check that follows.
fn mend(pipeline: &Pipeline, preflight: Preflight) -> Result<()> {
    if !preflight.fixes.is_empty() {
        let mut source = pipeline.admin()?;
        for sql in &preflight.fixes {
            match source.fix(sql) {
                Ok(()) => say(format_args!("ran: {sql}")),
                Err(error) => say(format_args!("could not run: {sql} {error}")),
            }
        }
    }
    if let Some(Err(error)) =
        preflight.cluster.map(|cluster| tailrace_kafka::Admin(cluster).create_topics(&preflight.roles))
    {
        say(format_args!("could not create all topics: {error}"));
    }
    Ok(())
}
