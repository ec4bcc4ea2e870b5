//! Publications and topics: those that Tailrace makes, and those that an administrator gives it.

use rdkafka::Message;
use tailrace_tests::{Database, Kafka, Pipeline, Route, ensure, eventually};

use crate::{ITEMS, assert_ok, with_items};

/// A source whose role owns nothing and may only read, with the publication `given`.
fn administered(publication: &str) -> (Database, Pipeline) {
    let source = Database::shared();
    source.admin(&format!(
        "{ITEMS} CREATE TABLE others (id int PRIMARY KEY);
         GRANT SELECT ON items, others TO {0}; REVOKE CREATE ON DATABASE {0} FROM {0};
         CREATE PUBLICATION given {publication}",
        source.name
    ));
    let pipeline = Pipeline::new(&source, Route::Direct).with("source.publication = 'given'");
    (source, pipeline)
}

#[test]
fn a_whole_publication_is_used_and_never_dropped() {
    for publication in ["FOR TABLE items, others", "FOR ALL TABLES"] {
        let (source, pipeline) = administered(publication);
        let slot = format!("chosen_{}", source.name);
        pipeline.configure(&format!("source.slot = '{slot}'"));
        pipeline.check().succeeds();
        pipeline.run_once().succeeds();
        source.admin("INSERT INTO items VALUES (2, 'two'); DELETE FROM items WHERE id = 1");
        pipeline.run_once().succeeds();
        assert_ok(pipeline.mirrors(&source, "public.items"));
        assert_eq!(source.slots(), [slot]);

        pipeline.command("drop", &["--yes"]).succeeds();
        assert_eq!(source.slots(), [""; 0]);
        assert_eq!(source.publications(), ["given"]);
    }
}

#[test]
fn a_publication_that_omits_anything_is_refused() {
    for (publication, word) in [
        ("FOR TABLE items WHERE (id > 1), others", "items"),
        ("FOR TABLE items (id), others", "items"),
        ("FOR TABLE items", "others"),
        ("FOR TABLE items, others WITH (publish = 'insert, update, truncate')", "delete"),
        ("FOR TABLE items, others WITH (publish = 'insert, update, delete')", "truncate"),
    ] {
        let (source, pipeline) = administered(publication);
        pipeline.check().exits(1).prints(&["problem:", "given", word]);
        pipeline.run_once().fails(&["given", word]);
        assert_eq!(source.slots(), [""; 0]);
    }
}

#[test]
fn check_names_the_missing_topics_and_fix_creates_them() {
    let (source, kafka) = (with_items(Database::shared()), Kafka::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka);
    let topics =
        ["control", "public.items", "ranges", "schemas", "state"].map(|topic| format!("{}.{topic}", source.name));
    pipeline.check().prints(&topics.each_ref().map(String::as_str));
    assert_eq!(kafka.topics_of(&source.name), [""; 0]);

    pipeline.command("check", &["--fix"]).succeeds();
    eventually(|| ensure(kafka.topics_of(&source.name) == topics, format!("{:?}", kafka.topics_of(&source.name))));
}

#[test]
fn schemas_and_resume_state_never_expire() {
    let (source, kafka) = (with_items(Database::shared()), Kafka::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka).with(
        "transforms = [{ plugin = 'filter', at = 'stream', tables = ['public.items'], config = { where = 'id > 0' } }]",
    );
    pipeline.run_once().succeeds();

    let policy = |suffix| kafka.topic_setting(&format!("{}{suffix}", source.name), "cleanup.policy");
    for compacted in [".state", ".schemas", ".control", "-out.state", "-out.schemas"] {
        assert_eq!(policy(compacted), "compact", "{compacted}");
    }
    for uncompacted in [".ranges", ".public.items", "-out.ranges", "-out.public.items"] {
        assert_eq!(policy(uncompacted), "delete", "{uncompacted}");
    }
    assert_eq!(kafka.partitions(&format!("{}.public.items", source.name)), 1);
}

#[test]
fn a_topic_made_beforehand_is_used_as_it_is() {
    let (source, kafka) = (with_items(Database::shared()), Kafka::shared());
    let topic = format!("{}.public.items", source.name);
    kafka.create_topic(&topic, 3);
    source.sql("INSERT INTO items SELECT n, 'many' FROM generate_series(2, 100) n");
    let pipeline = Pipeline::new(&source, Route::Kafka);
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
    assert!(kafka.messages(&topic, "read_committed").iter().any(|message| message.partition() == 2));
}

#[test]
fn a_replication_factor_reaches_the_broker() {
    let source = with_items(Database::shared());
    // The broker is alone, so it has to refuse.
    Pipeline::new(&source, Route::Kafka).with("kafka.replication_factor = 3").run_once().fails(&["replication"]);
}
