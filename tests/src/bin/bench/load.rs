//! The parts that move whole tables, each run timed from its start to its exit.

use tailrace_tests::{Pipeline, Process, Scratch, dlt_python, repository};

use crate::figures::{Run, whole};
use crate::ours::{self, INTO_DUCKDB};
use crate::parts::{Part, TAILRACE};
use crate::results::Section;
use crate::rig::Rig;
use crate::shape::Shape;
use crate::site::Site;

type Load = fn(&Site) -> Run;

pub fn compare(rig: &Rig, shape: &Shape) {
    let site = &Site::new(rig, shape.with_rows(shape.load_rows()));
    let mut section = Section::new(Part::Load, shape, &format!("{} rows into DuckDB", whole(site.shape.rows)));
    let mut contenders: Vec<(_, Load)> = vec![(TAILRACE, tailrace)];
    if rig.settings.has_peers {
        contenders.extend([("dlt", dlt as Load), ("Binary COPY to /dev/null", copy)]);
    }
    site.source.admin("CHECKPOINT");
    for _ in 0..rig.settings.runs {
        contenders.iter().for_each(|(name, load)| section.add(name, load(site)));
        contenders.reverse();
    }
    rig.results.report(section);
}

fn tailrace(site: &Site) -> Run {
    let pipeline = direct(site);
    let run = ours::run_once(site, &pipeline, "load", site.shape.rows).0;
    remove(&pipeline);
    run
}

fn dlt(site: &Site) -> Run {
    let folder = Scratch::new("dlt");
    let python = |arguments: [&str; 2]| {
        let mut command = dlt_python();
        command.current_dir(folder.path()).arg(repository().join("tests/peers/load.py")).args(arguments);
        Process::run(&mut command).succeeds()
    };
    let stopwatch = site.stopwatch();
    let run = stopwatch.stop_at_exit(site.shape.rows, &python(["copy", &site.source.url()]));
    site.checksums.assert_in_duckdb(&site.source, |query| python(["query", query]).stdout.trim().into());
    run
}

fn copy(site: &Site) -> Run {
    let copy = |table: &String| format!("COPY {table} TO STDOUT (FORMAT binary);\n");
    let script = site.shape.table_names().iter().map(copy).fold("\\o /dev/null\n".to_owned(), |all, one| all + &one);
    let stopwatch = site.stopwatch();
    stopwatch.stop_at_exit(site.shape.rows, &site.source.script(&script).succeeds())
}

/// Each route is loaded once, and verified in each run.
pub fn verify(rig: &Rig, shape: &Shape) {
    let site = &Site::new(rig, shape.clone());
    let mut section = Section::new(Part::Verify, shape, &format!("{} rows", whole(shape.rows)));
    let postgres = ours::pipeline(site, "postgres", &[]).into_postgres(site.new_target().into());
    for (route, pipeline) in [("DuckDB", direct(site)), ("Through Kafka", through_kafka(site)), ("Postgres", postgres)]
    {
        section.add(&format!("{route}, load"), ours::run_once(site, &pipeline, "verify-load", shape.rows).0);
        for _ in 0..rig.settings.runs {
            let (run, outcome) = ours::time(site, "verify", shape.rows, &mut pipeline.prepare("verify"));
            outcome.prints(&["public.t0: equal"]);
            section.add(&format!("{route}, verify"), run);
        }
        remove(&pipeline);
    }
    rig.results.report(section);
}

/// Each route is run once.
pub fn huge(rig: &Rig, shape: &Shape) {
    let (site, rows) = (&Site::new(rig, shape.with_rows(2 * shape.tables)), shape.load_rows());
    let mut section = Section::new(Part::Huge, shape, &format!("{} inserts, into DuckDB", whole(rows)));
    let routes = [("DuckDB", direct(site)), ("Through Kafka", through_kafka(site))];
    routes.iter().for_each(|(_, pipeline)| _ = pipeline.run_once().succeeds());
    site.change(&format!("SELECT bench.add_to_t0(2, {rows})"));
    site.source.admin("CHECKPOINT");
    for (route, pipeline) in &routes {
        let (run, outcome) = ours::run_once(site, pipeline, "huge", rows);
        // A copy would bring the same rows without the transaction.
        outcome.never_mentions("copying");
        section.add(route, run);
        remove(pipeline);
    }
    rig.results.report(section);
}

fn direct(site: &Site) -> Pipeline {
    ours::pipeline(site, "direct", &[]).with(INTO_DUCKDB)
}

fn through_kafka(site: &Site) -> Pipeline {
    ours::pipeline(site, "kafka", &[ours::filter(site)]).with(INTO_DUCKDB).through(site.rig.kafka())
}

fn remove(pipeline: &Pipeline) {
    pipeline.command("drop", &["--yes"]).succeeds();
}
