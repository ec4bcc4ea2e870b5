//! The topics as another consumer reads them, with Avro's reference library or a general parser of JSON.

use std::fs;

use apache_avro::Schema;
use apache_avro::rabin::Rabin;
use apache_avro::reader::datum::GenericDatumReader;
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedMessage};
use serde_json::{Value, json};
use tailrace_tests::{Database, Kafka, Pipeline, Registry, Route};

use crate::{assert_ok, with_items};

/// Where a consumer finds the schema of a message.
enum Schemas {
    /// The messages of a pipeline's schema topic.
    Topic(Vec<OwnedMessage>),
    Registry,
    /// In the message itself, which is JSON.
    Beside,
}

impl Schemas {
    fn of(pipeline: &str) -> Self {
        Self::Topic(committed(&format!("{pipeline}.schemas")))
    }

    /// A key or value as JSON, in which an absent one is null.
    fn decode(&self, bytes: Option<&[u8]>) -> Value {
        let Some(bytes) = bytes else { return Value::Null };
        if let Self::Beside = self {
            return parse(bytes)["payload"].take();
        }
        let (schema, mut datum) = self.unframe(bytes);
        let value = GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut datum).unwrap();
        assert!(datum.is_empty(), "{} bytes follow {value:?}", datum.len());
        value.try_into().unwrap()
    }

    /// The full name of a value's schema, and the names of its fields.
    fn outline(&self, bytes: &[u8]) -> (String, Vec<String>) {
        if let Self::Beside = self {
            let (schema, text) = (&parse(bytes)["schema"], |name: &Value| name.as_str().unwrap().to_string());
            let fields = schema["fields"].as_array().unwrap().iter().map(|field| text(&field["field"]));
            return (text(&schema["name"]), fields.collect());
        }
        let Schema::Record(record) = self.unframe(bytes).0 else { panic!("not a record") };
        (record.name.fullname(None), record.fields.into_iter().map(|field| field.name).collect())
    }

    fn unframe<'a>(&self, bytes: &'a [u8]) -> (Schema, &'a [u8]) {
        match (self, bytes) {
            (Self::Topic(schemas), [0xC3, 0x01, rest @ ..]) => {
                let (fingerprint, datum) = rest.split_at(8);
                let key: String = fingerprint.iter().map(|byte| format!("{byte:02x}")).collect();
                let message = schemas.iter().find(|message| message.key() == Some(key.as_bytes()));
                let text = message.expect("the schema is not on the topic").payload_view().unwrap().unwrap();
                let schema = Schema::parse_str(text).unwrap();
                assert_eq!(schema.fingerprint::<Rabin>().bytes, fingerprint);
                (schema, datum)
            }
            (Self::Registry, [0, rest @ ..]) => {
                let (id, datum) = rest.split_first_chunk().unwrap();
                let entry = Registry::shared().get(&format!("/schemas/ids/{}", u32::from_be_bytes(*id)));
                (Schema::parse_str(entry["schema"].as_str().unwrap()).unwrap(), datum)
            }
            _ => panic!("wrong framing: {bytes:02x?}"),
        }
    }
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

fn committed(topic: &str) -> Vec<OwnedMessage> {
    Kafka::shared().messages(topic, "read_committed")
}

fn has_header(message: &OwnedMessage, name: &str) -> bool {
    message.headers().is_some_and(|headers| headers.iter().any(|header| header.key == name))
}

