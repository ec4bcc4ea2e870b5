//! Idleness, slowness and rivals.

use std::time::Duration;

use tailrace_tests::{Database, Kafka, Pipeline, Process, Route, Shutdown, Signal, ensure, eventually, throughout};

use crate::{TALLIES, assert_ok, on_both_routes, start_with_items, with_items};

on_both_routes!(an_idle_slot_advances);
fn an_idle_slot_advances(route: Route) {
    let source = with_items(Database::isolated(&["max_slot_wal_keep_size=150MB"]));
    let pipeline = Pipeline::new(&source, route);
    let mut run = start_with_items(&pipeline, &source);

    let neighbour = Database::on(source.server.clone());
    neighbour
        .admin("SELECT count(pg_logical_emit_message(true, '', repeat('x', 1 << 20))) FROM generate_series(1, 100)");
    let caught_up =
        "SELECT slot_name FROM pg_replication_slots WHERE pg_current_wal_lsn() - confirmed_flush_lsn < 40e6";
    run.until(|| source.finds(caught_up));

    run.stop(Signal::KILL);
    source.sql("INSERT INTO items VALUES (2, 'two')");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

const SENDER_TIMEOUT: Duration = Duration::from_secs(5);

fn impatient_source() -> Database {
    with_items(Database::isolated(&[&format!("wal_sender_timeout={}s", SENDER_TIMEOUT.as_secs())]))
}

#[test]
fn a_blocked_target_does_not_time_the_sender_out() {
    let source = impatient_source();
    let pipeline = Pipeline::new(&source, Route::Direct);
    let run = start_with_items(&pipeline, &source);
    let reader = pipeline.spawn("query", &["SELECT sleep_ms(600000) FROM public.items"]);
    outlast_a_blockage(&source, &pipeline, run, || _ = reader.stop(Signal::KILL));
}

#[test]
fn a_frozen_broker_does_not_time_the_sender_out() {
    let (source, kafka) = (impatient_source(), Kafka::start());
    let pipeline = Pipeline::new(&source, Route::Direct).through(&kafka);
    let run = start_with_items(&pipeline, &source);
    kafka.signal(Signal::STOP);
    outlast_a_blockage(&source, &pipeline, run, || kafka.signal(Signal::CONT));
}

fn outlast_a_blockage(source: &Database, pipeline: &Pipeline, mut run: Process, unblock: impl FnOnce()) {
    let sender = || source.value("SELECT active_pid FROM pg_replication_slots WHERE NOT temporary");
    let first_sender = sender();
    // 200 MB: more than a cycle, and what is read ahead of it.
    for first in [2, 25001, 50001, 75001, 100001] {
        source.sql(&format!(
            "INSERT INTO items SELECT n, repeat(md5(n::text), 50) FROM generate_series({first}, {}) n",
            first / 1000 * 1000 + 25000
        ));
    }

    let stuck = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'WalSenderWriteData'";
    run.until(|| source.finds(stuck));
    throughout(3 * SENDER_TIMEOUT, || assert_eq!(sender(), first_sender, "the server hung up"));
    assert_ok(source.finds(stuck));

    unblock();
    run.until(|| pipeline.query("SELECT count(*) FROM public.items")?.are(&["125000"]));
    // Not the same sender: after a long enough silence of Kafka's, capture itself starts again.
    assert!(!run.stderr().contains("Postgres"), "the server hung up");
    assert_ok(pipeline.mirrors_by_checksum(source, "public.items"));
}

on_both_routes!(a_second_run_fences_the_first);
fn a_second_run_fences_the_first(route: Route) {
    let source = with_items(Database::shared());
    source.sql(TALLIES);
    let pipeline = Pipeline::new(&source, route);
    let first = start_with_items(&pipeline, &source);

    let mut second = pipeline.start();
    let mut tally = 0;
    second.until(|| {
        tally += 1;
        source.sql(&format!("INSERT INTO tallies VALUES ({tally})"));
        ensure(first.stderr().contains("error:"), "the first run has not given way")
    });
    first.wait().exits(2);
    source.sql("INSERT INTO tallies VALUES (0)");
    second.until(|| pipeline.mirrors(&source, "public.tallies"));
}

on_both_routes!(a_frozen_run_that_wakes_after_its_replacement_changes_nothing);
fn a_frozen_run_that_wakes_after_its_replacement_changes_nothing(route: Route) {
    let source = with_items(Database::isolated(&[]));
    source.sql(TALLIES);
    let pipeline = Pipeline::new(&source, route);
    let mut first = start_with_items(&pipeline, &source);

    // It has to be frozen between cycles: within one, it would keep the target's file from everyone.
    eventually(|| {
        first.signal(Signal::STOP);
        let mut reader = pipeline.spawn("query", &["SELECT count(*) FROM public.items"]);
        let is_free = reader.ends_within(Duration::from_secs(5)).is_some_and(|outcome| outcome.status.success());
        if !is_free {
            first.signal(Signal::CONT);
        }
        ensure(is_free, "the first run never lets go of the target")
    });
    // This waits in the frozen run's socket.
    source.sql("UPDATE items SET name = 'old'; INSERT INTO tallies VALUES (1)");

    let mut second = pipeline.start();
    source.sql("UPDATE items SET name = 'new'; INSERT INTO tallies VALUES (2)");
    let is_current = || pipeline.mirrors(&source, "public.items").and(pipeline.mirrors(&source, "public.tallies"));
    second.until(is_current);

    first.stop(Signal::CONT).fails(&[]);
    assert_ok(is_current());
    source.sql("INSERT INTO tallies VALUES (3)");
    second.until(is_current);
}

#[test]
fn stages_run_one_after_another() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka).with(
        "transforms = [{ plugin = 'filter', at = 'stream', tables = ['public.items'], config = { where = 'id < 3' } }]",
    );
    let run = |stage| pipeline.command("run", &["--once", "--stage", stage]).succeeds();
    let has = |ids: &[&str]| assert_ok(pipeline.query("SELECT id FROM public.items").and_then(|rows| rows.are(ids)));
    for stage in ["capture", "stream", "sink"] {
        run(stage);
    }
    has(&["1"]);

    source.sql("INSERT INTO items VALUES (2, 'two'), (3, 'three')");
    run("capture");
    run("sink");
    has(&["1"]);
    run("stream");
    run("sink");
    has(&["1", "2"]);
}

#[test]
fn a_pipeline_that_has_run_before_waits_for_its_source() {
    let source = with_items(Database::isolated(&[]));
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    source.sql("INSERT INTO items VALUES (2, 'two')");
    source.server.stop(Shutdown::Fast);
    let mut run = pipeline.start();
    run.until_it_logs("retrying");
    source.server.start_again();
    run.until(|| pipeline.mirrors(&source, "public.items"));
}
