//! `init`, `query`, `drop` and stopping.

use std::fs;

use serde_json::{Value, json};
use tailrace_tests::{Database, Kafka, PASSWORD, Pipeline, Process, Route, Signal, ensure, eventually};

use crate::{assert_ok, assert_untouched, on_both_routes, start_with_items, with_items};

#[test]
fn init_writes_a_file_that_runs_and_holds_no_password() {
    let source = with_items(Database::shared());
    let blank = Pipeline::from_text("");
    let init = Process::run(blank.tailrace().args(["init", &source.url(), "--name", &source.name]));
    let init = init.succeeds().never_mentions(PASSWORD);
    assert_untouched(&source, &blank);

    let text = fs::read_to_string(blank.folder().join(format!("{}.toml", source.name))).unwrap();
    assert!(!text.contains(PASSWORD), "{text}");
    let config: toml::Table = text.parse().unwrap();
    let variable = config["source"]["url"].as_str().unwrap().trim_start_matches("${").trim_end_matches('}');
    assert!(init.stdout.contains(variable) || init.stderr.contains(variable), "{variable} is not named: {init}");

    Pipeline::from_text(&text).run_once().fails(&[variable]);
    let pipeline = Pipeline::from_text(&text).with_variable(variable, &source.url());
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

#[test]
fn init_overwrites_nothing() {
    let source = with_items(Database::shared());
    let blank = Pipeline::from_text("");
    let init = || Process::run(blank.tailrace().args(["init", &source.url(), "--output", "mine.toml"]));
    init().succeeds();
    let file = blank.folder().join("mine.toml");
    assert!(file.exists());

    fs::write(&file, "# edited").unwrap();
    init().fails(&["mine.toml"]);
    assert_eq!(fs::read_to_string(file).unwrap(), "# edited");
}

#[test]
fn query_has_three_formats() {
    let source = with_items(Database::shared());
    source.sql(r#"INSERT INTO items VALUES (2, NULL), (3, ''), (4, 'a,"b"')"#);
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    let sql = "SELECT id, name, id > 2 AS late FROM public.items ORDER BY id";
    let in_format = |format| pipeline.command("query", &[sql, "--format", format]).succeeds().stdout;

    assert_eq!(in_format("csv"), "id,name,late\n1,one,false\n2,,false\n3,\"\",true\n4,\"a,\"\"b\"\"\",true\n");
    let objects: Vec<Value> = in_format("jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        objects,
        [
            json!({"id": 1, "name": "one", "late": false}),
            json!({"id": 2, "name": null, "late": false}),
            json!({"id": 3, "name": "", "late": true}),
            json!({"id": 4, "name": "a,\"b\"", "late": true}),
        ]
    );
    let by_default = pipeline.command("query", &[sql]).succeeds().prints(&["late", "one", "true"]);
    assert_eq!(by_default.stdout, in_format("table"));

    pipeline.command("query", &["SELECT nonesuch FROM public.items"]).fails(&["nonesuch"]);
}

#[test]
fn paths_are_relative_to_the_file() {
    let source = with_items(Database::shared());
    let (pipeline, elsewhere) = (Pipeline::new(&source, Route::Direct), Pipeline::from_text(""));
    Process::run(elsewhere.tailrace().args(["run", "--once"]).arg(pipeline.folder().join("pipeline.toml"))).succeeds();
    assert!(!elsewhere.folder().join("target.duckdb").exists());
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

on_both_routes!(drop_removes_what_run_made_and_keeps_the_target);
fn drop_removes_what_run_made_and_keeps_the_target(route: Route) {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, route);
    pipeline.run_once().succeeds();
    let own = [format!("tailrace_{}", source.name)];
    let topics = || if route == Route::Kafka { Kafka::shared().topics_of(&source.name) } else { Vec::new() };

    let unconfirmed = pipeline.command("drop", &[]);
    assert!(unconfirmed.to_string().contains(&own[0]), "it does not list what it would remove: {unconfirmed}");
    assert_eq!(source.slots(), own);
    assert_eq!(source.publications(), own);
    assert_eq!(topics().is_empty(), route == Route::Direct);

    pipeline.command("drop", &["--yes"]).succeeds();
    assert_eq!(source.slots(), [""; 0]);
    assert_eq!(source.publications(), [""; 0]);
    eventually(|| ensure(topics().is_empty(), format!("{:?} are left", topics())));
    assert_ok(pipeline.mirrors(&source, "public.items"));
}

on_both_routes!(a_signal_stops_it_cleanly);
fn a_signal_stops_it_cleanly(route: Route) {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, route);
    for signal in [Signal::INT, Signal::TERM] {
        source.sql("INSERT INTO items SELECT max(id) + 1, 'more' FROM items");
        start_with_items(&pipeline, &source).stop(signal).succeeds().never_mentions("error:");
        assert_ok(pipeline.mirrors(&source, "public.items"));
    }
}

#[test]
fn a_plugin_loads_from_a_file_and_its_failure_names_the_row() {
    let source = with_items(Database::shared());
    let transform =
        "transforms = [{ plugin = 'mine.wasm', tables = ['public.items'], config = { where = '6 / id > 2' } }]";
    let pipeline = Pipeline::new(&source, Route::Direct).with(transform);
    let module = tailrace_tests::repository().join("plugins/dist/filter.wasm");
    fs::copy(module, pipeline.folder().join("mine.wasm")).unwrap();
    pipeline.run_once().succeeds();

    source.sql("INSERT INTO items VALUES (2, 'kept'), (3, 'filtered')");
    pipeline.run_once().succeeds();
    source.sql("INSERT INTO items VALUES (0, 'private')");
    pipeline.run_once().fails(&["mine.wasm", "public.items", "id = 0", "divides by zero"]).never_mentions("private");
    assert_ok(pipeline.query("SELECT id FROM public.items").and_then(|rows| rows.are(&["1", "2"])));
}
