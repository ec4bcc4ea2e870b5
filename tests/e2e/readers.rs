//! Several pipelines read the topics of one capture.

use tailrace_tests::{Database, Kafka, Pipeline, Signal, ensure};

use crate::{assert_ok, start_with_items, with_items};

fn capture_of(source: &Database) -> Pipeline {
    let (name, url) = (&source.name, source.url());
    Pipeline::from_text(&format!(
        "name = '{name}'\nsource = {{ type = 'postgres', url = '{url}', tables = ['public.*'] }}"
    ))
    .through(Kafka::shared())
}

fn reader_of(source: &Database, suffix: &str) -> Pipeline {
    let text = format!(
        "name = '{0}_{suffix}'
         source = {{ type = 'kafka', pipeline = '{0}' }}
         target = {{ type = 'duckdb', path = 'target.duckdb' }}",
        source.name
    );
    Pipeline::from_text(&text).through(Kafka::shared())
}

#[test]
fn each_reader_has_its_own_tables_and_checkpoint() {
    let (source, kafka) = (with_items(Database::shared()), Kafka::shared());
    source.sql("CREATE TABLE others (id int PRIMARY KEY); INSERT INTO others VALUES (7)");
    let (capture, early) = (capture_of(&source), reader_of(&source, "early"));
    early.run_once().fails(&["run the pipeline", &source.name]);
    assert_eq!(kafka.topics_of(&source.name), [""; 0]);
    let mut capturing = capture.start();
    capturing.until(|| ensure(early.check().status.success(), "the topics hold no table"));
    let mut reading = start_with_items(&early, &source);
    capture.command("query", &["SELECT 1"]).fails(&["no [target]"]);

    // The start of the journal is gone, so the late reader needs a copy, and waits for it.
    source.sql("INSERT INTO items VALUES (2, 'two')");
    reading.until(|| early.mirrors(&source, "public.items"));
    kafka.expire(&format!("{}.ranges", source.name));
    let late = reader_of(&source, "late").with("source.tables = ['public.itmes']");
    late.check().exits(1).prints(&["did you mean public.items"]);
    late.configure("source.tables = ['public.items']\ntables.'public.items'.types.id = 'text'");
    late.run_once().succeeds();
    assert_ok(late.query("SELECT id || name FROM public.items").and_then(|rows| rows.are(&["1one", "2two"])));
    assert!(late.query("SELECT * FROM public.others").is_err());

    late.configure("source.tables = ['public.others']");
    source.sql("DELETE FROM items WHERE id = 1");
    late.command("refresh", &[])
        .succeeds()
        .prints(&["refreshed public.others"])
        .never_mentions("refreshed public.items");
    assert_ok(late.mirrors(&source, "public.others"));
    late.command("verify", &[]).fails(&["--capture", &source.name]);
    let file = capture.folder().join("pipeline.toml");
    late.command("verify", &["--capture", file.to_str().unwrap()]).succeeds().prints(&["public.others: equal"]);

    let topics = kafka.topics_of(&source.name);
    late.command("drop", &["--yes"]).succeeds().prints(&["checkpoint"]).never_mentions("topic");
    assert_eq!(kafka.topics_of(&source.name), topics);
    source.sql("INSERT INTO others VALUES (8)");
    reading.until(|| early.mirrors(&source, "public.others"));
    assert_ok(early.mirrors(&source, "public.items"));
    reading.stop(Signal::TERM).succeeds();
    capturing.stop(Signal::TERM).succeeds();
}

#[test]
#[ignore = "`make e2e` runs it"]
fn a_reader_takes_the_stream_stage_and_adds_transforms() {
    let source = with_items(Database::shared());
    source.sql("INSERT INTO items VALUES (2, 'two'), (3, 'three')");
    let filter = |at, condition| {
        format!("transforms = [{{ plugin = 'filter', at = '{at}', tables = ['*'], config.where = '{condition}' }}]")
    };
    let capture = capture_of(&source).with(&filter("stream", "id > 1"));
    capture.run_once().succeeds();
    let reader = reader_of(&source, "out").with("source.stage = 'stream'").with(&filter("capture", "id < 3"));
    reader.check().succeeds();
    reader.run_once().succeeds();
    assert_ok(reader.query("SELECT name FROM public.items").and_then(|rows| rows.are(&["two"])));

    reader.configure(&filter("sink", "id > 2"));
    reader.run_once().fails(&["public.items", "capture"]);
    let mut capturing = capture.start();
    let mut reading = reader.start();
    reading.until(|| reader.query("SELECT name FROM public.items")?.are(&["three"]));
    reader.command("refresh", &[]).succeeds();
    let file = capture.folder().join("pipeline.toml");
    reader.command("verify", &["--capture", file.to_str().unwrap()]).succeeds().prints(&["equal, 1 rows"]);
    reader.command("drop", &["--yes"]).fails(&["stop it first"]);
    capturing.assert_running();
    capture.command("refresh", &[]).succeeds().prints(&["no target"]);
}
