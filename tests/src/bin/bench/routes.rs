//! Times `pg_recvlogical` and Tailrace as they drain one backlog of changes, each run from a slot of its own. Then
//! `verify` against the first load, and the memory that one huge transaction takes.

use tailrace_tests::{Database, Kafka, Outcome, Pipeline, Process, Route, postgres_tool, setting};

use crate::catch_up;
use crate::report::{self, Runs};

/// `source` has `rows` rows of `table.sql`.
pub fn compare(source: Database, rows: u64, changes: u64) {
    let runs: usize = setting("BENCH_RUNS", "3");
    let filter_at: String = setting("BENCH_FILTER_AT", "capture");
    let huge_rows: u64 = setting("BENCH_HUGE_ROWS", "10000000");
    assert!(runs > 0, "BENCH_RUNS must be at least 1");
    let kafka = Kafka::start();
    source.sql("CREATE PUBLICATION baseline FOR TABLE events");

    let filter = format!(
        "[[transforms]]
         plugin = 'filter'
         at = '{filter_at}'
         tables = ['public.events']
         config = {{ where = 'amount >= 0' }}"
    );
    let pair = |source: &Database, suffix: &str| {
        let named = |route| Pipeline::new(source, Route::Direct).with(&format!("name = '{route}_{suffix}'"));
        [named("direct"), named("kafka").through(&kafka).with(&filter)]
    };
    let pipelines: Vec<_> = (0..runs).map(|run| pair(&source, &run.to_string())).collect();
    let contenders = || ["direct", "through Kafka, filtered"].map(Runs::new);

    let (mut first_loads, mut verifications) = (contenders(), contenders());
    for (run, pair) in pipelines.iter().enumerate() {
        eprintln!("First load {} of {runs}", run + 1);
        for (results, pipeline) in first_loads.iter_mut().zip(pair) {
            results.add(catch_up(pipeline, &source));
        }
        eprintln!("Verification {} of {runs}", run + 1);
        for (results, pipeline) in verifications.iter_mut().zip(pair) {
            let verdict = format!("public.events: equal, {rows} rows");
            results.add(pipeline.command("verify", &[]).succeeds().prints(&[&verdict]));
        }
    }

    eprintln!("Writing a backlog of {changes} changes");
    for run in 0..runs {
        source.sql(&format!("SELECT pg_create_logical_replication_slot('baseline_{run}', 'pgoutput')"));
    }
    source.sql(&format!("CALL write_backlog(0, {}, {rows})", changes / 100));
    let end = source.value("SELECT pg_current_wal_lsn()");
    assert_eq!(source.value("SELECT count(*) FROM events"), (rows + changes / 10).to_string());
    source.admin("CHECKPOINT");

    let (mut baseline, mut drains) = (Runs::new("pg_recvlogical"), contenders());
    for (run, pair) in pipelines.iter().enumerate() {
        eprintln!("Drain {} of {runs}", run + 1);
        baseline.add(receive_and_discard(&source, &format!("baseline_{run}"), &end));
        for (results, pipeline) in drains.iter_mut().zip(pair) {
            results.add(catch_up(pipeline, &source));
        }
    }

    println!("\nMedians of {runs} runs, each from start to exit. CPU and memory are the client's, not the servers'.");
    report::drains(changes, &baseline, &drains, &[1.0, 0.5]);
    report::rates(format!("A first load of {rows} rows"), rows, &first_loads);
    report::verifications(rows, &verifications, &first_loads, 0.5);

    if huge_rows > 0 {
        eprintln!("\nWriting one transaction of {huge_rows} rows");
        let source = Database::on(source.server.clone());
        source.sql(include_str!("table.sql"));
        let pipelines = pair(&source, "huge");
        pipelines.iter().for_each(|pipeline| _ = catch_up(pipeline, &source));
        source.sql(&format!("CALL add_events(0, {huge_rows})"));
        let mut transactions = contenders();
        for (results, pipeline) in transactions.iter_mut().zip(&pipelines) {
            // A copy would bring the same rows without the transaction.
            results.add(catch_up(pipeline, &source).never_mentions("copying"));
        }
        report::transactions(huge_rows, &transactions, 500.0);
    }
}

fn receive_and_discard(source: &Database, slot: &str, end: &str) -> Outcome {
    let mut command = postgres_tool("pg_recvlogical");
    command.args(["--dbname", &source.url(), "--slot", slot, "--endpos", end, "--file", "/dev/null"]);
    command.args(["--start", "--no-loop", "-o", "proto_version=1", "-o", "publication_names=baseline"]);
    Process::run(command.args(["-o", "binary=true"])).succeeds()
}
