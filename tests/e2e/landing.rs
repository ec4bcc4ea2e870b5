//! Tables that are the user's, or that pipelines share; a target that has drifted; and what the sink says of its cycles.

use tailrace_tests::{Database, Pipeline, Route, Signal, Target, eventually};

use crate::assert_ok;
use crate::target::execute;

macro_rules! on_both_targets {
    ($name:ident) => {
        mod $name {
            #[test]
            fn duckdb() {
                super::$name(tailrace_tests::Target::Duckdb);
            }

            #[test]
            fn postgres() {
                super::$name(tailrace_tests::Target::Postgres);
            }
        }
    };
}

#[track_caller]
fn expect(pipeline: &Pipeline, query: &str, rows: &[&str]) {
    assert_ok(pipeline.query(query).and_then(|found| found.are(rows)));
}

on_both_targets!(a_users_table_keeps_its_own_columns);
fn a_users_table_keeps_its_own_columns(target: Target) {
    let source = Database::shared();
    source.sql("CREATE TABLE t (id int PRIMARY KEY, price numeric(6, 2), big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
                INSERT INTO t VALUES (1, 1.25, repeat('x', 3000)), (2, 2, 'b'), (3, 3, 'c')");
    let pipeline = Pipeline::new(&source, Route::Direct)
        .on(target, &source)
        .with("tables.'public.t' = { create = false, name = 'mine.goods' }");
    execute(
        &pipeline,
        "CREATE SCHEMA mine; CREATE TABLE mine.goods (note text DEFAULT 'new', big text, price numeric(6, 1), id bigint)",
    );
    pipeline.check().exits(1).prints(&["column price of mine.goods", "could change a value"]);
    execute(
        &pipeline,
        "ALTER TABLE mine.goods ALTER price TYPE numeric(12, 4);
                        INSERT INTO mine.goods VALUES ('kept', 'old', 0, 1), ('kept', 'b', 2, 2), ('stray', '', 0, 9)",
    );
    assert_eq!(pipeline.check().succeeds().stdout.contains("no index on its key"), target == Target::Postgres);
    pipeline.run_once().succeeds();

    source.sql(
        "UPDATE t SET price = price + 1 WHERE id < 3; DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 4, NULL);
                ALTER TABLE t RENAME big TO body",
    );
    pipeline.run_once().succeeds().never_mentions("copying");
    execute(&pipeline, "UPDATE mine.goods SET price = 0 WHERE id = 2");
    pipeline.command("verify", &["--repair"]).succeeds().prints(&["id = 2: differs in price", "equal, 3 rows"]);
    let rows = ["1 | 2.2500 | 3000 | kept", "2 | 3.0000 | 1 | kept", "4 | 4.0000 | NULL | new"];
    expect(&pipeline, "SELECT id, price, length(big), note FROM mine.goods", &rows);

    source.sql("ALTER TABLE t ADD size int; UPDATE t SET size = 7 WHERE id = 4");
    pipeline.run_once().fails(&["mine.goods in the target has no column size"]);
    execute(&pipeline, "ALTER TABLE mine.goods ADD size smallint");
    pipeline.run_once().succeeds().never_mentions("copying");
    source.sql("INSERT INTO t (id, size) VALUES (5, 1), (6, 100000), (7, 1)");
    pipeline.run_once().fails(&["with id = 6"]);
    expect(&pipeline, "SELECT id, size FROM mine.goods", &["1 | NULL", "2 | NULL", "4 | 7"]);
}

on_both_targets!(pipelines_share_tables);
fn pipelines_share_tables(target: Target) {
    let [east, west] = [Database::shared(), Database::shared()];
    let first = Pipeline::new(&east, Route::Direct).on(target, &east);
    let second = match first.postgres.clone() {
        Some(shared) => Pipeline::new(&west, Route::Direct).into_postgres(shared),
        None => Pipeline::new(&west, Route::Direct)
            .with(&format!("target.path = {:?}", first.folder().join("target.duckdb"))),
    };
    for (source, pipeline) in [(&east, &first), (&west, &second)] {
        source.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2);
                    CREATE TABLE twins (v int); ALTER TABLE twins REPLICA IDENTITY FULL; INSERT INTO twins VALUES (1), (1)");
        pipeline.configure("target.source_column = 'site'");
    }
    let mut run = first.start();
    second.run_once().succeeds();
    east.sql(
        "ALTER TABLE t ADD w int; UPDATE t SET v = 10, w = 1 WHERE id = 1; DELETE FROM twins WHERE ctid = '(0,1)'",
    );
    west.sql("DELETE FROM t; ALTER TABLE t ADD w int; INSERT INTO t VALUES (2, 20, 2)");
    let query = format!(
        "SELECT (site = '{0}')::int, id, v, w FROM public.t UNION ALL SELECT (site = '{0}')::int, NULL, v, NULL FROM public.twins",
        east.name
    );
    let rows = [
        "1 | 1 | 10 | 1",
        "1 | 2 | 2 | NULL",
        "0 | 2 | 20 | 2",
        "1 | NULL | 1 | NULL",
        "0 | NULL | 1 | NULL",
        "0 | NULL | 1 | NULL",
    ];
    second.run_once().succeeds().never_mentions("copying");
    run.until(|| first.query(&query)?.are(&rows));
    west.sql("TRUNCATE t; INSERT INTO t VALUES (2, 20, 2)");
    second.run_once().succeeds().never_mentions("copying");
    second.command("refresh", &[]).succeeds();
    expect(&first, &query, &rows);
    first.command("verify", &[]).succeeds();
}

