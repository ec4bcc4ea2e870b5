//! Faults that come of a topic's or a registry's settings, and so fit no scenario file; and the changes to a topic
//! or its format that a scenario makes.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use tailrace_tests::{Database, Kafka, Pipeline, Registry, Route, ensure, eventually};

use crate::{assert_ok, with_items};

/// Each start of a scenario's pipeline takes the next, so that a topic comes to hold them all.
pub const FORMATS: [&str; 3] = [
    "kafka = { format = 'avro', json_schemas = true }",
    "kafka = { format = 'json', json_schemas = true }",
    "kafka = { format = 'json', json_schemas = false }",
];

pub fn repartition(topic: &str, count: usize) {
    let request = NewPartitions::new(topic, count);
    answer(admin().create_partitions([&request], &AdminOptions::new())).unwrap().remove(0).unwrap();
    await_partitions(topic, count);
}

fn admin() -> AdminClient<DefaultClientContext> {
    ClientConfig::new().set("bootstrap.servers", &Kafka::shared().brokers).create().unwrap()
}

fn answer<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    eventually(|| match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Ok(value),
        Poll::Pending => Err("the broker has not answered".into()),
    })
}

fn await_partitions(topic: &str, count: usize) {
    eventually(|| ensure(Kafka::shared().partitions(topic) as usize == count, format!("{topic} lacks partitions")));
}

#[test]
fn a_compacted_topic_is_refused() {
    let source = with_items(Database::shared());
    let topic = format!("{}.public.items", source.name);
    let request = NewTopic::new(&topic, 1, TopicReplication::Fixed(1)).set("cleanup.policy", "compact,delete");
    answer(admin().create_topics([&request], &AdminOptions::new())).unwrap().remove(0).unwrap();
    await_partitions(&topic, 1);

    let pipeline = Pipeline::new(&source, Route::Kafka);
    pipeline.check().exits(1).prints(&[&topic, "cleanup.policy"]);
    pipeline.run_once().fails(&[&topic, "cleanup.policy"]);
    assert!(Kafka::shared().messages(&topic, "read_uncommitted").is_empty());
}

#[test]
fn a_schema_that_the_registry_rejects_stops_the_pipeline_and_loses_nothing() {
    let (source, registry) = (with_items(Database::shared()), Registry::shared());
    let subject = format!("{}.public.items-value", source.name);
    let set_compatibility = |level: &str| {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let request = agent.put(format!("{}/config/{subject}", registry.url)).content_type("application/json");
        request.send(format!(r#"{{"compatibility": "{level}"}}"#)).unwrap();
    };
    let pipeline = Pipeline::new(&source, Route::Kafka).with(&format!("kafka.schema_registry = '{}'", registry.url));
    pipeline.run_once().succeeds();

    set_compatibility("BACKWARD");
    source.sql("ALTER TABLE items ALTER name TYPE int USING length(name); INSERT INTO items VALUES (2, 20)");
    pipeline.run_once().fails(&[&subject, "incompatible", "NONE"]);
    assert_ok(pipeline.query("SELECT * FROM public.items").and_then(|rows| rows.are(&["1 | one"])));

    set_compatibility("NONE");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
}