/// Makes each kind of change, and finds it in Debezium's envelope.
fn assert_envelopes(source: &Database, pipeline: &Pipeline, schemas: impl FnOnce() -> Schemas) {
    pipeline.run_once().succeeds();
    source.sql(
        "INSERT INTO items VALUES (2, NULL); UPDATE items SET name = 'two' WHERE id = 2; DELETE FROM items WHERE id = 1;
         UPDATE items SET id = 3; TRUNCATE items; INSERT INTO items VALUES (4, 'four')",
    );
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(source, "public.items"));

    let (schemas, messages) = (schemas(), committed(&format!("{}.public.items", source.name)));
    let values: Vec<Value> = messages.iter().map(|message| schemas.decode(message.payload())).collect();
    let changes = messages.iter().zip(&values).map(|(message, value)| match value {
        Value::Null => json!(["tombstone", schemas.decode(message.key())]),
        _ if value["op"] == "d" => json!(["d", schemas.decode(message.key()), value["before"]["id"], value["after"]]),
        _ => json!([value["op"], schemas.decode(message.key()), value["after"]]),
    });
    let expected = json!([
        ["r", {"id": 1}, {"id": 1, "name": "one"}],
        ["c", {"id": 2}, {"id": 2, "name": null}],
        ["u", {"id": 2}, {"id": 2, "name": "two"}],
        ["d", {"id": 1}, 1, null],
        ["tombstone", {"id": 1}],
        ["d", {"id": 2}, 2, null],
        ["tombstone", {"id": 2}],
        ["c", {"id": 3}, {"id": 3, "name": "two"}],
        ["t", null, null],
        ["c", {"id": 4}, {"id": 4, "name": "four"}],
    ]);
    assert_eq!(changes.collect::<Value>(), expected);
    assert!(has_header(&messages[5], "__debezium.newkey") && has_header(&messages[7], "__debezium.oldkey"));

    let (name, fields) = schemas.outline(messages[1].payload().unwrap());
    assert_eq!(fields, ["tailrace", "before", "after", "source", "transaction", "op", "ts_ms", "ts_us", "ts_ns"]);
    assert!(name.starts_with(&format!("{}.public.items.", source.name)) && name.ends_with(".Envelope"), "{name}");

    let (inserted, updated) = (&values[1]["source"], &values[2]["source"]);
    let origin = ["connector", "name", "db", "schema", "table"].map(|field| inserted[field].as_str().unwrap());
    assert_eq!(origin, ["postgresql", &source.name, &source.name, "public", "items"]);
    assert!(inserted["lsn"].as_i64().unwrap() < updated["lsn"].as_i64().unwrap());
    let now: i64 = source.value("SELECT (extract(epoch FROM now()) * 1000)::bigint").parse().unwrap();
    for time in [&inserted["ts_ms"], &values[1]["ts_ms"]] {
        assert!((now - 3_600_000..=now).contains(&time.as_i64().unwrap()), "{time} is not recent");
    }
}

#[test]
fn envelopes_without_a_registry() {
    let source = with_items(Database::shared());
    assert_envelopes(&source, &Pipeline::new(&source, Route::Kafka), || Schemas::of(&source.name));
}

#[test]
fn envelopes_with_a_registry() {
    let (source, registry) = (with_items(Database::shared()), Registry::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka).with(&format!("kafka.schema_registry = '{}'", registry.url));
    assert_envelopes(&source, &pipeline, || Schemas::Registry);
    assert!(!Kafka::shared().topics_of(&source.name).contains(&format!("{}.schemas", source.name)));

    // A new shape is a new version of the same subject.
    let subject = format!("{}.public.items", source.name);
    assert_eq!(registry.get(&format!("/subjects/{subject}-key/versions")), json!([1]));
    source.sql("ALTER TABLE items ADD price int; INSERT INTO items VALUES (5, 'five', 50)");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
    assert_eq!(registry.get(&format!("/subjects/{subject}-value/versions")), json!([1, 2]));
}