on_both_targets!(drift_converges_and_is_counted);
fn drift_converges_and_is_counted(target: Target) {
    let source = Database::shared();
    source.sql("CREATE TABLE t (id int PRIMARY KEY, day int); INSERT INTO t SELECT id, id FROM generate_series(1, 6) id;
                CREATE TABLE twins (v int); ALTER TABLE twins REPLICA IDENTITY FULL; INSERT INTO twins VALUES (1), (1), (1), (2)");
    let pipeline = Pipeline::new(&source, Route::Direct).on(target, &source).with("tables.'public.t'.sort = ['day']");
    pipeline.run_once().succeeds();
    execute(
        &pipeline,
        "DELETE FROM public.t WHERE id <= 2; INSERT INTO public.t VALUES (7, 0); DELETE FROM public.twins WHERE v = 2",
    );
    // Row 3 leaves the bounds of the cycle's days.
    source.sql(
        "UPDATE t SET day = 100 WHERE id IN (1, 3); UPDATE t SET day = 101 WHERE id = 3; DELETE FROM t WHERE id = 2;
                INSERT INTO t VALUES (7, 7), (8, 8); DELETE FROM twins WHERE v = 2 OR ctid = '(0,1)'",
    );
    pipeline.configure("target.memory_bytes = 1");
    let log = pipeline.run_once().succeeds().stderr;
    assert!(log.contains("spills to") && log.contains("1 already there, 3 missing"), "{log}");
    ["public.t", "public.twins"].into_iter().for_each(|table| assert_ok(pipeline.mirrors(&source, table)));

    let cycle = "SELECT changes, coalesced_rows, existing_rows, missing_rows FROM _tailrace.cycles
                 WHERE spilt_bytes > 0 AND apply_ms > 0 AND commit_ms > 0";
    expect(&pipeline, cycle, &["8 | 7 | 1 | 3"]);
    source.sql("UPDATE t SET day = 0 WHERE id IN (3, 4)");
    pipeline.run_once().succeeds();
    expect(
        &pipeline,
        "SELECT table_name, distinct_rows FROM _tailrace.changed_rows",
        &["public.t | 6", "public.twins | 2"],
    );
}

#[test]
fn a_mode_changes_only_where_nothing_is_lost() {
    let source = Database::shared();
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    pipeline.configure("tables.'public.t'.mode = 'soft-delete'");
    pipeline.run_once().succeeds();
    source.sql("DELETE FROM t WHERE id = 1");
    pipeline.run_once().succeeds();
    pipeline.configure("tables.'public.t'.mode = 'mirror'");
    pipeline.run_once().fails(&["public.t holds what a new copy would not bring back"]);
    pipeline.configure("tables.'public.t'.name = 'now'");
    pipeline.run_once().succeeds();
    expect(
        &pipeline,
        "SELECT id, _deleted FROM public.t UNION ALL SELECT id, NULL FROM public.now",
        &["1 | true", "2 | false", "2 | NULL"],
    );
}

#[test]
fn a_cycle_that_is_killed_between_its_commits_is_finished_once() {
    for commit in ["table", "statement"] {
        let source = Database::shared();
        source.sql("CREATE TABLE a (n int); CREATE TABLE b (n int); ALTER TABLE a REPLICA IDENTITY FULL; ALTER TABLE b REPLICA IDENTITY FULL");
        let pipeline = Pipeline::new(&source, Route::Direct)
            .on(Target::Postgres, &source)
            .with(&format!("target.commit = '{commit}'"));
        pipeline.run_once().succeeds();
        let target = pipeline.postgres.clone().unwrap();
        let lock = target.begin("LOCK TABLE b IN SHARE MODE");
        source.sql("BEGIN; INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); COMMIT");
        let run = pipeline.start();
        eventually(|| target.finds("SELECT 1 FROM a, pg_locks WHERE relation = 'b'::regclass AND NOT granted"));
        run.stop(Signal::KILL);
        lock.commit();
        source.sql("BEGIN; INSERT INTO a VALUES (2); INSERT INTO b VALUES (2); COMMIT");
        pipeline.run_once().succeeds().never_mentions("copying");
        expect(&pipeline, "SELECT n FROM a UNION ALL SELECT n FROM b", &["1", "1", "2", "2"]);
        expect(
            &pipeline,
            "SELECT tablename FROM pg_tables WHERE schemaname = '_tailrace' AND tablename LIKE '%$%'",
            &[],
        );

        // A step that can never run must not block the journal.
        let mut run = pipeline.start();
        source.sql("INSERT INTO a VALUES (3)");
        run.until_it_logs("committed 1 changes");
        target.sql("DROP TABLE b");
        source.sql("INSERT INTO b VALUES (3)");
        run.until(|| pipeline.mirrors(&source, "public.b"));
    }
}

on_both_targets!(a_new_copy_follows_renames_and_a_new_key);
fn a_new_copy_follows_renames_and_a_new_key(target: Target) {
    let source = Database::shared();
    let each = |sql: &str| source.sql(&["past", "soft", "plain"].map(|table| sql.replace('#', table)).join(";"));
    each("CREATE TABLE # (id text PRIMARY KEY, v int); INSERT INTO # VALUES ('1', 1)");
    let pipeline = Pipeline::new(&source, Route::Direct).on(target, &source);
    pipeline.configure("tables = { 'public.past'.mode = 'history', 'public.soft'.mode = 'soft-delete' }");
    pipeline.run_once().succeeds();
    execute(&pipeline, "CREATE INDEX mine ON public.plain (v)");
    each("ALTER TABLE # RENAME v TO w; ALTER TABLE # ALTER id TYPE int USING id::int");
    pipeline.run_once().succeeds();
    let rows =
        "SELECT id_old, id, w, _deleted::int FROM public.soft UNION ALL SELECT NULL, id, w, NULL FROM public.plain
                UNION ALL SELECT id_old, id, w, (_valid_to IS NOT NULL)::int FROM public.past";
    expect(
        &pipeline,
        rows,
        &["1 | NULL | 1 | 1", "NULL | 1 | 1 | 0", "NULL | 1 | 1 | NULL", "1 | NULL | 1 | 1", "NULL | 1 | 1 | 0"],
    );
    if target == Target::Postgres {
        expect(&pipeline, "SELECT count(*) FROM pg_indexes WHERE tablename = 'plain'", &["2"]);
    }
}

#[test]
fn a_users_log_goes_on_where_it_ends_and_stays_a_log() {
    let source = Database::shared();
    source.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 2)");
    let pipeline =
        Pipeline::new(&source, Route::Direct).with("tables.'public.t' = { mode = 'append', create = false }");
    execute(&pipeline, "CREATE SCHEMA public; CREATE TABLE public.t (id int, v int, _op text, _committed_at timestamptz, _order bigint);
                        INSERT INTO public.t VALUES (1, 1, 'insert', now(), 7)");
    pipeline.run_once().succeeds();
    pipeline.configure("tables.'public.t'.mode = 'mirror'");
    pipeline.run_once().fails(&["holds what a new copy would not bring back"]);
    expect(&pipeline, "SELECT v, _op, _order FROM public.t", &["1 | insert | 7", "2 | update | 8"]);
}

#[test]
fn burst_mode_sets_off_no_cascade() {
    let source = Database::shared();
    let tables = "CREATE TABLE p (id int PRIMARY KEY, email text UNIQUE);
                  CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p ON DELETE CASCADE);
                  CREATE TABLE g (id int PRIMARY KEY, c int REFERENCES c ON DELETE CASCADE);";
    source.sql(&format!("{tables} INSERT INTO p VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO c VALUES (1, 1); INSERT INTO g VALUES (1, 1)"));
    let pipeline = Pipeline::new(&source, Route::Direct).on(Target::Postgres, &source);
    pipeline.configure("tables = { 'public.p'.create = false, 'public.c'.create = false, 'public.g'.create = false }");
    execute(&pipeline, tables);
    pipeline.run_once().succeeds();
    source.sql("UPDATE c SET p = 2; DELETE FROM p WHERE id = 1");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.g"));
    source.sql("DELETE FROM p WHERE id = 3; INSERT INTO p VALUES (4, 'c')");
    pipeline.command("refresh", &[]).succeeds();
    assert_ok(pipeline.mirrors(&source, "public.p"));
}
