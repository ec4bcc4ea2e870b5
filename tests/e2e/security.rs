//! TLS, passwords and ACLs, towards each server.

use tailrace_tests::{
    Certificates, Database, Kafka, PASSWORD, Pipeline, Postgres, Registry, Route, SecureProxy, Signal, ensure,
    eventually,
};

use crate::{assert_ok, assert_untouched, start_with_items, with_items};

/// Tries each host and URL query. One that is accepted must carry a change; one that is refused must say these words.
fn try_connections(source: &Database, cases: &[(&str, String, Result<(), &str>)]) {
    let pipeline = Pipeline::new(source, Route::Direct);
    for (host, options, expected) in cases {
        println!("{host}?{options}");
        pipeline.configure(&format!("source.url = '{}?{options}'", source.url().replace("127.0.0.1", host)));
        source.sql("INSERT INTO items SELECT max(id) + 1, 'more' FROM items");
        let outcome = pipeline.run_once().never_mentions(PASSWORD);
        match expected {
            Ok(()) => {
                outcome.succeeds();
                assert_ok(pipeline.mirrors(source, "public.items"));
            }
            Err(words) => _ = outcome.fails(&[words]),
        }
    }
}

#[test]
fn sslmode_towards_a_server_that_wants_tls() {
    let Certificates { authority, stranger, .. } = Certificates::shared();
    let (certified, uncertified) = ("127.0.0.1", "localhost");
    try_connections(
        &with_items(Database::on(Postgres::start_with_tls())),
        &[
            (certified, "sslmode=disable".into(), Err("no encryption")),
            (certified, "sslmode=allow".into(), Ok(())),
            (certified, "sslmode=prefer".into(), Ok(())),
            (certified, "sslmode=require&channel_binding=require".into(), Ok(())),
            (certified, format!("sslmode=require&sslrootcert={stranger}"), Err("certificate")),
            (certified, format!("sslmode=verify-ca&sslrootcert={stranger}"), Err("certificate")),
            (uncertified, format!("sslmode=verify-ca&sslrootcert={authority}"), Ok(())),
            (uncertified, format!("sslmode=verify-full&sslrootcert={authority}"), Err("host name")),
            (certified, format!("sslmode=verify-full&sslrootcert={authority}"), Ok(())),
        ],
    );
}

#[test]
fn sslmode_towards_a_server_that_has_no_tls() {
    try_connections(
        &with_items(Database::shared()),
        &[
            ("127.0.0.1", "sslmode=require".into(), Err("SSL")),
            ("127.0.0.1", "sslmode=prefer".into(), Ok(())),
            ("127.0.0.1", "sslmode=disable".into(), Ok(())),
        ],
    );
}

#[test]
fn kafka_with_tls_sasl_and_the_least_acls() {
    let (source, kafka) = (with_items(Database::shared()), Kafka::start_secured());
    let Certificates { authority, stranger, .. } = Certificates::shared();
    let pipeline = Pipeline::new(&source, Route::Direct).through(&kafka).with(
        "transforms = [{ plugin = 'filter', at = 'stream', tables = ['public.items'], config = { where = 'id > 0' } }]",
    );
    let log_in = |password: &str, authority: &str| {
        pipeline.configure(&format!(
            "[kafka.properties]
             'security.protocol' = 'SASL_SSL'
             'ssl.ca.location' = '{authority}'
             'sasl.mechanism' = 'SCRAM-SHA-256'
             'sasl.username' = '{}'
             'sasl.password' = '{password}'",
            Kafka::USER
        ));
    };
    let named = |suffix| format!("{}{suffix}", source.name);

    log_in("open-barley", authority);
    pipeline.run_once().fails(&["authentication"]).never_mentions("open-barley");
    log_in(PASSWORD, stranger);
    pipeline.run_once().fails(&["certificate"]).never_mentions(PASSWORD);

    log_in(PASSWORD, authority);
    let check = pipeline.check().exits(1).never_mentions(PASSWORD);
    let topics = [".public.items", ".ranges", ".state", ".schemas", ".control", "-out.public.items", "-out.state"];
    check.prints(&topics.map(named).each_ref().map(String::as_str));

    let prefixes = [named("."), named("-out.")];
    let prefixes = prefixes.each_ref().map(String::as_str);
    kafka.allow(&["Create", "Read", "Write", "DescribeConfigs"], "topic", &prefixes);
    let words = ["group", &named(".sink"), &named(".stream"), "transactional", &named(".capture")];
    pipeline.check().exits(1).prints(&words);
    pipeline.run_once().fails(&words);
    assert_untouched(&source, &pipeline);

    kafka.allow(&["Read"], "group", &prefixes[..1]);
    kafka.allow(&["Write"], "transactional-id", &prefixes[..1]);
    let mut run = start_with_items(&pipeline, &source);
    source.sql("INSERT INTO items VALUES (2, 'two')");
    run.until(|| pipeline.mirrors(&source, "public.items"));
    run.stop(Signal::TERM).succeeds();
    pipeline.check().succeeds();

    kafka.allow(&["Delete"], "topic", &prefixes);
    pipeline.command("drop", &["--yes"]).succeeds();
    eventually(|| ensure(kafka.topics_of(&source.name).is_empty(), "topics are left"));
}

#[test]
fn a_registry_with_credentials_and_a_private_authority() {
    let source = with_items(Database::shared());
    let Certificates { authority, stranger, .. } = Certificates::shared();
    let pipeline = Pipeline::new(&source, Route::Kafka);
    let run_with = |password: &str, authority: &str| {
        pipeline.configure(&format!(
            "[kafka]
             schema_registry = '{}'
             schema_registry_user = '{}'
             schema_registry_password = '{password}'
             schema_registry_ca = '{authority}'",
            SecureProxy::shared().url,
            SecureProxy::USER
        ));
        pipeline.run_once().never_mentions(password)
    };

    run_with(PASSWORD, stranger).fails(&["registry", "certificate"]);
    run_with("open-barley", authority).fails(&["registry", "401"]);
    assert_untouched(&source, &pipeline);

    run_with(PASSWORD, authority).succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
    let versions = Registry::shared().get(&format!("/subjects/{}.public.items-value/versions", source.name));
    assert_eq!(versions, serde_json::json!([1]));
}
