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

#[test]
fn rows_written_while_a_table_was_out_of_its_parent_or_schema_arrive() {
    let source = Database::shared();
    source.sql(
        "CREATE TABLE a (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE a1 PARTITION OF a DEFAULT;
         CREATE TABLE b (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE b1 PARTITION OF b DEFAULT;
         CREATE SCHEMA away; CREATE SCHEMA home; CREATE TABLE home.c (id int PRIMARY KEY)",
    );
    source.admin("CREATE PUBLICATION given FOR TABLE a, b, TABLES IN SCHEMA home");
    let pipeline = Pipeline::new(&source, Route::Direct)
        .with("source = { publication = 'given', tables = ['public.*', 'home.*'] }");
    pipeline.run_once().succeeds();
    source.sql(
        "ALTER TABLE a DETACH PARTITION a1; INSERT INTO a1 VALUES (1); ALTER TABLE a ATTACH PARTITION a1 DEFAULT;
         ALTER TABLE b1 SET UNLOGGED; INSERT INTO b VALUES (2); ALTER TABLE b1 SET LOGGED;
         ALTER TABLE home.c SET SCHEMA away; INSERT INTO away.c VALUES (3); ALTER TABLE away.c SET SCHEMA home",
    );
    pipeline.run_once().succeeds();
    assert_ok(["public.a", "public.b", "home.c"].iter().try_for_each(|table| pipeline.mirrors(&source, table)));
}

#[test]
fn no_read_mixes_the_rows_from_before_and_after_hidden_ddl() {
    let source = with_items(Database::isolated(&[]));
    source.sql(
        "CREATE TYPE mood AS ENUM ('old'); CREATE TABLE t (id int PRIMARY KEY, m mood, v int);
         INSERT INTO t VALUES (1, 'old', 1)",
    );
    let pipeline = Pipeline::new(&source, Route::Direct).with("target.interval = '0s'");
    let mut run = start_with_items(&pipeline, &source);
    let is_unmixed = || {
        assert_ok(pipeline.query("SELECT count(DISTINCT (m, v)) FROM public.t").and_then(|rows| rows.are(&["1"])));
        pipeline.mirrors(&source, "public.t")
    };
    source.sql("INSERT INTO t VALUES (2, 'old', 1)");
    run.until(is_unmixed);
    source.sql("ALTER TYPE mood RENAME VALUE 'old' TO 'new'; INSERT INTO t VALUES (3, 'new', 1)");
    run.until(is_unmixed);

    // This commit is in the log, and invisible for as long as it waits for the standby.
    source.admin("ALTER SYSTEM SET synchronous_standby_names = 'absent'; SELECT pg_reload_conf(), pg_sleep(0.2)");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            source.sql("BEGIN; ALTER TABLE t ALTER v TYPE int USING 100; INSERT INTO t VALUES (4, 'new', 100); COMMIT")
        });
        run.until(|| source.finds("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"));
        let counts = [(); 5].map(|()| pipeline.query("SELECT count(*) FROM public.t"));
        source.admin("ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()");
        counts.into_iter().for_each(|count| assert_ok(count.and_then(|rows| rows.are(&["3"]))));
    });
    run.until(is_unmixed);
}
