//! Rows that a plugin or the target rejects wait in order, while the rest flows.

use rdkafka::Message;
use tailrace_tests::{Database, Kafka, Outcome, Pipeline, Process, Route, Signal, Target, ensure, repository};

use crate::{assert_ok, on_both_routes, target};

const QUARANTINE: &str = "target.on_error = 'quarantine'";
/// Too large to stay in its row, so an update of another column leaves it out.
const LARGE: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)";

#[track_caller]
fn quarantine(pipeline: &Pipeline, verb: &str, arguments: &[&str]) -> Outcome {
    Process::run(pipeline.tailrace().args(["quarantine", verb, "pipeline.toml"]).args(arguments))
}

fn cases(pipeline: &Pipeline) -> Vec<serde_json::Value> {
    let lines = quarantine(pipeline, "list", &["--json"]).succeeds().stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each case as its table and its number of changes.
fn holds(pipeline: &Pipeline, expected: &[&str]) -> Result<(), String> {
    let cases = cases(pipeline);
    let brief = |case: &serde_json::Value| format!("{} {}", &case["table"].as_str().unwrap()[7..], case["changes"]);
    let mut found: Vec<_> = cases.iter().map(brief).collect();
    found.sort();
    ensure(found == expected, format!("{cases:#?}"))
}

fn gives(pipeline: &Pipeline, query: &str, expected: &[&str]) -> Result<(), String> {
    pipeline.query(query)?.are(expected)
}

fn transform(plugin: &str, tables: &str, config: &str) -> String {
    format!("[[transforms]]\nplugin = '{plugin}'\ntables = [{tables}]\n{config}\n")
}

fn unruly(tables: &str, rest: &str) -> String {
    let plugin = repository().join("plugins/dist/unruly.wasm");
    transform(plugin.to_str().unwrap(), tables, &format!("config.misdeed = 'panic'\n{rest}"))
}

/// All that the stages have stored, with its earlier versions where those can be read.
fn states(pipeline: &Pipeline, source: &Database, route: Route) -> String {
    let mut states = pipeline.query("SELECT * FROM _tailrace.state").unwrap().lines.concat();
    let topics = if route == Route::Kafka { Kafka::shared().topics_of(&source.name) } else { Vec::new() };
    for topic in topics.iter().filter(|topic| topic.contains("state") || topic.ends_with("control")) {
        let messages = Kafka::shared().messages(topic, "read_uncommitted");
        states.extend(messages.iter().filter_map(Message::payload).map(String::from_utf8_lossy));
    }
    states
}

on_both_routes!(what_a_plugin_rejects);
fn what_a_plugin_rejects(route: Route) {
    let source = Database::shared();
    source.sql(&format!(
        "CREATE TABLE people (id int PRIMARY KEY, age text, bio text, name text, ssn text);
         INSERT INTO people VALUES (1, '30', '', '', ''), (2, 'old', {LARGE}, repeat('x', 12), repeat('z', 12));
         CREATE TABLE users (email text PRIMARY KEY, age text, city text, doc jsonb);
         ALTER TABLE users REPLICA IDENTITY FULL;
         INSERT INTO users VALUES (repeat('Q', 12), 'old', repeat('w', 12), json_build_object('a', 1, 'b', repeat('z', 12)));
         CREATE TABLE traps (id int PRIMARY KEY);
         INSERT INTO traps SELECT generate_series(1, 2000)"
    ));
    let transforms = [
        transform("cast", "'public.people', 'public.users'", "config.columns.age = 'integer'"),
        transform("exclude-columns", "'public.people'", "config.columns = ['ssn']"),
        transform(
            "mask",
            "'public.users'",
            "config = { columns = ['email'], method = 'hash', key = 'sixteen-or-more-bytes' }",
        ),
        transform("json-split", "'public.users'", "config = { column = 'doc', exclude = ['b'] }"),
        transform("exclude-columns", "'public.users'", "config.columns = ['city']\nat = 'sink'"),
        unruly("'public.traps'", "at = 'sink'"),
    ];
    let settings = format!("{QUARANTINE}\ntables.'public.people'.mode = 'append'\n{}", transforms.concat());
    let pipeline = Pipeline::new(&source, route).with(&settings);
    let mut run = pipeline.start();
    run.until(|| holds(&pipeline, &["people 1", "traps 1", "users 1"]));
    run.until(|| gives(&pipeline, "SELECT count(*), count(*) FILTER (id = 2) FROM public.traps", &["1999 | 0"]));
    let mut log = run.stop(Signal::KILL).stderr;

    // Mended, so that only the quarantine keeps these back.
    source.sql(
        "UPDATE people SET age = '41' WHERE id = 2; ALTER TABLE people ADD shoe int;
         UPDATE people SET id = 3 WHERE id = 2; UPDATE people SET age = '43', shoe = 9 WHERE id = 3;
         UPDATE people SET age = '31' WHERE id = 1; UPDATE people SET id = 0, age = 'moved' WHERE id = 1;
         UPDATE people SET age = '32' WHERE id = 0; UPDATE users SET age = '50'",
    );
    let mut run = pipeline.start();
    run.until(|| holds(&pipeline, &["people 2", "people 4", "traps 1", "users 2"]));
    run.until(|| gives(&pipeline, "SELECT id, age FROM public.people", &["1 | 30", "1 | 31"]));
    let listed = quarantine(&pipeline, "list", &[]).succeeds();
    let listed =
        listed.prints(&["public.people with id = 2, 4 changes", "cannot be cast", "a row of public.users", "too many"]);
    pipeline
        .command("verify", &[])
        .exits(1)
        .prints(&["public.traps with id = 2 is in quarantine"])
        .never_mentions("equal");
    let stored = states(&pipeline, &source, route);
    assert!(stored.contains("eHh4eHh4"), "the search cannot see held values");

    quarantine(&pipeline, "retry", &[]).exits(1).prints(&[
        "public.people with id = 2 went through",
        "public.users was superseded by a new copy",
        "public.traps with id = 2 is still held",
    ]);
    let order =
        "SELECT row_number() OVER (ORDER BY _order), _op, id, age, length(bio), shoe FROM public.people WHERE id > 1";
    let replayed = [
        "1 | insert | 2 | 41 | 9600 | NULL",
        "2 | delete | 2 | NULL | NULL | NULL",
        "3 | insert | 3 | 41 | 9600 | NULL",
        "4 | update | 3 | 43 | 9600 | 9",
    ];
    run.until(|| gives(&pipeline, order, &replayed));
    source.sql("DELETE FROM traps WHERE id = 2");
    run.until(|| holds(&pipeline, &["traps 2"]));
    log += &run.stop(Signal::TERM).stderr;
    quarantine(&pipeline, "retry", &["--table", "public.traps"]).succeeds().prints(&["went through"]);
    pipeline.command("verify", &[]).succeeds();

    let seen = [stored, states(&pipeline, &source, route), log, listed.stdout].concat();
    // As they are, and in base64.
    for secret in ["zzzzzz", "enp6enp6", "QQQQQQ", "UVFRUVFR", "wwwwww", "d3d3d3d3"] {
        assert!(!seen.contains(secret), "{secret} was stored or shown");
    }
}

#[test]
fn old_images_discards_truncates_and_the_limit() {
    let source = Database::shared();
    source.sql(&format!(
        "CREATE TABLE whole (id int PRIMARY KEY, n text); ALTER TABLE whole REPLICA IDENTITY FULL;
         CREATE TABLE keyless (n text); ALTER TABLE keyless REPLICA IDENTITY FULL;
         CREATE TABLE large (id int PRIMARY KEY, n text, body text); CREATE TABLE emptied (id int PRIMARY KEY, n text);
         INSERT INTO whole VALUES (1, 'a'), (2, 'b'); INSERT INTO keyless VALUES ('a'), ('b'), ('c'), ('4');
         INSERT INTO large VALUES (1, '1', {LARGE}); INSERT INTO emptied VALUES (1, 'a')"
    ));
    let pipeline =
        Pipeline::new(&source, Route::Direct).with(&transform("cast", "'public.*'", "config.columns.n = 'integer'"));
    pipeline.run_once().exits(2).fails(&["plugin cast", "cannot be cast"]);
    pipeline.configure(QUARANTINE);
    assert!(pipeline.run_once().succeeds().stderr.contains("6 rows are held"));
    source.sql(&format!(
        "UPDATE large SET n = 'a', body = 'new' || {LARGE}; UPDATE whole SET n = '1' WHERE id = 1;
         UPDATE keyless SET n = '1' WHERE n = 'a'; DELETE FROM keyless WHERE n = 'b';
         INSERT INTO emptied VALUES (2, 'b'); TRUNCATE emptied; INSERT INTO emptied VALUES (1, '1'), (2, '2')"
    ));
    pipeline.run_once().succeeds();
    assert_ok(holds(&pipeline, &["keyless 1", "keyless 2", "keyless 2", "large 1", "whole 1", "whole 2"]));
    quarantine(&pipeline, "retry", &[]).exits(1);
    assert_ok(holds(&pipeline, &["keyless 1", "large 1", "whole 1"]));
    let id = cases(&pipeline)[0]["id"].to_string();
    quarantine(&pipeline, "discard", &["--id", &id]).succeeds().prints(&["was discarded"]);
    quarantine(&pipeline, "discard", &["--id", &id]).exits(2).fails(&["there is no case"]);
    quarantine(&pipeline, "discard", &[]).succeeds();
    pipeline.command("verify", &[]).exits(1).prints(&[
        "cannot be transformed",
        "with id = 2",
        "emptied: equal, 2 rows",
    ]);

    source.sql(
        "UPDATE whole SET n = '2' WHERE id = 2; UPDATE keyless SET n = '3' WHERE n = 'c'; UPDATE large SET n = '2'",
    );
    let log = pipeline.run_once().succeeds().stderr;
    assert!(log.contains("copied public.large") && log.matches("copied public").count() == 1, "{log}");
    pipeline.command("verify", &[]).succeeds();

    source.sql("INSERT INTO emptied SELECT n, 'a' FROM generate_series(3, 20000) n");
    pipeline.run_once().exits(2).fails(&["limit of 1000 rows", "cannot be cast", "tailrace refresh"]);
}

fn what_the_target_rejects(kind: Target, route: Route, mode: &str) {
    let source = Database::shared();
    let pipeline = &Pipeline::new(&source, route).on(kind, &source).with(&format!("target.mode = '{mode}'"));
    let alter = |script| target::execute(pipeline, script);
    source.sql(
        "CREATE TABLE items (id int PRIMARY KEY, n int, code text); CREATE TABLE log (id int PRIMARY KEY, n int);
         INSERT INTO items VALUES (1, 1, 'a'), (2, -2, 'b'), (3, NULL, 'c'); INSERT INTO log VALUES (1, 1)",
    );
    alter(
        "CREATE SCHEMA IF NOT EXISTS public;
         CREATE TABLE public.items (id int PRIMARY KEY, n int NOT NULL CHECK (n > 0), code text UNIQUE);
         CREATE TABLE public.log (id int, n int CHECK (n > 0), _op text, _committed_at timestamptz, _order bigint)",
    );
    pipeline
        .configure("tables = { 'public.items'.create = false, 'public.log' = { create = false, mode = 'append' } }");
    pipeline.run_once().exits(2).fails(&["public.items with id = ", "constraint"]);
    pipeline.configure(QUARANTINE);
    assert!(pipeline.run_once().succeeds().stderr.contains("2 rows are held"));
    assert_ok(gives(pipeline, "SELECT id FROM public.items", &["1"]));

    source.sql(
        "UPDATE items SET n = 2 WHERE id = 2; INSERT INTO items VALUES (4, 4, 'same'), (5, 5, 'same'), (6, 6, 'f');
         UPDATE log SET n = 2; UPDATE log SET n = -3; UPDATE log SET n = 4; UPDATE log SET n = -5",
    );
    let mut run = pipeline.start();
    run.until(|| holds(pipeline, &["items 1", "items 1", "items 2", "log 3"]));
    run.stop(Signal::KILL);
    source.sql("UPDATE log SET n = 6; UPDATE log SET n = 7; UPDATE items SET code = id WHERE id IN (4, 5)");
    let mut run = pipeline.start();
    run.until(|| holds(pipeline, &["items 1", "items 2", "items 2", "log 5"]));
    let order = "SELECT string_agg(n::text, ' ' ORDER BY _order) FROM public.log";
    assert_ok(gives(pipeline, order, &["1 2"]));
    quarantine(pipeline, "retry", &[]).exits(1).prints(&["id = 2 went through", "id = 3 is still held"]);
    assert_ok(gives(pipeline, order, &["1 2 4 6 7"]));
    assert_ok(holds(pipeline, &["items 1"]));
    run.stop(Signal::TERM);

    alter("ALTER TABLE public.items ALTER n DROP NOT NULL");
    quarantine(pipeline, "retry", &[]).succeeds().prints(&["id = 3 went through"]);
    pipeline.command("verify", &[]).succeeds();
}

#[test]
fn what_duckdb_rejects() {
    what_the_target_rejects(Target::Duckdb, Route::Direct, "burst");
}

#[test]
fn what_postgres_rejects_continuously() {
    what_the_target_rejects(Target::Postgres, Route::Direct, "continuous");
}

#[test]
#[ignore = "`make e2e` runs it"]
fn what_postgres_rejects_in_bursts_from_kafka() {
    what_the_target_rejects(Target::Postgres, Route::Kafka, "burst");
}

#[test]
#[ignore = "`make e2e` runs it"]
fn foreign_keys_and_the_limit_in_postgres() {
    for mode in ["burst", "continuous"] {
        let source = Database::shared();
        source.sql("CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE children (id int PRIMARY KEY, parent int)");
        let pipeline = Pipeline::new(&source, Route::Direct).on(Target::Postgres, &source).with(&format!(
            "target = {{ mode = '{mode}', on_error = 'quarantine' }}
             tables = {{ 'public.parents'.create = false, 'public.children'.create = false }}"
        ));
        target::execute(
            &pipeline,
            "CREATE TABLE parents (id int PRIMARY KEY CONSTRAINT positive CHECK (id > 0));
             CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED)",
        );
        pipeline.run_once().succeeds();
        source.sql("INSERT INTO parents VALUES (-1), (2); INSERT INTO children VALUES (1, -1), (2, 2)");
        pipeline.run_once().succeeds();
        assert_ok(holds(&pipeline, &["children 1", "parents 1"]));
        target::execute(&pipeline, "ALTER TABLE parents DROP CONSTRAINT positive");
        quarantine(&pipeline, "retry", &[]).succeeds();
        pipeline.command("verify", &[]).succeeds();
        source.sql("INSERT INTO children SELECT n, 0 FROM generate_series(3, 20000) n");
        pipeline.run_once().exits(2).fails(&["limit of 1000 rows", "foreign key"]);
    }
}

