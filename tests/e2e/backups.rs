//! A target or a source that loses what was committed to it is healed, and so is what others do to the target.

use tailrace_tests::{Database, Pipeline, Route, Shutdown};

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

/// Its timeline and its slot stay, and its log soon passes the checkpoint.
#[test]
fn a_source_goes_back_to_a_snapshot_of_its_disk() {
    let source = with_items(Database::isolated(&[]));
    let pipeline = Pipeline::new(&source, Route::Direct);
    for script in ["INSERT INTO items VALUES (2, 'two')", "INSERT INTO items SELECT generate_series(3, 5000)"] {
        pipeline.run_once().succeeds();
        source.server.stop(Shutdown::Fast);
        source.server.snapshot_or_restore();
        source.server.start_again();
        source.sql(script);
    }
    assert!(pipeline.run_once().succeeds().stderr.contains("the server was restored"));
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

#[test]
fn an_index_of_the_users_does_not_keep_columns_from_changing() {
    let source = with_items(Database::shared());
    source.sql("ALTER TABLE items ADD price numeric(4, 2) DEFAULT 1");
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    for change in ["ALTER price TYPE numeric(8, 2)", "DROP name"] {
        target::execute(&pipeline, "CREATE INDEX IF NOT EXISTS by_price ON public.items (price)");
        source.sql(&format!("ALTER TABLE items {change}; UPDATE items SET price = price * 99"));
        pipeline.run_once().succeeds();
        assert_ok(pipeline.mirrors(&source, "public.items"));
    }
}

#[test]
fn a_table_that_is_left_behind_is_stale_and_may_be_replaced_by_the_users_own() {
    let source = with_items(Database::shared());
    source.sql(TALLIES);
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    pipeline.command("drop", &["--yes"]).succeeds();
    pipeline.configure("source.tables = ['public.tallies']");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.query("SELECT source_table FROM _tailrace.stale").and_then(|rows| rows.are(&["public.items"])));

    target::execute(&pipeline, "DROP TABLE public.items; CREATE TABLE public.items AS SELECT 'mine' AS whose");
    pipeline.configure("source.tables = ['public.*']");
    pipeline.run_once().fails(&["public.items", "did not make"]);
    assert_ok(pipeline.query("SELECT * FROM public.items").and_then(|rows| rows.are(&["mine"])));
}

/// DuckDB's appender tells of it only when it is flushed.
#[test]
fn a_row_that_the_target_refuses_is_not_skipped() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    target::execute(&pipeline, "ALTER TABLE public.items ALTER name SET NOT NULL");
    source.sql("INSERT INTO items VALUES (2, NULL)");
    pipeline.run_once().fails(&["NOT NULL", "items"]);
    target::execute(&pipeline, "ALTER TABLE public.items ALTER name DROP NOT NULL");
    pipeline.run_once().succeeds().never_mentions("copying");
    assert_ok(pipeline.mirrors(&source, "public.items"));
}
