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
