use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use tailrace_core::{Audit, Origin, Patterns, Request, Result, State, TableName, fatal};
use tailrace_engine::Transform;
use tailrace_sql::Inspector;
use tailrace_verify::{Subject, Verdict};

use super::say;
use crate::onlooker::Onlooker;
use crate::pipeline::Pipeline;
use crate::spec::StageName;

pub fn verify(pipeline: &Pipeline, capture: Option<&Pipeline>, tables: Vec<String>, repair: bool) -> Result<ExitCode> {
    pipeline.target_spec()?;
    let upstream = Upstream::of(pipeline, capture)?;
    let onlooker = Onlooker::new(pipeline)?;
    if onlooker.is_target_elsewhere()? {
        return Err(fatal!("the target is not on this machine; run this where the sink runs"));
    }
    if onlooker.copies()?.is_empty() && !onlooker.is_running()? {
        return Err(fatal!("the target has none of the pipeline's tables; run the pipeline first"));
    }
    let (wanted, _) = onlooker.select(&tables)?;
    let earlier = upstream.stages.iter().map(|&stage| upstream.pipeline.transforms(stage));
    let last = pipeline.stages().pop().map(|stage| pipeline.transforms(stage));
    let transforms = earlier.chain(last).collect::<Result<_>>()?;
    let subject = Wired { onlooker, upstream, transforms };
    let mut verdicts = report(&subject, &Vec::from_iter(&wanted))?;

    let differs = |origin: &&Origin| matches!(verdicts.get(&origin.table), Some(Verdict::Differs(_)));
    let differing: Vec<_> = wanted.iter().filter(differs).collect();
    if repair && !differing.is_empty() {
        let patterns = differing.iter().map(|origin| origin.table.to_string()).collect();
        subject.onlooker.copy_again(&Request::refresh(patterns, "it differed from the source"), &differing)?;
        differing.iter().for_each(|origin| say(format_args!("copied {} again", origin.table)));
        verdicts.extend(report(&subject, &differing)?);
    }
    let is_equal = verdicts.values().all(|verdict| matches!(verdict, Verdict::Equal(_)));
    Ok(if is_equal { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn report(subject: &Wired, origins: &[&Origin]) -> Result<BTreeMap<TableName, Verdict>> {
    let tables: BTreeSet<_> = origins.iter().map(|origin| &origin.table).collect();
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

/// The pipeline that reads the source database, and those of its stages that come before the target's.
struct Upstream<'a> {
    pipeline: &'a Pipeline,
    stages: Vec<StageName>,
}

impl<'a> Upstream<'a> {
    fn of(pipeline: &'a Pipeline, capture: Option<&'a Pipeline>) -> Result<Self> {
        let (pipeline, last) = match (pipeline.topics(), capture) {
            (None, None) => (pipeline, StageName::Stream),
            (None, Some(_)) => return Err(fatal!("--capture is for a source of type \"kafka\"; leave it out")),
            (Some(source), capture) => {
                let (owner, last) = (&source.pipeline.as_ref().0, source.stage.into());
                let is_owner = |it: &&Pipeline| it.spec.name.0 == *owner && it.log_written_by(last).is_some();
                let needed =
                    || fatal!("verify needs the database and the transforms of {owner}; give its file with --capture");
                (capture.filter(is_owner).ok_or_else(needed)?, last)
            }
        };
        let mut stages = pipeline.stages();
        stages.retain(|&stage| stage <= last && pipeline.log_written_by(stage).is_some());
        Ok(Self { pipeline, stages })
    }
}

struct Wired<'a> {
    onlooker: Onlooker<'a>,
    upstream: Upstream<'a>,
    transforms: Vec<Vec<Transform>>,
}

impl Wired<'_> {
    fn state(&self, stage: StageName) -> Result<State> {
        self.upstream.pipeline.state(stage, self.onlooker.cluster.as_deref())
    }
}

impl Subject for Wired<'_> {
    fn audit(&self, is_wanted: &dyn Fn(&TableName) -> bool) -> Result<Box<dyn Audit>> {
        self.upstream.pipeline.audit(&self.state(StageName::Capture)?, is_wanted)
    }

    fn prompt(&self, position: u64) -> Result<()> {
        if self.onlooker.run_unless_running()? { Ok(()) } else { self.onlooker.ask(&Request::Barrier(position)) }
    }

    fn check_progress(&self) -> Result<()> {
        self.onlooker.check_progress()
    }

    fn target(&self) -> Result<Option<Inspector>> {
        self.onlooker.pipeline.inspector()
    }

    fn transforms(&self) -> &[Vec<Transform>] {
        &self.transforms
    }

    fn earlier_states(&self) -> Result<Vec<State>> {
        self.upstream.stages.iter().map(|&stage| self.state(stage)).collect()
    }

    fn selected(&self) -> &Patterns {
        self.onlooker.pipeline.selected()
    }
}
