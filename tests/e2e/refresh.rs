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
