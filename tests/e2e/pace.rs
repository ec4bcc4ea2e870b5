//! When the target is written, and that it is left alone otherwise.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tailrace_tests::{Database, Pipeline, Relay, Route, Shutdown, Signal, ensure, throughout};

use crate::{on_both_routes, start_with_items, with_items};

/// With a Postgres target behind a relay.
fn relayed(source: &Database, route: Route, target: &Arc<Database>) -> (Pipeline, Relay) {
    let relay = Relay::to(target.server.port);
    let pipeline = Pipeline::new(source, route).into_postgres(target.clone());
    (pipeline.with(&format!("target.url = '{}'", target.url_at(relay.port))), relay)
}

on_both_routes!(an_idle_target_gets_nothing_and_a_trickle_one_cycle_an_interval);
fn an_idle_target_gets_nothing_and_a_trickle_one_cycle_an_interval(route: Route) {
    const INTERVAL: Duration = Duration::from_secs(2);
    let source = with_items(Database::isolated(&[]));
    source.sql("CREATE TABLE noise (filler text)");
    let (neighbour, target) = (Database::on(source.server.clone()), Database::shared().into());
    let (pipeline, relay) = relayed(&source, route, &target);
    pipeline.configure("source.exclude = ['public.noise']\ntarget.interval = '2s'");
    let mut run = start_with_items(&pipeline, &source);

    let log = run.watch_log();
    let (cycles, started) = (|| log().matches("committed").count(), Instant::now());
    let (before, mut ids) = (cycles(), 2..);
    run.until(|| {
        source.sql(&format!("INSERT INTO items VALUES ({}, 'drop')", ids.next().unwrap()));
        ensure(cycles() >= before + 3, "too few cycles")
    });
    assert!(started.elapsed() >= 2 * INTERVAL, "{}", log());
    run.until(|| pipeline.mirrors(&source, "public.items"));

    // The statistics follow the last cycle.
    let rows = source.value("SELECT count(*) FROM items");
    run.until(|| target.finds(&format!("SELECT 1 FROM _tailrace.cycles HAVING sum(changes) = {rows}")));
    let sent = run.until(|| {
        let sent = relay.sent();
        sleep(INTERVAL / 2);
        ensure(relay.sent() == sent, "the target is still being written").map(|()| sent)
    });
    throughout(3 * INTERVAL, || {
        source.sql("INSERT INTO noise VALUES ('x')");
        neighbour.admin("SELECT pg_logical_emit_message(true, '', repeat('x', 1 << 20))");
        assert_eq!(relay.sent(), sent);
        sleep(INTERVAL / 4);
    });
    run.stop(Signal::TERM).succeeds();
}

on_both_routes!(a_schedule_loads_at_once_and_then_at_its_times);
fn a_schedule_loads_at_once_and_then_at_its_times(route: Route) {
    let source = with_items(Database::shared());
    let target = Database::isolated(&[]).into();
    let (pipeline, relay) = relayed(&source, route, &target);
    pipeline.configure("target = { schedule = '0 2 29 2 *', time_zone = 'Europe/Oslo' }");
    let mut run = start_with_items(&pipeline, &source);
    run.until_it_logs("-02-29T02:00:00+01:00[Europe/Oslo]");

    run.until(|| ensure(relay.connections() == 0, "the target has a connection"));
    let sent = relay.sent();
    source.sql("INSERT INTO items VALUES (2, 'two')");
    throughout(Duration::from_secs(1), || assert_eq!(relay.sent(), sent));
    assert!(pipeline.mirrors(&source, "public.items").is_err());
    pipeline.command("verify", &[]).succeeds().prints(&["equal, 2 rows"]);
    pipeline.command("refresh", &[]).succeeds();
    run.stop(Signal::TERM).succeeds();

    // A table that is held back holds up no other.
    source.sql("CREATE TABLE keyless (n int)");
    pipeline.configure("target.schedule = '*/2 * * * * *'");
    let mut run = pipeline.start();
    run.until_it_logs("next written");
    target.server.stop(Shutdown::Fast);
    source.sql("INSERT INTO items VALUES (3, 'three')");
    run.until_it_logs("retrying");
    target.server.start_again();
    run.until(|| pipeline.mirrors(&source, "public.items"));
    let (log, times) = (run.watch_log(), run.stderr().matches("next written").count());
    run.until(|| ensure(log().matches("next written").count() > times, "the run has not ended"));
    run.stop(Signal::TERM).succeeds();
}

/// Enough tables that the reader changes its consumer, a lull in which it lets go of their topics, and a producer that
/// takes a round in pieces.
#[test]
fn many_tables_are_followed_across_a_lull_and_without_their_index() {
    let source = with_items(Database::shared());
    let each = |sql: &str| source.sql(&format!("SELECT format($${sql}$$, n) FROM generate_series(1, 10) n \\gexec"));
    each("CREATE TABLE t%1$s (id int PRIMARY KEY, n int); INSERT INTO t%1$s SELECT i, i FROM generate_series(1, 30) i");
    let target: Arc<Database> = Database::shared().into();
    let pipeline = Pipeline::new(&source, Route::Kafka).into_postgres(target.clone());
    pipeline.configure("kafka.properties = { 'queue.buffering.max.messages' = 17 }");
    let mut run = start_with_items(&pipeline, &source);
    let changes = "UPDATE t%1$s SET n = n + 1; UPDATE t%1$s SET id = id + 100 WHERE id %% 7 = 0;
                   INSERT INTO t%1$s SELECT max(id) + 1, 0 FROM t%1$s; DELETE FROM t%1$s WHERE n = 5";
    let are_mirrored = || (1..=10).try_for_each(|n| pipeline.mirrors(&source, &format!("public.t{n}")));
    each(changes);
    run.until(are_mirrored);

    sleep(Duration::from_secs(3));
    target.sql("SELECT format('ALTER TABLE t1 DROP CONSTRAINT %I', conname) FROM pg_constraint WHERE (conrelid, contype) = ('t1'::regclass, 'p') \\gexec");
    let copies = run.stderr().matches("copying").count();
    each(changes);
    run.until(are_mirrored);
    assert_eq!(run.stderr().matches("copying").count(), copies);
    assert!(target.finds("SELECT 1 FROM _tailrace.cycles WHERE existing_rows + missing_rows > 0").is_err());
    run.stop(Signal::TERM).succeeds();
}

/// A plan that reads the batch for each of the table's rows would take many minutes.
#[test]
fn a_table_that_old_statistics_call_empty_is_not_joined_by_a_loop() {
    let source = with_items(Database::shared());
    let target: Arc<Database> = Database::shared().into();
    let pipeline = Pipeline::new(&source, Route::Direct).into_postgres(target.clone());
    source.sql("INSERT INTO items SELECT generate_series(2, 60000), 'x'");
    pipeline.run_once().succeeds();
    target.admin(
        "ALTER TABLE items SET (autovacuum_enabled = off);
         UPDATE pg_class SET reltuples = 0, relpages = 100 WHERE oid = 'items'::regclass",
    );
    source.sql("DELETE FROM items WHERE id % 2 = 0");
    pipeline.run_once().succeeds();
    pipeline.mirrors_by_checksum(&source, "public.items").unwrap();
    let query = "SELECT 1 FROM pg_stat_user_tables WHERE relname = 'items' AND idx_tup_fetch = 0 AND n_tup_del = 30000";
    tailrace_tests::eventually(|| target.finds(query));
}
