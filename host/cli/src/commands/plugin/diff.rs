//! Runs two versions of a pipeline's transforms over the same rows of its source. It writes nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tailrace_core::{Changes, Error, Next, Patterns, Result, Signal, State, fatal, nearest};
use tailrace_engine::{Course, Rehearsal, Transform};

use super::check_tables;
use super::comparison::Comparison;
use crate::commands::say;
use crate::pipeline::Pipeline;
use crate::spec::StageName;

#[derive(clap::Args)]
pub struct Arguments {
    /// The pipeline, as it runs now
    file: PathBuf,
    /// The new .wasm file; or a copy of the pipeline file with other transforms
    new: PathBuf,
    /// The plugin that it replaces, as the pipeline names it [default: the only .wasm file, or the one of that name]
    #[arg(long)]
    replaces: Option<String>,
    /// As schema.table, with * and ?; may be repeated [default: all that have a transform]
    #[arg(long)]
    table: Vec<String>,
    /// How many rows to read of each table; 0 for all
    #[arg(long, default_value_t = 100_000)]
    rows: usize,
}

/// Returns whether the two give the same.
pub fn diff(arguments: &Arguments, stop: &Signal) -> Result<bool> {
    let (current, new) = (Pipeline::load(&arguments.file, stop)?, successor(arguments, stop)?);
    // The stages know which columns have been renamed, and what has been discovered.
    let cluster = current.cluster()?;
    let state = |stage| current.state(stage, cluster.as_deref());
    let (current_parts, new_parts) = (stages(&current, &state)?, stages(&new, &state)?);
    let (current_stages, new_stages) = (rehearse(&current, &current_parts)?, rehearse(&new, &new_parts)?);

    let (captured, patterns) = (state(StageName::Capture)?, Patterns::from(arguments.table.clone()));
    let begin = || current.audit(&captured, &|table| patterns.is_empty() || patterns.matches(table));
    let mut audit = begin()?;
    let names: Vec<_> = audit.tables().iter().map(|table| table.name.to_string()).collect();
    if let Some(pattern) = patterns.unmatched(&names).next() {
        return Err(fatal!("no captured table matches {pattern}"));
    }
    let (mut verdicts, mut met) = (Vec::new(), BTreeSet::new());
    for table in audit.tables() {
        let in_new = |error: Error| error.within("the new version");
        let (mut before, mut after) =
            (Course::begin(&current_stages, &table)?, Course::begin(&new_stages, &table).map_err(in_new)?);
        if !before.has_transform() && !after.has_transform() {
            continue;
        }
        let (mut comparison, mut rows) = (Comparison::default(), 0);
        let limit = if arguments.rows == 0 { usize::MAX } else { arguments.rows };
        let read = audit.read(&table.name, &mut |batch| {
            if rows == limit {
                return Err(Error::interrupted());
            }
            let batch = numbered(batch, limit - rows)?;
            rows += batch.len();
            comparison.add(&before.transform(batch.clone())?, &after.transform(batch).map_err(in_new)?);
            Ok(())
        });
        match read {
            // A read that was cut short leaves its connection of no use.
            Err(error) if error.next == Next::Leave => audit = begin()?,
            Ok(false) => return Err(fatal!("{} was altered while it was read; try again", table.name)),
            read => _ = read?,
        }
        met.extend(after.names().cloned());
        let report = comparison.report(&before.outputs, &after.outputs);
        let share = if rows == limit { "its first" } else { "all" };
        say(format_args!(
            "{}: {} in {share} {rows} rows",
            table.name,
            if report.is_empty() { "no change" } else { "changes" }
        ));
        report.iter().for_each(|line| say(format_args!("  {line}")));
        verdicts.push(report.is_empty());
    }
    // The current version's `tables` are for `check` to judge. A new one may be for a table that was not read.
    let is_new = |new: &&Transform| transforms(&current_parts).all(|current| current.tables != new.tables);
    if transforms(&new_parts).any(|transform| is_new(&transform)) {
        drop(audit);
        for table in current.audit(&captured, &|_| true)?.tables() {
            met.extend(Course::begin(&new_stages, &table).iter().flat_map(Course::names).cloned());
        }
        met.extend(new_stages.iter().flat_map(Rehearsal::names).map(|(_, name)| name.clone()));
        check_tables(transforms(&new_parts).filter(is_new), &Vec::from_iter(met.iter().map(ToString::to_string)))?;
    }
    match verdicts.is_empty() {
        true => Err(fatal!("no transform applies to the tables; check each one's `tables`")),
        false => Ok(!verdicts.contains(&false)),
    }
}

/// The pipeline with the new version.
fn successor(Arguments { file, new, replaces, .. }: &Arguments, stop: &Signal) -> Result<Pipeline> {
    if new.extension().is_some_and(|extension| extension == "toml") {
        return Pipeline::load(new, stop);
    }
    let mut pipeline = Pipeline::load(file, stop)?;
    let plugins: BTreeSet<_> = pipeline.spec.transforms.iter().map(|transform| transform.plugin.clone()).collect();
    let plugins = Vec::from_iter(plugins);
    let only = |is_meant: &dyn Fn(&str) -> bool| {
        let mut meant = plugins.iter().filter(|plugin| is_meant(plugin));
        meant.next().filter(|_| meant.next().is_none())
    };
    let old = match replaces {
        Some(old) => only(&|plugin| plugin == old)
            .ok_or_else(|| fatal!("{} has no plugin {old}{}", file.display(), nearest(old, &plugins)))?,
        None => only(&|plugin| plugin.ends_with(".wasm"))
            .or_else(|| only(&|plugin| Path::new(plugin).file_name() == new.file_name()))
            .ok_or_else(|| fatal!("say with --replaces which plugin it is for: {}", plugins.join(", ")))?,
    };
    let new = std::path::absolute(new).map_err(|error| fatal!("{}: {error}", new.display()))?;
    for transform in pipeline.spec.transforms.iter_mut().filter(|transform| transform.plugin == *old) {
        transform.plugin = new.to_string_lossy().into();
    }
    Ok(pipeline)
}

type Stages = Vec<(Vec<Transform>, State)>;

fn stages(pipeline: &Pipeline, state: &dyn Fn(StageName) -> Result<State>) -> Result<Stages> {
    pipeline.stages().into_iter().map(|stage| Ok((pipeline.transforms(stage)?, state(stage)?))).collect()
}

fn transforms(stages: &Stages) -> impl Iterator<Item = &Transform> {
    stages.iter().flat_map(|(transforms, _)| transforms)
}

fn rehearse<'a>(pipeline: &'a Pipeline, stages: &'a Stages) -> Result<Vec<Rehearsal<'a>>> {
    stages.iter().map(|(transforms, state)| Rehearsal::new(transforms, pipeline.selected(), state)).collect()
}

/// An output row keeps its input's stamp, so the two versions' rows can be paired whatever becomes of the key.
fn numbered(batch: Changes, most: usize) -> Result<Changes> {
    let mut batch = if batch.len() > most { batch.take((0..most as u32).collect())? } else { batch };
    batch.stamps.iter_mut().zip(0..).for_each(|(stamp, row)| stamp.sequence = row);
    Ok(batch)
}