/// A table `t` from a file, in which `cast` rejects any `age` that is no number.
fn from_file(rows: &str, settings: &str) -> Pipeline {
    let pipeline = Pipeline::from_text(
        "name = 'file'\nsource = { type = 'file', path = 't.csv' }\ntarget = { type = 'duckdb', path = 'target.duckdb' }",
    );
    std::fs::write(pipeline.folder().join("t.csv"), rows).unwrap();
    let cast = transform("cast", "'public.t'", "config.columns.age = 'integer'");
    pipeline.with(QUARANTINE).with(&(cast + settings))
}

#[test]
fn a_new_copy_does_not_take_a_rejected_row_for_deleted() {
    let pipeline = from_file("id,age\n1,5\n2,x\n", "[tables.'public.t']\nkey = ['id']\nmode = 'soft-delete'");
    pipeline.run_once().succeeds();
    std::fs::write(pipeline.folder().join("t.csv"), "id,age\n1,y\n2,6\n").unwrap();
    pipeline.run_once().fails(&["would take it for deleted", "id = 1"]);
    assert_ok(gives(&pipeline, "SELECT id, age, _deleted FROM public.t", &["1 | 5 | false"]));
}

#[test]
fn a_keyless_case_does_not_depend_on_an_excluded_value() {
    let keys = ["1234", "9876"].map(|ssn| {
        let exclude = transform("exclude-columns", "'public.t'", "config.columns = ['ssn']");
        let pipeline = from_file(&format!("age,ssn\nx,{ssn}\n"), &exclude);
        pipeline.run_once().succeeds();
        pipeline.query("SELECT value ->> 'keys' FROM _tailrace.state WHERE entry LIKE 'quarantine/%'").unwrap().lines
    });
    assert!(keys[0].len() == 1 && keys[0][0].starts_with('[') && keys[0] == keys[1], "{keys:?}");
}
