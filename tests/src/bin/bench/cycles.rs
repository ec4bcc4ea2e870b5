//! What the size and the kind of a cycle cost, on each target, with no Kafka. Each case is run once.

use tailrace_tests::{Pipeline, Target};

use crate::figures::{Figure, Run, whole};
use crate::ours::{self, INTO_DUCKDB};
use crate::parts::Part;
use crate::results::Section;
use crate::rig::Rig;
use crate::shape::Shape;
use crate::site::{Site, tidy};

const TARGETS: [(Target, &str); 2] = [(Target::Duckdb, "DuckDB"), (Target::Postgres, "Postgres")];
/// Whatever `--once` finds is then a single cycle.
const ONE_CYCLE: &str = "target = { interval = '1h', cycle_bytes = 100_000_000_000, memory_bytes = 100_000_000_000 }";

pub fn measure(rig: &Rig, shape: &Shape) {
    let (site, changes) = (&Site::new(rig, shape.clone()), shape.changes);
    let work = format!("{} changes unless named; a spilling cycle has memory for a tenth", whole(changes));
    let mut section = Section::new(Part::Cycles, shape, &work);

    let growing = TARGETS.map(|(target, name)| (name, loaded(site, target, name, ONE_CYCLE)));
    let mut size = 0;
    for share in [1000, 100, 10] {
        size = site.write(changes / share);
        for (name, pipeline) in &growing {
            section.add(&format!("{name}, a cycle of {}", whole(size)), one_cycle(site, pipeline, size));
        }
    }

    let memory_bytes = (of_cycle(&growing[0].1, "bytes", size) * changes as f64 / size as f64 / 10.0).round();
    let spilling = TARGETS.map(|(target, name)| {
        loaded(site, target, &format!("{name}_spill"), ONE_CYCLE).with(&format!("target.memory_bytes = {memory_bytes}"))
    });
    let in_mode = |mode| (mode, loaded(site, Target::Postgres, mode, &format!("target.mode = '{mode}'")));
    let modes = ["burst", "continuous"].map(in_mode);
    site.write(changes);
    for ((name, whole), spilling) in growing.iter().zip(&spilling) {
        section.add(&format!("{name}, in memory"), one_cycle(site, whole, changes));
        let mut run = one_cycle(site, spilling, changes);
        assert!(of_cycle(spilling, "spilt_bytes", changes) > 0.0, "the cycle did not spill");
        run.insert(Figure::ExtraMb, run[&Figure::PeakMb] - memory_bytes / 1e6);
        section.add(&format!("{name}, spilling"), run);
    }
    for (mode, pipeline) in modes {
        section.add(&format!("Postgres, {mode} in usual cycles"), drain(site, &pipeline, changes));
    }
    rig.results.report(section);
}

fn loaded(site: &Site, target: Target, purpose: &str, settings: &str) -> Pipeline {
    let pipeline = ours::pipeline(site, &purpose.to_lowercase(), &[]);
    let pipeline = match target {
        Target::Duckdb => pipeline.with(INTO_DUCKDB),
        Target::Postgres => pipeline.into_postgres(site.new_target().into()),
    };
    pipeline.configure(settings);
    pipeline.run_once().succeeds();
    pipeline.postgres.iter().for_each(|target| target.admin("VACUUM (FREEZE, ANALYZE)"));
    pipeline
}

fn drain(site: &Site, pipeline: &Pipeline, changes: u64) -> Run {
    site.source.admin("CHECKPOINT");
    pipeline.postgres.as_deref().map(tidy);
    ours::run_once(site, pipeline, "cycles", changes).0
}

fn one_cycle(site: &Site, pipeline: &Pipeline, changes: u64) -> Run {
    let mut run = drain(site, pipeline, changes);
    let milliseconds = of_cycle(pipeline, "coalesce_ms + stage_ms + apply_ms + commit_ms", changes);
    run.insert(Figure::SinkRate, changes as f64 * 1000.0 / milliseconds);
    run
}

/// A figure of the last cycle with so many changes.
fn of_cycle(pipeline: &Pipeline, figure: &str, changes: u64) -> f64 {
    let query =
        format!("SELECT {figure} FROM _tailrace.cycles WHERE changes = {changes} ORDER BY ended_at DESC LIMIT 1");
    let rows = pipeline.query(&query).unwrap().lines;
    rows.first().unwrap_or_else(|| panic!("no cycle had {changes} changes")).parse().unwrap()
}
