//! A test is a pipeline file with a file source. Its transforms run as they would in a stage, with no target.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tailrace_core::{Changes, Result, Signal, State, TableName, fatal};
use tailrace_engine::{Course, Rehearsal, Transform};

use super::{check_tables, expectation};
use crate::commands::say;
use crate::pipeline::Pipeline;

/// A sample is repeated up to a batch of this size for timing, unless the plugin is too slow for that.
const TIMED_ROWS: usize = 4096;
const TIMING: Duration = Duration::from_millis(100);

/// Returns whether all have passed.
pub fn test(paths: &[PathBuf], update: bool, stop: &Signal) -> Result<bool> {
    let mut have_passed = true;
    for path in paths.iter().map(|path| tests_in(path)).collect::<Result<Vec<_>>>()?.concat() {
        let (pipeline, expected) = (Pipeline::load_test(&path, stop)?, path.with_extension("expected.jsonl"));
        let transforms = pipeline.stages().into_iter().map(|stage| pipeline.transforms(stage));
        let Trial { lines, rows, nanoseconds } = match run(&pipeline, &transforms.collect::<Result<Vec<_>>>()?) {
            Ok(trial) => trial,
            Err(error) => {
                say(format_args!("{}: failed\n  {error}", path.display()));
                have_passed = false;
                continue;
            }
        };
        let complaints = match update {
            true => expectation::write(&expected, &lines).map(|()| Vec::new())?,
            false => expectation::compare(&expected, &lines)?,
        };
        let verdict = if update {
            "updated"
        } else if complaints.is_empty() {
            "ok"
        } else {
            "failed"
        };
        say(format_args!(
            "{}: {verdict}; {rows} rows in, {} out, {nanoseconds:.0} ns per row",
            path.display(),
            lines.len()
        ));
        complaints.iter().for_each(|complaint| say(format_args!("  {complaint}")));
        have_passed &= complaints.is_empty();
    }
    Ok(have_passed)
}

fn tests_in(path: &Path) -> Result<Vec<PathBuf>> {
    let is_test = |path: &Path| path.extension().is_some_and(|extension| extension == "toml");
    // A project's own folder has a manifest, which is no test.
    let folder = Some(path.join("tests")).filter(|tests| tests.is_dir()).unwrap_or(path.into());
    let mut tests: Vec<_> = match folder.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path.into()],
    };
    tests.retain(|test| is_test(test));
    tests.sort();
    match tests.is_empty() {
        true => Err(fatal!(
            "there is no test at {}; a test is a .toml file that names sample rows and a plugin, as \
             `tailrace plugin new` writes one",
            path.display()
        )),
        false => Ok(tests),
    }
}

struct Trial {
    lines: Vec<String>,
    rows: usize,
    nanoseconds: f64,
}

fn run(pipeline: &Pipeline, transforms: &[Vec<Transform>]) -> Result<Trial> {
    let files = pipeline.files()?;
    files.warnings().iter().for_each(|warning| log::warn!("{warning}"));
    let stages = transforms.iter().map(|transforms| Rehearsal::new(transforms, pipeline.selected(), &State::default()));
    let stages = stages.collect::<Result<Vec<_>>>()?;
    let courses = files.tables().into_iter().map(|table| Ok((table.name.clone(), Course::begin(&stages, &table)?)));
    let mut courses: BTreeMap<_, _> = courses.collect::<Result<_>>()?;

    let (mut lines, mut samples, mut rows) = (BTreeMap::<TableName, Vec<_>>::new(), BTreeMap::new(), 0);
    files.changes(&mut |changes| {
        let Some(course) = courses.get_mut(&changes.table.name) else { return Ok(()) };
        rows += changes.count();
        samples.entry(changes.table.name.clone()).or_insert_with(|| changes.clone());
        for batch in course.transform(changes)? {
            lines.entry(batch.table.name.clone()).or_default().extend(tailrace_file::render_changes(&batch));
        }
        Ok(())
    })?;
    let names: Vec<_> = courses.values().flat_map(Course::names).map(ToString::to_string).collect();
    check_tables(transforms.iter().flatten(), &names)?;
    let (mut time, mut timed_rows) = (Duration::ZERO, 0);
    for (name, course) in courses.iter_mut().filter(|(_, course)| course.has_transform()) {
        if let Some(spoiled) = &course.spoiled {
            log::warn!("a pipeline would copy {name} again: {}", spoiled.cause);
        }
        if let Some((best, rows)) = samples.get(name).map(|sample| quietly(|| best_time(course, sample))).transpose()? {
            (time, timed_rows) = (time + best, timed_rows + rows);
        }
    }
    let nanoseconds = time.as_nanos() as f64 / timed_rows.max(1) as f64;
    Ok(Trial { lines: lines.into_values().flatten().collect(), rows, nanoseconds })
}

/// The shortest time that a batch has taken, and its rows.
fn best_time(course: &mut Course, sample: &Changes) -> Result<(Duration, usize)> {
    let (began, mut batch, mut best) = (Instant::now(), sample.clone(), Duration::MAX);
    loop {
        let (input, started) = (batch.clone(), Instant::now());
        course.transform(input)?;
        best = best.min(started.elapsed());
        if began.elapsed() >= TIMING {
            return Ok((best, batch.count()));
        }
        if batch.len() < TIMED_ROWS {
            (batch, best) =
                (batch.take((0..batch.len() as u32).cycle().take(batch.len() * 2).collect())?, Duration::MAX);
        }
    }
}

/// The plugin has logged these rows once already.
fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let level = log::max_level();
    log::set_max_level(log::LevelFilter::Off);
    let result = work();
    log::set_max_level(level);
    result
}
