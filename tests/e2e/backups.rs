//! A target that loses what the pipeline has committed to it is healed.

use tailrace_tests::{Database, Pipeline, Route};

use crate::{TALLIES, assert_ok, has_items_and_tallies, on_both_routes, start_with_items, target, with_items};

on_both_routes!(a_backup_is_restored_while_the_pipeline_is_stopped);
fn a_backup_is_restored_while_the_pipeline_is_stopped(route: Route) {
    let source = with_items(Database::shared());
    source.sql(TALLIES);
    let pipeline = Pipeline::new(&source, route);
    pipeline.run_once().succeeds();
    let backup = target::back_up(&pipeline);
    source.sql("DELETE FROM items; INSERT INTO items VALUES (2, 'two'); INSERT INTO tallies VALUES (1)");
    pipeline.run_once().succeeds();

    target::restore(&pipeline, &backup);
    assert_ok(pipeline.query("SELECT id FROM public.items").and_then(|rows| rows.are(&["1"])));
    source.sql("INSERT INTO tallies VALUES (2)");
    pipeline.run_once().succeeds();
    assert_ok(has_items_and_tallies(&pipeline, &source));
}

on_both_routes!(a_backup_is_restored_under_a_running_pipeline);
fn a_backup_is_restored_under_a_running_pipeline(route: Route) {
    let source = with_items(Database::shared());
    source.sql(TALLIES);
    let pipeline = Pipeline::new(&source, route);
    pipeline.run_once().succeeds();
    let of_an_earlier_run = target::back_up(&pipeline);
    source.sql("INSERT INTO items VALUES (2, 'two')");
    let mut run = start_with_items(&pipeline, &source);
    let of_this_run = target::back_up(&pipeline);

    // The first names this run as its writer; the second names another, which has not taken over.
    for backup in [of_this_run, of_an_earlier_run] {
        source.sql("UPDATE items SET id = id + 10; INSERT INTO tallies VALUES (1)");
        run.until(|| has_items_and_tallies(&pipeline, &source));
        target::restore(&pipeline, &backup);
        // Nothing in the log points at `items` any more.
        source.sql("INSERT INTO tallies VALUES (2)");
        run.until(|| has_items_and_tallies(&pipeline, &source));
    }
}

on_both_routes!(a_table_that_is_dropped_from_the_target_returns);
fn a_table_that_is_dropped_from_the_target_returns(route: Route) {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, route);
    pipeline.run_once().succeeds();
    target::execute(&pipeline, "DROP TABLE public.items");
    let mut run = start_with_items(&pipeline, &source);

    target::execute(&pipeline, "DROP TABLE public.items");
    source.sql("INSERT INTO items VALUES (2, 'two')");
    run.until(|| pipeline.mirrors(&source, "public.items"));
}
