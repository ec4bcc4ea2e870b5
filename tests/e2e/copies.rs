//! Copies that run beside the stream. A relay stalls each at one row, so that no test depends on timing.

use std::time::Duration;

use tailrace_tests::{Database, Pipeline, Process, Relay, Route, Signal, ensure, eventually, throughout};

use crate::{assert_ok, documents, on_both_routes, target, with_items};

/// The `note` of a row three quarters of the way through a table. No test changes that row, so only a copy reads it.
const MARKER: &str = "the copy stalls here";
const BIG: &str = "
    CREATE TABLE big (id int PRIMARY KEY, n int, note text);
    INSERT INTO big SELECT id, 0, repeat(md5(id::text), 5) FROM generate_series(1, 1000) id;";
const BIG_AND_STALE: &str = "
    SELECT count(*), sum(n), 'public.big' IN (SELECT source_table FROM _tailrace.stale) AS is_stale FROM public.big";

/// A pipeline of `items` and one more table, which is copied a page at a time.
struct Rig {
    pipeline: Pipeline,
    relay: Relay,
    source: Database,
}

impl Rig {
    /// `script` creates `table`, of which the condition `row` finds the row to mark.
    fn new(route: Route, script: &str, table: &str, row: &str) -> Self {
        let source = with_items(Database::shared());
        // A rewrite, unlike an update, leaves the row where it is among the pages.
        source.sql(&format!(
            "{script} ALTER TABLE {table} ALTER note TYPE text USING CASE WHEN {row} THEN '{MARKER}' ELSE note END"
        ));
        let relay = Relay::to(source.server.port);
        let pipeline = Pipeline::new(&source, route).behind(&relay, &source);
        Self { pipeline: pipeline.with("source = { slice_bytes = 1, copy_connections = 1 }"), relay, source }
    }

    /// Loads the tables, and returns the run and a `refresh` of `table` whose copy has stalled.
    fn stall_a_refresh(&self, table: &str) -> (Process, Process) {
        self.pipeline.run_once().succeeds();
        let mut run = self.pipeline.start();
        self.stream_a_change(&mut run);
        self.relay.stall_at(MARKER);
        let refresh = self.pipeline.spawn("refresh", &["--table", table]);
        run.until(|| self.relay.stalls());
        (run, refresh)
    }

    /// Once it has arrived, all that capture sent before it is committed.
    #[track_caller]
    fn stream_a_change(&self, run: &mut Process) {
        self.source.sql("INSERT INTO items SELECT max(id) + 1, 'more' FROM items");
        run.until(|| self.pipeline.mirrors(&self.source, "public.items"));
    }

    fn kill(&self, mut run: Process) {
        self.stream_a_change(&mut run);
        run.stop(Signal::KILL);
        eventually(|| ensure(self.relay.stalls().is_err(), "the killed run is still connected"));
    }

    /// Whether nothing is stale, and no copy has left a table behind.
    fn is_tidy(&self) -> Result<(), String> {
        let leftovers = "SELECT source_table FROM _tailrace.stale
                         UNION ALL SELECT table_name FROM duckdb_tables() WHERE starts_with(table_name, '_tailrace$')";
        self.pipeline.query(leftovers)?.are(&[""; 0])
    }
}

