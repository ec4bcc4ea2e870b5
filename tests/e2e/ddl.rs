//! The application's DDL and locks, racing with the pipeline.

use tailrace_tests::{Database, Pipeline, Route, Signal, ensure};

use crate::{assert_ok, start_with_items, with_items};

#[test]
fn a_locked_table_does_not_hold_up_the_others() {
    let source = with_items(Database::isolated(&[]));
    source.sql("CREATE TABLE locked (id int PRIMARY KEY)");
    let pipeline = Pipeline::new(&source, Route::Direct);
    let mut run = start_with_items(&pipeline, &source);
    let lock = source.begin("LOCK TABLE locked");
    // The first change of a table has capture read the catalog.
    source.sql("INSERT INTO items VALUES (2, 'two')");
    run.until(|| pipeline.mirrors(&source, "public.items"));
    lock.commit();
}

#[test]
fn a_table_is_renamed_while_another_waits_for_its_snapshot() {
    let source = with_items(Database::isolated(&[]));
    let pipeline = Pipeline::new(&source, Route::Direct);
    let mut run = start_with_items(&pipeline, &source);
    let rename = source.begin("ALTER TABLE items RENAME TO things");
    source.sql("CREATE TABLE late (id int PRIMARY KEY)");
    run.until(|| source.finds("SELECT slot_name FROM pg_replication_slots WHERE temporary"));
    rename.commit();
    run.until(|| pipeline.mirrors(&source, "public.things"));
    source.sql("INSERT INTO things VALUES (2, 'two')");
    run.until(|| pipeline.mirrors(&source, "public.things").and(pipeline.mirrors(&source, "public.late")));
}

#[test]
fn a_row_that_moves_into_a_new_partition_is_never_missing() {
    let source = with_items(Database::shared());
    source.sql(
        "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10); INSERT INTO parts VALUES (1)",
    );
    let pipeline = Pipeline::new(&source, Route::Direct);
    let mut run = start_with_items(&pipeline, &source);
    source.sql("UPDATE parts SET id = 2");
    run.until(|| pipeline.mirrors(&source, "public.parts"));
    source.sql("CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20); UPDATE parts SET id = 11");
    run.until(|| {
        let rows = pipeline.query("SELECT id FROM public.parts")?;
        assert_eq!(rows.lines.len(), 1, "half of the move is showing");
        rows.are(&["11"])
    });
}

#[test]
fn a_table_that_loses_its_key_is_let_go_so_that_the_application_can_write() {
    let source = with_items(Database::shared());
    source.sql("CREATE TABLE others (id int PRIMARY KEY); INSERT INTO others VALUES (1)");
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    source.sql("ALTER TABLE others DROP CONSTRAINT others_pkey; INSERT INTO items VALUES (2, 'two')");
    pipeline.check().exits(1).prints(&["public.others", "being published"]);

    let mut run = start_with_items(&pipeline, &source);
    ensure(run.stderr().contains("public.others is held back"), run.stderr()).unwrap();
    source.sql("UPDATE others SET id = 2; ALTER TABLE others REPLICA IDENTITY FULL");
    run.until(|| pipeline.mirrors(&source, "public.others"));
    run.stop(Signal::TERM).succeeds();
}

#[test]
fn rows_written_while_a_table_was_unlogged_arrive() {
    let source = with_items(Database::shared());
    source.admin("CREATE PUBLICATION everything FOR ALL TABLES");
    let pipeline = Pipeline::new(&source, Route::Direct).with("source.publication = 'everything'");
    pipeline.run_once().succeeds();
    source.sql("ALTER TABLE items SET UNLOGGED; INSERT INTO items VALUES (2, 'two'); ALTER TABLE items SET LOGGED");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

#[test]
fn a_type_that_the_log_cannot_send_is_named() {
    let source = Database::shared();
    source.sql("CREATE TABLE grants (id int PRIMARY KEY, one aclitem, many aclitem[])");
    Pipeline::new(&source, Route::Direct).check().exits(1).prints(&["column many of public.grants"]);
}
