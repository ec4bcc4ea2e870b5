//! What the size and the kind of a cycle cost, on each target. Each case is run once.

use tailrace_tests::{Database, Outcome, Pipeline, Route, Target};

use crate::catch_up;
use crate::report::{self, Runs};

const TARGETS: [(Target, &str); 2] = [(Target::Duckdb, "DuckDB"), (Target::Postgres, "Postgres")];
/// Whatever `--once` finds is then a single cycle.
const ONE_CYCLE: &str = "target = { interval = '1h', cycle_bytes = 100_000_000_000, memory_bytes = 100_000_000_000 }";

fn loaded(source: &Database, target: Target, name: &str, settings: &str) -> Pipeline {
    let pipeline =
        Pipeline::new(source, Route::Direct).on(target, source).with(&format!("name = '{name}'")).with(settings);
    pipeline.run_once().succeeds();
    pipeline.postgres.iter().for_each(|target| target.sql("VACUUM (ANALYZE)"));
    pipeline
}

/// A figure of the last cycle with so many changes.
fn of_cycle(pipeline: &Pipeline, figure: &str, changes: u64) -> f64 {
    let query =
        format!("SELECT {figure} FROM _tailrace.cycles WHERE changes = {changes} ORDER BY ended_at DESC LIMIT 1");
    let rows = pipeline.query(&query).unwrap().lines;
    rows.first().unwrap_or_else(|| panic!("no cycle had {changes} changes")).parse().unwrap()
}

fn once(name: String, outcome: Outcome) -> Runs {
    let mut runs = Runs::new(name);
    runs.add(outcome);
    runs
}

/// `source` has `rows` rows of `table.sql`, and no backlog has been written.
pub fn cycles(source: &Database, rows: u64, changes: u64) {
    eprintln!("Loading the targets");
    let growing = TARGETS.map(|(target, name)| loaded(source, target, &name.to_lowercase(), ONE_CYCLE));
    let sizes: Vec<_> = [1000, 100, 10, 1].map(|share| (changes / share).next_multiple_of(100)).into();
    let (mut written, mut rates) = (0, Vec::new());
    let mut write = |changes: u64| {
        source.sql(&format!("CALL write_backlog({written}, {}, {rows})", changes / 100));
        written += changes / 100;
        source.admin("CHECKPOINT");
    };
    let rate = |pipeline, size| {
        size as f64 * 1000.0 / of_cycle(pipeline, "coalesce_ms + stage_ms + apply_ms + commit_ms", size)
    };
    for &size in &sizes[..sizes.len() - 1] {
        write(size);
        rates.push(growing.each_ref().map(|pipeline| (catch_up(pipeline, source), rate(pipeline, size)).1));
    }

    let memory_bytes = (of_cycle(&growing[0], "bytes", sizes[2]) * changes as f64 / sizes[2] as f64 / 10.0) as u64;
    let spill = |(target, name): (Target, &str)| {
        loaded(source, target, &format!("{}_spill", name.to_lowercase()), ONE_CYCLE)
            .with(&format!("target.memory_bytes = {memory_bytes}"))
    };
    let spilling = TARGETS.map(spill);
    let modes = ["burst", "continuous"]
        .map(|mode| (mode, loaded(source, Target::Postgres, mode, &format!("target.mode = '{mode}'"))));
    write(changes);
    let mut spills = Vec::new();
    for ((_, name), (whole, spilling)) in TARGETS.iter().zip(growing.iter().zip(&spilling)) {
        let in_memory = once(format!("{name}, in memory"), catch_up(whole, source));
        spills.push([in_memory, once(format!("{name}, spilling"), catch_up(spilling, source))]);
        assert!(of_cycle(spilling, "spilt_bytes", changes) > 0.0);
    }
    rates.push(growing.each_ref().map(|pipeline| rate(pipeline, changes)));
    let [burst, continuous] =
        modes.map(|(mode, pipeline)| once(format!("Postgres, {mode}"), catch_up(&pipeline, source)));

    report::modes(changes, &burst, &continuous);
    report::cycle_sizes(TARGETS.map(|(_, name)| name), sizes.into_iter().zip(rates));
    report::spills(changes, memory_bytes, &spills);
}

/// A first load, and then a backlog that touches every table.
pub fn tables(source: &Database, tables: u64) {
    let each =
        |sql: &str| source.sql(&format!("SELECT format($${sql}$$, n) FROM generate_series(1, {tables}) n \\gexec"));
    each(
        "CREATE TABLE t%1$s (id int PRIMARY KEY, n int, note text); INSERT INTO t%1$s SELECT i, %1$s, md5(i::text) FROM generate_series(1, 100) i",
    );
    let pipelines = TARGETS.map(|(target, name)| {
        Pipeline::new(source, Route::Direct)
            .on(target, source)
            .with(&format!("name = '{}_tables'", name.to_lowercase()))
    });
    let run = |work: &str| {
        let runs = TARGETS
            .iter()
            .zip(&pipelines)
            .map(|((_, name), pipeline)| once(format!("{name}, {work}"), pipeline.run_once().succeeds()));
        runs.collect::<Vec<_>>()
    };
    let loads = run("first load");
    each(
        "UPDATE t%1$s SET n = n + 1 WHERE id <= 70; DELETE FROM t%1$s WHERE id > 90; INSERT INTO t%1$s SELECT generate_series(101, 120)",
    );
    let drains = run("backlog");
    pipelines.iter().for_each(|pipeline| _ = pipeline.command("verify", &[]).succeeds());
    report::rates(format!("{tables} tables of 100 rows"), tables * 100, loads.iter().chain(&drains));
}