on_both_routes!(others_stream_and_readers_keep_the_old_table_until_the_swap);
fn others_stream_and_readers_keep_the_old_table_until_the_swap(route: Route) {
    let rig @ Rig { pipeline, relay, source } = &Rig::new(route, BIG, "big", "id = 750");
    let (mut run, mut refresh) = rig.stall_a_refresh("public.big");
    let (old, new) = (["1000 | 0 | true"], ["990 | 989 | false"]);

    source.sql("BEGIN; UPDATE big SET n = 1 WHERE id <> 750; DELETE FROM big WHERE id % 100 = 1; COMMIT");
    for _ in 0..3 {
        rig.stream_a_change(&mut run);
        assert_ok(pipeline.query(BIG_AND_STALE).and_then(|rows| rows.are(&old)));
    }
    assert_ok(relay.stalls());
    refresh.assert_running();

    relay.release();
    run.until(|| {
        let rows = pipeline.query(BIG_AND_STALE).unwrap();
        assert!(rows.lines == old || rows.lines == new, "neither the old table nor the new: {rows:?}");
        rows.are(&new)
    });
    refresh.wait().succeeds();
    assert_ok(pipeline.mirrors(source, "public.big").and(rig.is_tidy()));
    run.stop(Signal::TERM).succeeds().never_mentions("copying public.items");
}

on_both_routes!(a_killed_copy_resumes_at_its_last_slice);
fn a_killed_copy_resumes_at_its_last_slice(route: Route) {
    let rig @ Rig { pipeline, relay, source } = &Rig::new(route, BIG, "big", "id = 750");
    let (run, _) = rig.stall_a_refresh("public.big");
    rig.kill(run);
    source.sql("DELETE FROM big WHERE id IN (1, 999); UPDATE big SET n = 1 WHERE id IN (2, 998)");

    relay.release();
    let log = pipeline.run_once().succeeds().stderr;
    assert!(log.contains("resuming the copy of public.big"), "{log}");
    let copied = log.split_once("copied public.big: ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    assert!(copied.is_some_and(|rows: u32| (249..500).contains(&rows)), "about a quarter was left: {log}");
    assert_ok(pipeline.mirrors(source, "public.big").and(rig.is_tidy()));
}

/// Every kind of change, on both sides of the row at which the copy stalls. Each `phase` takes other classes of rows.
fn churn(phase: u32) -> String {
    let class = |n| format!("class = {}", 10 * phase + n);
    [
        format!("UPDATE docs SET n = n + 1 WHERE {}", class(1)),
        // From the part that has been copied to the rest, and the other way.
        format!("UPDATE docs SET id = 10001 + {phase} - id WHERE {}", class(2)),
        format!("DELETE FROM docs WHERE {}", class(3)),
        format!("INSERT INTO docs SELECT id + 5, -1, n, note, ssn, body, j FROM docs WHERE {}", class(4)),
        format!("UPDATE docs SET j = jsonb_set(j, '{{xs}}', '[{phase}, 8, 9]') WHERE {}", class(5)),
        format!("UPDATE docs SET j = jsonb_set(j, '{{xs}}', '[]') WHERE {}", class(6)),
        // These leave the filter, and those that left it in the last phase return.
        format!("UPDATE docs SET n = CASE WHEN n < 0 THEN 7 ELSE -1 END WHERE n < 0 OR {}", class(7)),
    ]
    .join("; ")
}

on_both_routes!(a_killed_copy_ends_equal_whatever_changes_meanwhile);
fn a_killed_copy_ends_equal_whatever_changes_meanwhile(route: Route) {
    let rig @ Rig { pipeline, relay, source } = &Rig::new(route, documents::TABLE, "docs", "id = 7500");
    pipeline.configure(&documents::transforms("capture"));
    let (run, _) = rig.stall_a_refresh("public.docs");
    source.sql(&churn(0));
    rig.kill(run);
    source.sql(&churn(1));

    let mut run = pipeline.start();
    run.until_it_logs("resuming the copy of public.docs");
    run.until(|| relay.stalls());
    source.sql(&churn(2));
    rig.stream_a_change(&mut run);
    relay.release();
    source.sql(&churn(3));
    run.until(|| documents::have_arrived(source, pipeline).and_then(|()| rig.is_tidy()));
}

on_both_routes!(a_killed_copy_of_a_keyless_table_counts_each_row_once);
fn a_killed_copy_of_a_keyless_table_counts_each_row_once(route: Route) {
    let table = "
        CREATE TABLE bag (n int, note text); ALTER TABLE bag REPLICA IDENTITY FULL;
        INSERT INTO bag SELECT CASE i WHEN 750 THEN -1 ELSE i % 50 END, repeat('x', 150) FROM generate_series(1, 1000) i;";
    let churn = |n: u32| {
        format!(
            "DELETE FROM bag WHERE n = {n}; UPDATE bag SET n = 0 WHERE n = {n} + 1;
             INSERT INTO bag SELECT * FROM bag WHERE n = {n} + 2;
             DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE n = {n} + 3);
             DELETE FROM bag WHERE ctid = (SELECT max(ctid) FROM bag WHERE n = {n} + 3)"
        )
    };
    let rig @ Rig { pipeline, relay, source } = &Rig::new(route, table, "bag", "n = -1");
    let (run, _) = rig.stall_a_refresh("public.bag");
    source.sql(&churn(10));
    rig.kill(run);
    source.sql(&churn(20));

    let mut run = pipeline.start();
    run.until(|| relay.stalls());
    source.sql(&churn(30));
    rig.stream_a_change(&mut run);
    relay.release();
    source.sql(&churn(40));
    run.until(|| pipeline.mirrors(source, "public.bag").and_then(|()| rig.is_tidy()));
}

