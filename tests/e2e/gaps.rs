//! Changes that Kafka loses before they are read are made up for by a copy.

use std::fs;

use tailrace_tests::{Database, Kafka, Pipeline, Route};

use crate::{assert_ok, start_with_items, with_items};

const STREAM: &str =
    "transforms = [{ plugin = 'filter', at = 'stream', tables = ['public.*'], config = { where = 'id > 0' } }]";

/// Captures changes that the later stages have not read, lets `lose` at the topics, and then runs all stages.
fn heals(config: &str, lose: impl FnOnce(&Kafka, &dyn Fn(&str) -> String, &Pipeline)) {
    let source = with_items(Database::shared());
    source.sql("CREATE TABLE doomed (id int PRIMARY KEY)");
    let pipeline = Pipeline::new(&source, Route::Kafka).with(config);
    pipeline.run_once().succeeds();
    source.sql("DELETE FROM items; INSERT INTO items VALUES (2, 'two'); DROP TABLE doomed");
    source.sql("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (7)");
    pipeline.command("run", &["--once", "--stage", "capture"]).succeeds();

    lose(Kafka::shared(), &|suffix| format!("{}.{suffix}", source.name), &pipeline);
    // Enough to cover the lost offsets, if the topic starts again.
    source.sql("INSERT INTO items SELECT n, 'more' FROM generate_series(3, 20) n");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items").and(pipeline.mirrors(&source, "public.late")));

    source.sql("DELETE FROM items WHERE id > 5");
    pipeline.run_once().succeeds().never_mentions("copying");
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

#[test]
fn a_tables_topic_expires() {
    heals("", |kafka, topic, _| kafka.expire(&topic("public.items")));
}

#[test]
fn a_tables_topic_is_deleted() {
    heals("", |kafka, topic, _| kafka.delete_topic(&topic("public.items")));
}

#[test]
fn a_quiet_tables_topic_is_deleted() {
    heals("", |kafka, topic, _| kafka.delete_topic(&topic("public.late")));
}

#[test]
fn the_journal_expires_before_the_stream_stage() {
    heals(STREAM, |kafka, topic, _| kafka.expire(&topic("ranges")));
}

#[test]
fn the_journal_is_deleted() {
    heals("", |kafka, topic, _| kafka.delete_topic(&topic("ranges")));
}

#[test]
fn captures_state_is_deleted() {
    heals(STREAM, |kafka, topic, _| kafka.delete_topic(&topic("state")));
}

#[test]
fn a_new_target_comes_after_the_first_load_has_expired() {
    heals("", |kafka, topic, pipeline| {
        kafka.expire(&topic("ranges"));
        fs::remove_file(pipeline.folder().join("target.duckdb")).unwrap();
    });
}

#[test]
fn a_sink_alone_says_that_it_is_behind() {
    heals("", |kafka, topic, pipeline| {
        kafka.expire(&topic("ranges"));
        pipeline.command("run", &["--once", "--stage", "sink"]).fails(&["expired", "capture"]);
    });
}

#[test]
fn a_sink_alone_notices_a_journal_that_is_gone() {
    heals("", |kafka, topic, pipeline| {
        kafka.delete_topic(&topic("ranges"));
        pipeline.command("run", &["--once", "--stage", "sink"]).fails(&["deleted", "capture"]);
    });
}

#[test]
fn rows_from_before_an_exclusion_moved_to_capture_are_not_replayed() {
    let exclusion = |at| {
        format!(
            "transforms = [{{ plugin = 'exclude-columns', at = '{at}', tables = ['public.items'], \
             config.columns = ['name'] }}]"
        )
    };
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka).with(&exclusion("stream"));
    let has_only_the_id = || assert_ok(pipeline.query("SELECT * FROM public.items").and_then(|rows| rows.are(&["1"])));
    pipeline.run_once().succeeds();
    pipeline.configure(&exclusion("capture"));
    pipeline.command("run", &["--once", "--stage", "sink"]).fails(&["capture"]);
    has_only_the_id();

    fs::remove_file(pipeline.folder().join("target.duckdb")).unwrap();
    pipeline.command("run", &["--once", "--stage", "sink"]).fails(&["other transforms"]);
    pipeline.run_once().succeeds();
    has_only_the_id();
    pipeline.configure(&exclusion("stream"));
    pipeline.run_once().succeeds();
    has_only_the_id();
}

#[test]
fn drop_frees_the_slot_while_kafka_is_down() {
    let (source, kafka) = (with_items(Database::shared()), Kafka::start());
    let pipeline = Pipeline::new(&source, Route::Direct).through(&kafka);
    pipeline.run_once().succeeds();
    drop(kafka);
    pipeline.command("drop", &["--yes"]).fails(&["Kafka", "run this again"]);
    assert_eq!(source.slots(), [""; 0]);
}

#[test]
fn a_topic_is_deleted_under_a_running_pipeline() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka);
    let mut run = start_with_items(&pipeline, &source);
    Kafka::shared().delete_topic(&format!("{}.public.items", source.name));
    source.sql("INSERT INTO items VALUES (2, 'two')");
    run.until(|| pipeline.mirrors(&source, "public.items"));
}