#[test]
fn envelopes_in_json() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka).with("kafka.format = 'json'");
    assert_envelopes(&source, &pipeline, || Schemas::Beside);
    assert!(!Kafka::shared().topics_of(&source.name).contains(&format!("{}.schemas", source.name)));

    pipeline.configure("kafka.json_schemas = false");
    source.sql("UPDATE items SET name = 'bare'");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));

    // The change of setting has copied nothing again.
    let messages = committed(&format!("{}.public.items", source.name));
    let [.., moved, _, _, bare] = &messages[..] else { panic!("too few messages") };
    assert_eq!(messages.len(), 11);
    let fields = r#"[{"type":"int32","optional":false,"field":"id"}]"#;
    let schema = format!(r#"{{"type":"struct","fields":{fields},"optional":false,"name":"{}.Key"}}"#, moved.topic());
    assert_eq!(moved.key_view(), Some(Ok(&*format!(r#"{{"schema":{schema},"payload":{{"id":3}}}}"#))));
    assert_eq!(moved.headers().unwrap().get(0).value, Some(&br#"{"id":2}"#[..]));
    assert_eq!(bare.key_view(), Some(Ok(r#"{"id":4}"#)));
    assert_eq!(parse(bare.payload().unwrap())["after"], json!({"id": 4, "name": "bare"}));

    pipeline.configure("kafka.schema_registry = 'unused'");
    pipeline.run_once().fails(&["pipeline.toml", "uses no registry"]);
    pipeline.configure("kafka.format = 'avro'");
    pipeline.run_once().fails(&["pipeline.toml", "`json_schemas` is for JSON"]);
}

#[test]
fn an_unchanged_large_value_is_debeziums_placeholder() {
    let source = Database::shared();
    source.sql(
        "CREATE TABLE notes (id int PRIMARY KEY, n int, body text); ALTER TABLE notes ALTER body SET STORAGE EXTERNAL;
         INSERT INTO notes VALUES (1, 0, repeat('q', 5000))",
    );
    let pipeline = Pipeline::new(&source, Route::Kafka);
    pipeline.run_once().succeeds();
    source.sql("UPDATE notes SET n = 1");
    pipeline.run_once().succeeds();

    let update = committed(&format!("{}.public.notes", source.name)).pop().unwrap();
    let after = &Schemas::of(&source.name).decode(update.payload())["after"];
    assert_eq!(*after, json!({"id": 1, "n": 1, "body": "__debezium_unavailable_value"}));
}

#[test]
fn keys_are_partitioned_as_javas_producer_would() {
    let source = with_items(Database::shared());
    source.sql("INSERT INTO items SELECT n, 'many' FROM generate_series(2, 200) n");
    let pipeline = Pipeline::new(&source, Route::Kafka).with("kafka.partitions = 5");
    pipeline.run_once().succeeds();
    source.sql("DELETE FROM items WHERE id > 100");
    pipeline.run_once().succeeds();

    let messages = committed(&format!("{}.public.items", source.name));
    assert_eq!(messages.len(), 200 + 2 * 100);
    for message in messages {
        let hash = murmur2::murmur2(message.key().unwrap(), murmur2::KAFKA_SEED) & 0x7fff_ffff;
        assert_eq!(message.partition(), hash as i32 % 5);
    }
}

#[test]
fn an_excluded_value_is_nowhere() {
    let source = Database::shared();
    source.sql(
        "CREATE TABLE people (id int PRIMARY KEY, name text, ssn text); ALTER TABLE people REPLICA IDENTITY FULL;
         INSERT INTO people VALUES (1, 'visible-1', 'classified-1'), (2, 'visible-2', 'classified-2')",
    );
    let pipeline = Pipeline::new(&source, Route::Kafka).with(
        "transforms = [
             { plugin = 'exclude-columns', tables = ['public.people'], config = { columns = ['ssn'] } },
             { plugin = 'filter', at = 'stream', tables = ['public.people'], config = { where = 'id > 0' } },
         ]",
    );
    pipeline.run_once().succeeds().never_mentions("classified");
    source.sql(
        "INSERT INTO people VALUES (3, 'visible-3', 'classified-3');
         UPDATE people SET ssn = 'classified-4' WHERE id = 1;
         UPDATE people SET id = 5 WHERE id = 3; DELETE FROM people WHERE id = 2",
    );
    pipeline.run_once().succeeds().never_mentions("classified");

    let holds = |bytes: &[u8], word: &str| bytes.windows(word.len()).any(|window| window == word.as_bytes());
    let topics_with = |word: &str| {
        let mut topics = Kafka::shared().topics_of(&source.name);
        topics.retain(|topic| {
            Kafka::shared().messages(topic, "read_uncommitted").iter().any(|message| {
                let headers = message.headers().into_iter().flat_map(Headers::iter).map(|header| header.value);
                headers.chain([message.key(), message.payload()]).flatten().any(|bytes| holds(bytes, word))
            })
        });
        topics
    };
    // The search does find what is there.
    assert_eq!(topics_with("visible-3"), ["-out", ""].map(|stage| format!("{}{stage}.public.people", source.name)));
    assert_eq!(topics_with("classified"), [""; 0]);
    assert!(!holds(&fs::read(pipeline.folder().join("target.duckdb")).unwrap(), "classified"));
}