on_both_routes!(a_killed_first_load_shows_no_table_until_it_has_all);
fn a_killed_first_load_shows_no_table_until_it_has_all(route: Route) {
    let rig @ Rig { pipeline, relay, source } = &Rig::new(route, BIG, "big", "id = 750");
    // One for `items`, whichever table comes first.
    pipeline.configure("source.copy_connections = 2");
    relay.stall_at(MARKER);
    let mut run = pipeline.start();
    run.until(|| relay.stalls());
    source.sql("DELETE FROM big WHERE id IN (1, 999); UPDATE big SET id = -id WHERE id IN (2, 998)");
    let tables = "SELECT table_name FROM duckdb_tables() WHERE table_name IN ('items', 'big')";
    throughout(Duration::from_secs(1), || assert_ok(run.until(|| pipeline.query(tables)).are(&[""; 0])));
    run.stop(Signal::KILL);

    source.sql("DELETE FROM big WHERE id = 3; UPDATE items SET name = 'uno'");
    relay.release();
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(source, "public.big").and(pipeline.mirrors(source, "public.items")).and(rig.is_tidy()));
}

on_both_routes!(a_copy_that_fails_leaves_the_old_table);
fn a_copy_that_fails_leaves_the_old_table(route: Route) {
    let rig @ Rig { pipeline, source, .. } = &Rig::new(route, BIG, "big", "false");
    pipeline.run_once().succeeds();
    let old = pipeline.query("SELECT * FROM public.big").unwrap();

    // No decimal of the target can be NaN.
    source.sql("ALTER TABLE big ALTER n TYPE numeric(6, 2) USING CASE id WHEN 750 THEN 'NaN' ELSE 1.5 END");
    pipeline.run_once().fails(&["public.big", "types"]);
    assert_ok(pipeline.query("SELECT * FROM public.big").and_then(|rows| rows.are(&old.lines)));

    pipeline.configure("tables.'public.big'.types.n = 'text'");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(source, "public.big").and(rig.is_tidy()));
}

#[test]
fn a_view_in_the_target_outlives_the_swaps_of_its_table() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Direct);
    let view_has = |names: &[&str]| assert_ok(pipeline.query("FROM shouted").and_then(|rows| rows.are(names)));
    pipeline.run_once().succeeds();
    target::execute(&pipeline, "CREATE VIEW shouted AS SELECT upper(name) FROM public.items");

    source.sql("INSERT INTO items VALUES (2, 'two')");
    pipeline.command("refresh", &[]).succeeds();
    view_has(&["ONE", "TWO"]);

    source.sql(
        "BEGIN; CREATE TABLE next (id int PRIMARY KEY, n int, name text); INSERT INTO next VALUES (3, 0, 'three');
         DROP TABLE items; ALTER TABLE next RENAME TO items; COMMIT",
    );
    pipeline.run_once().succeeds();
    view_has(&["THREE"]);
}

