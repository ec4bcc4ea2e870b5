//! `refresh` copies just the tables that it names, once, and returns when they are swapped in.

use tailrace_tests::{Database, Pipeline, Route, Signal};

use crate::{assert_ok, on_both_routes, start_with_items, with_items};

/// The copies so far of `items` and of `others`, as the target knows them.
fn copies(pipeline: &Pipeline) -> [Vec<String>; 2] {
    ["items", "others"].map(|table| {
        let copy = format!("SELECT value ->> '$.origin.copy' FROM _tailrace.state WHERE entry LIKE 'target/%{table}%'");
        pipeline.query(&copy).unwrap().lines
    })
}

on_both_routes!(a_table_is_refreshed_running_or_not);
fn a_table_is_refreshed_running_or_not(route: Route) {
    let source = with_items(Database::shared());
    source.sql("CREATE TABLE others (id int PRIMARY KEY)");
    let pipeline = Pipeline::new(&source, route);
    let mut run = start_with_items(&pipeline, &source);
    let [items, others] = copies(&pipeline);

    pipeline.command("refresh", &["--table", "public.itmes"]).fails(&["public.itmes", "public.items"]);
    pipeline.command("refresh", &["--table", "public.items"]).succeeds().prints(&["public.items"]);
    let [refreshed, untouched] = copies(&pipeline);
    assert!(refreshed != items && untouched == others, "{refreshed:?} {untouched:?}");
    source.sql("INSERT INTO items VALUES (2, 'two')");
    run.until(|| pipeline.mirrors(&source, "public.items"));
    run.stop(Signal::TERM).succeeds();
    pipeline.run_once().succeeds().never_mentions("copying");

    source.sql("DELETE FROM items WHERE id = 1");
    pipeline.command("refresh", &[]).succeeds().prints(&["public.items", "public.others"]);
    let [items_again, others_again] = copies(&pipeline);
    assert!(items_again != refreshed && others_again != others);
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

#[test]
fn a_table_that_is_held_back_is_refused_and_holds_up_no_other() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka);
    pipeline.run_once().succeeds();
    source.sql("CREATE TABLE keyless (n int); INSERT INTO items SELECT n, 'x' FROM generate_series(2, 50000) n");
    pipeline.command("refresh", &[]).fails(&["public.keyless", "REPLICA IDENTITY FULL"]);
    pipeline.run_once().fails(&["public.keyless"]);
    assert_ok(pipeline.mirrors_by_checksum(&source, "public.items"));
}

#[test]
fn a_sink_that_runs_alone_is_left_running() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka);
    pipeline.command("run", &["--once", "--stage", "capture"]).succeeds();
    let mut sink = pipeline.spawn("run", &["--stage", "sink"]);
    sink.until_it_logs("committed");
    let mut refresh = pipeline.spawn("refresh", &[]);
    refresh.until_it_logs("asked");
    source.sql("INSERT INTO items VALUES (2, 'two')");
    pipeline.command("run", &["--once", "--stage", "capture"]).succeeds();
    refresh.wait().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
    sink.stop(Signal::TERM).succeeds();
}
