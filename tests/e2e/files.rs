//! Files as the source, with no database.

use std::fs;
use std::process::Command;

use tailrace_tests::{Kafka, Pipeline, Process, Route, Signal, repository};

use crate::{assert_ok, on_both_routes};

fn embedded() -> Pipeline {
    let example = repository().join("examples/embedded");
    let pipeline = Pipeline::from_text(&fs::read_to_string(example.join("embedded.toml")).unwrap());
    Process::run(Command::new("cp").arg("-R").arg(example.join("data")).arg(pipeline.folder())).succeeds();
    pipeline
}

fn has(pipeline: &Pipeline, sql: &str, rows: &[&str]) -> Result<(), String> {
    pipeline.query(sql)?.are(rows)
}

#[test]
fn the_embedded_example_is_copied_once_and_again_when_its_settings_change() {
    let pipeline = embedded();
    pipeline.check().succeeds().never_mentions("warning");
    pipeline.run_once().succeeds();
    assert_ok(has(&pipeline, "FROM public.customers WHERE id = 1", &["1 | Ada Okafor | ada@example.com | 02134"]));
    // Order 2 enters the filter by an update that lacks its document.
    let orders = "SELECT id, status, total, doc_shipping_city FROM public.orders";
    assert_ok(has(
        &pipeline,
        orders,
        &["1 | shipped | 41.00 | Boston", "2 | paid | 18.00 | New York", "5 | paid | 19.00 | San Francisco"],
    ));
    assert_ok(has(
        &pipeline,
        "FROM public.orders_doc_items",
        &["1 | 0 | tea | 3", "1 | 1 | mug | 1", "2 | 0 | pot | 1", "5 | 0 | tea | 2"],
    ));
    pipeline.run_once().succeeds().never_mentions("copying");

    pipeline.configure("tables.'public.customers'.types.zip = 'int'");
    pipeline.run_once().succeeds().never_mentions("public.orders");
    assert_ok(has(&pipeline, "SELECT zip FROM public.customers WHERE id = 1", &["2134"]));
    pipeline.configure("tables.'public.customers'.types.name = 'int'");
    pipeline.check().exits(1).prints(&["customers.csv:2", "column name"]).never_mentions("Ada");
}

on_both_routes!(files_are_watched_and_every_command_works);
fn files_are_watched_and_every_command_works(route: Route) {
    let pipeline = embedded().with(&format!("name = 'files_{}'", std::process::id()));
    let pipeline = if route == Route::Kafka { pipeline.through(Kafka::shared()) } else { pipeline };
    let save = |text: &str| fs::write(pipeline.folder().join("data/customers.csv"), text).unwrap();
    let mut run = pipeline.start();
    run.until(|| has(&pipeline, "SELECT count(*) FROM public.customers", &["3"]));

    save("ssn,id\nx,7\nx,7\n");
    run.until_it_logs("customers.csv:3");
    assert_ok(has(&pipeline, "SELECT count(*) FROM public.customers", &["3"]));
    save("ssn,id\nx,7\n");
    run.until(|| has(&pipeline, "FROM public.customers", &["7"]));
    pipeline.command("refresh", &["--table", "public.orders"]).succeeds().prints(&["refreshed public.orders"]);
    pipeline
        .command("verify", &[])
        .succeeds()
        .prints(&["public.customers: equal, 1 rows", "public.orders: equal, 7 rows"]);
    pipeline.command("drop", &["--yes"]).fails(&["running"]);
    run.stop(Signal::TERM).succeeds();

    // The files are the same, so it is the stage that has to ask for the copy.
    pipeline.configure("transforms = []");
    pipeline.run_once().succeeds();
    assert_ok(has(&pipeline, "FROM public.customers", &["x | 7"]));
    pipeline.command("drop", &["--yes"]).succeeds().prints(&["removed"]);
}

on_both_routes!(a_secret_under_a_new_name_stops_the_run);
fn a_secret_under_a_new_name_stops_the_run(route: Route) {
    // Through Kafka, the sink has only the messages to tell it what kind of source this is.
    let (plugin, at) = if route == Route::Kafka { ("mask", "sink") } else { ("exclude-columns", "capture") };
    let pipeline = embedded().with(&format!("name = 'secrets_{}'", std::process::id()));
    let pipeline = if route == Route::Kafka { pipeline.through(Kafka::shared()) } else { pipeline };
    pipeline.configure(&format!(
        "transforms = [{{ plugin = '{plugin}', at = '{at}', tables = ['public.customers'], config.columns = ['ssn'] }}]"
    ));
    let mut run = pipeline.start();
    run.until(|| has(&pipeline, "SELECT count(*) FROM public.customers", &["3"]));
    fs::write(pipeline.folder().join("data/customers.csv"), "id,tax_id\n7,hush\n").unwrap();
    run.wait().fails(&["public.customers has no column \"ssn\""]);
    pipeline.run_once().fails(&["public.customers has no column \"ssn\""]);
    assert_ok(has(&pipeline, "SELECT count(*) FROM public.customers", &["3"]));
}

#[test]
fn a_table_whose_file_is_emptied_becomes_empty() {
    let pipeline = embedded();
    pipeline.run_once().succeeds();
    for file in fs::read_dir(pipeline.folder().join("data")).unwrap() {
        fs::write(file.unwrap().path(), "").unwrap();
    }
    pipeline.run_once().succeeds();
    for table in ["customers", "orders", "orders_doc_items"] {
        assert_ok(has(&pipeline, &format!("SELECT count(*) FROM public.{table}"), &["0"]));
    }
    pipeline.command("verify", &[]).succeeds().prints(&["public.orders: equal, 0 rows"]);
}

#[test]
fn what_query_writes_as_csv_reads_back_the_same() {
    let values = r#"SELECT 'a,"b"' || chr(13) || chr(10) AS text, '' AS empty, NULL::int AS nothing, -1.50 AS decimal,
        1e-300::double AS double, '-inf'::real AS real, '\x00a\x5C'::blob AS blob, date '0044-03-15 (BC)' AS date,
        time '01:02:03.4' AS time, timestamptz '2001-02-03 04:05:06.7Z' AS timestamptz, '{"a": 1}'::json AS json,
        interval '-14 months 1 day -00:00:01.5' AS interval, ['a b', 'it''s, \', '', NULL, 'NULL'] AS list"#;
    let types = ["decimal", "double", "real", "blob", "date", "interval", "time"].map(|ty| format!("{ty} = '{ty}'"));
    let pipeline = embedded();
    pipeline.run_once().succeeds();
    let csv = |sql| pipeline.command("query", &[sql, "--format", "csv"]).succeeds().stdout;
    let written = csv(values);
    fs::write(pipeline.folder().join("data/back.csv"), &written).unwrap();
    pipeline.configure(&format!("tables.'public.back'.types = {{ list = 'text[]', {} }}", types.join(", ")));
    pipeline.run_once().succeeds();
    assert_eq!(csv("FROM public.back"), written);
}