on_both_routes!(the_first_load_can_be_skipped);
fn the_first_load_can_be_skipped(route: Route) {
    let source = with_items(Database::shared());
    source.sql(
        "INSERT INTO items VALUES (2, 'two'), (3, 'three');
         CREATE TABLE large (id int PRIMARY KEY, n int, body text); ALTER TABLE large ALTER body SET STORAGE EXTERNAL;
         INSERT INTO large VALUES (1, 0, repeat('x', 5000))",
    );
    let pipeline = Pipeline::new(&source, route).with("source.snapshot = false");
    let has = |query, expected: &[&str]| assert_ok(pipeline.query(query).and_then(|rows| rows.are(expected)));
    pipeline.run_once().succeeds();
    has("SELECT id FROM public.items UNION ALL SELECT id FROM public.large", &[]);

    source.sql(
        "INSERT INTO items VALUES (4, 'four'); UPDATE items SET name = 'dos' WHERE id = 2; DELETE FROM items WHERE id = 3;
         UPDATE large SET n = 1;
         CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (7)",
    );
    pipeline.run_once().succeeds();
    has("SELECT * FROM public.items", &["2 | dos", "4 | four"]);
    has("SELECT id, n, length(body) FROM public.large", &["1 | 1 | 5000"]);
    has("SELECT * FROM public.late", &["7"]);

    pipeline.command("refresh", &["--table", "public.items"]).succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

on_both_routes!(rows_that_enter_a_filter_without_their_large_values_cost_one_copy);
fn rows_that_enter_a_filter_without_their_large_values_cost_one_copy(route: Route) {
    let source = Database::shared();
    // These four have large values.
    source.sql(&format!("{} UPDATE docs SET n = -1 WHERE id <= 40", documents::TABLE));
    let pipeline = Pipeline::new(&source, route).with(&documents::transforms("capture"));
    pipeline.run_once().succeeds();
    let mut run = pipeline.start();
    for id in [10, 20, 30, 40] {
        source.sql(&format!("UPDATE docs SET n = 1 WHERE id = {id}"));
        run.until(|| documents::have_arrived(&source, &pipeline));
    }
    let log = run.stop(Signal::TERM).succeeds().stderr;
    assert!(log.matches("copying public.docs").count() <= 1, "{log}");
}

/// The swap is then only in DuckDB's log, which must be replayed with the changes that caught the copy up.
#[test]
fn a_swap_survives_a_kill_right_after_it() {
    let rig @ Rig { pipeline, relay, source } = &Rig::new(Route::Direct, BIG, "big", "id = 750");
    let (mut run, refresh) = rig.stall_a_refresh("public.big");
    // It would have the pipeline close the target.
    refresh.stop(Signal::KILL);
    source.sql("DELETE FROM big WHERE id = 1");
    relay.release();
    run.until_it_logs("copied public.big");
    let log = run.watch_log();
    run.until(|| ensure(log().split("copied public.big").last().unwrap().contains("committed"), "no commit yet"));
    run.stop(Signal::KILL);
    assert_ok(pipeline.mirrors(source, "public.big").and(rig.is_tidy()));
}

#[test]
fn a_slot_that_is_lost_during_the_first_load_is_made_again() {
    let Rig { pipeline, relay, source } = &Rig::new(Route::Direct, BIG, "big", "id = 750");
    relay.stall_at(MARKER);
    let mut run = pipeline.start();
    run.until(|| relay.stalls());
    source.sql(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()",
    );
    source.sql("DELETE FROM big WHERE id = 1");
    relay.release();
    run.until(|| pipeline.mirrors(source, "public.big"));
}
