//! When the target is written, and that it is left alone otherwise.

use tailrace_tests::{Database, Pipeline, Route, Signal};

use crate::{assert_ok, on_both_routes, start_with_items, with_items};

on_both_routes!(a_schedule_loads_at_once_and_then_at_its_times);
fn a_schedule_loads_at_once_and_then_at_its_times(route: Route) {
    let source = with_items(Database::shared());
    let pipeline =
        Pipeline::new(&source, route).with("target = { schedule = '0 2 29 2 *', time_zone = 'Europe/Oslo' }");
    let mut run = start_with_items(&pipeline, &source);
    run.until_it_logs("-02-29T02:00:00+01:00[Europe/Oslo]");

    source.sql("INSERT INTO items VALUES (2, 'two')");
    assert!(pipeline.mirrors(&source, "public.items").is_err());
    pipeline.command("verify", &[]).succeeds().prints(&["equal, 2 rows"]);
    pipeline.command("refresh", &[]).succeeds();
    run.stop(Signal::TERM).succeeds();

    pipeline.configure("target.schedule = '*/2 * * * * *'");
    let mut run = pipeline.start();
    for id in [3, 4] {
        source.sql(&format!("INSERT INTO items VALUES ({id}, 'more')"));
        run.until(|| pipeline.mirrors(&source, "public.items"));
    }
    run.stop(Signal::TERM).succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
}
