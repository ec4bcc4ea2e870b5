//! Transforms that come after one that splits a table.

use std::fs;

use tailrace_tests::{Kafka, Pipeline, Process};

use crate::assert_ok;

const ROUTE: &str = "{ plugin = 'route', tables = ['public.t'], config.routes = [{ table = 'eu', where = 'eu' }] }";
const SPLIT: &str = "{ plugin = 'json-split', tables = ['public.t'], config.column = 'doc' }";
const HASH: &str = "{ plugin = 'mask', tables = ['public.t'], config = { columns = ['id'], method = 'hash', key = '0123456789abcdef' } }";

fn people() -> Pipeline {
    let pipeline = Pipeline::from_text(
        "name = 'people'\nsource = { type = 'file', path = 't.jsonl' }\ntables.'public.t'.key = ['id']
         target = { type = 'duckdb', path = 'people.duckdb' }",
    );
    let row = r#"{"id":7654321,"eu":true,"ssn":"hush","doc":{"kids":[{"name":"Bo"}]}}"#;
    fs::write(pipeline.folder().join("t.jsonl"), row).unwrap();
    pipeline
}

fn chain<'a>(pipeline: &'a Pipeline, transforms: &[&str]) -> &'a Pipeline {
    pipeline.configure(&format!("transforms = [{}]", transforms.join(", ")));
    pipeline
}

fn exclude(column: &str, tables: &str) -> String {
    format!("{{ plugin = 'exclude-columns', tables = [{tables}], config.columns = ['{column}'] }}")
}

#[test]
fn what_is_kept_back_from_a_table_does_not_pass_in_its_parts() {
    let (pipeline, refusal) = (people(), ["keeps back column ssn", "public.eu", "name both tables"]);
    let ssn = |tables| exclude("ssn", tables);
    chain(&pipeline, &[ROUTE, &ssn("'public.t'")]).check().exits(1).prints(&refusal);
    let rename = "{ plugin = 'rename', tables = ['public.t'], config.table = 'u' }";
    chain(&pipeline, &[ROUTE, rename, &ssn("'public.u'")]).check().exits(1).prints(&refusal);
    chain(&pipeline, &[ROUTE, &ssn("'public.t', 'public.eu'")]).check().succeeds();
    chain(&pipeline, &[ROUTE, &ssn("'public.eu'")]).check().succeeds();
    let extract = "{ plugin = 'json-extract', tables = ['public.t'], config = { column = 'doc', fields = [{ path = 'kids[0].name', name = 'kid' }] } }";
    let mask = |tables| format!("{{ plugin = 'mask', tables = [{tables}], config.columns = ['kid'] }}");
    chain(&pipeline, &[extract, ROUTE, &mask("'public.t'")]).check().exits(1).prints(&["keeps back column kid"]);
    chain(&pipeline, &[extract, ROUTE, &mask("'public.t', 'public.eu'")]).check().succeeds();
    let retype = "{ plugin = 'cast', tables = ['public.t'], config.columns.ssn = 'uuid' }";
    chain(&pipeline, &[retype, ROUTE, &ssn("'public.t'")]).check().exits(1).prints(&refusal);

    let cast = "{ plugin = 'cast', tables = ['public.t'], config.columns.id = 'text' }";
    chain(&pipeline, &[SPLIT, cast]).run_once().fails(&["converts the key column id", "_parent_id"]);
    chain(&pipeline, &[SPLIT, HASH]).check().succeeds().prints(&["will stop at the first child table"]);
    pipeline.run_once().fails(&["keeps back column id", "public.t_doc_kids", "_parent_id"]);
    chain(&pipeline, &[HASH, SPLIT]).run_once().succeeds().never_mentions("child table");
    let joined = "SELECT name FROM public.t JOIN public.t_doc_kids ON id = _parent_id";
    assert_ok(pipeline.query(joined).and_then(|rows| rows.are(&["Bo"])));
}

#[test]
fn a_child_table_of_an_earlier_stage_is_refused_too() {
    let pipeline = people().with(&format!("name = 'splits_{}'", std::process::id())).through(Kafka::shared());
    let at = |transform: &str, stage| transform.replacen('{', &format!("{{ at = '{stage}',"), 1);
    chain(&pipeline, &[&at(SPLIT, "capture"), &at(HASH, "sink")]).run_once().fails(&["as _parent_id"]);
}

#[test]
fn a_mistyped_child_table_is_pointed_out() {
    let pipeline = people();
    chain(&pipeline, &[SPLIT, &exclude("name", "'public.t_doc_kid'")]).check().succeeds().prints(&["no table yet"]);
    assert!(pipeline.run_once().succeeds().stderr.contains("no table yet"));
    pipeline.check().succeeds().prints(&["has been copied; did you mean public.t_doc_kids?"]);
    chain(&pipeline, &[SPLIT, &exclude("name", "'public.t_doc_kids'")]).check().succeeds().never_mentions("warning");
}

#[test]
fn diff_shows_no_masked_key_and_misses_no_table() {
    let pipeline = people();
    let (file, new) = (pipeline.folder().join("pipeline.toml"), pipeline.folder().join("new.toml"));
    let diff = |transform: &str| {
        chain(&pipeline, &[transform, HASH]);
        fs::copy(&file, &new).unwrap();
        chain(&pipeline, &[HASH]);
        Process::run(pipeline.tailrace().args(["plugin", "diff"]).arg(&file).arg(&new))
    };
    let cast = "{ plugin = 'cast', tables = ['public.t'], config.columns.ssn = 'integer' }";
    diff(cast).fails(&["a row of public.t"]).never_mentions("7654321");
    diff(&exclude("ssn", "'public.tt'")).fails(&["matches public.tt; did you mean public.t?"]);
}
