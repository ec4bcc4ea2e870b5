//! A wrong pipeline file gets a clear error, and changes nothing.

use std::fs;
use std::net::TcpListener;

use tailrace_tests::{Database, Kafka, Outcome, PASSWORD, Pipeline, Route};

use crate::{assert_untouched, with_items};

/// Runs a pipeline through Kafka, with the settings that `mistake` gives for its source.
#[track_caller]
fn refused(mistake: impl FnOnce(&Database) -> String, words: &[&str]) -> Outcome {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Kafka).with(&mistake(&source));
    fs::write(pipeline.folder().join("garbage.wasm"), "not WebAssembly").unwrap();

    let check = pipeline.check().never_mentions(PASSWORD);
    assert!(matches!(check.status.code(), Some(1 | 2)), "{check}");
    // Without --once, since a mistake is not to be retried.
    let outcome = pipeline.start().wait().fails(words).never_mentions(PASSWORD);
    assert_untouched(&source, &pipeline);
    assert_eq!(Kafka::shared().topics_of(&source.name), [""; 0]);
    outcome
}

fn transform(plugin: &str, config: &str) -> String {
    format!("transforms = [{{ plugin = '{plugin}', tables = ['public.items'], config = {{ {config} }} }}]")
}

#[test]
fn a_url_that_is_none() {
    refused(|source| format!("source.url = '{}'", source.url().replace("127.0.0.1", "[127.0.0.1")), &[]);
}

#[test]
fn a_server_that_hangs_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    refused(|_| format!("source.url = 'postgres://someone:{PASSWORD}@127.0.0.1:{port}/shop'"), &[&port]);
}

#[test]
fn a_wrong_database() {
    refused(|source| format!("source.url = '{}_nonesuch'", source.url()), &["_nonesuch"]);
}

#[test]
fn a_wrong_password() {
    let mistake = |source: &Database| format!("source.url = '{}'", source.url().replace(PASSWORD, "open-barley"));
    refused(mistake, &["password"]).never_mentions("open-barley");
}

#[test]
fn a_table_that_is_not_there() {
    refused(|_| "source.tables = ['public.items', 'public.itmes']".into(), &["public.itmes"]);
}

#[test]
fn an_unknown_key_with_the_nearest_valid_one() {
    refused(|_| "target.intervall = '1s'".into(), &["pipeline.toml", "intervall"]);
    refused(|_| "source.exlude = []".into(), &["exlude", "exclude"]);
}

#[test]
fn a_name_that_no_slot_can_have() {
    refused(|_| "name = 'My Shop'".into(), &["name"]);
}

#[test]
fn an_unknown_plugin() {
    refused(|_| transform("filtre", ""), &["filtre", "filter"]);
}

#[test]
fn a_plugin_file_that_is_missing_or_no_plugin() {
    refused(|_| transform("missing.wasm", ""), &["missing.wasm"]);
    refused(|_| transform("garbage.wasm", ""), &["garbage.wasm"]);
}

#[test]
fn a_plugin_config_that_names_no_column() {
    refused(|_| transform("filter", "where = 'nmae IS NULL'"), &["public.items", "nmae"]);
    refused(|_| transform("exclude-columns", "columns = ['nmae']"), &["public.items", "nmae"]);
}

#[test]
fn a_mistyped_exclusion_after_a_split() {
    let mistake = "transforms = [
        { plugin = 'json-split', tables = ['public.items'], config = { column = 'name', keep = true } },
        { plugin = 'exclude-columns', tables = ['public.items'], config = { columns = ['nmae'] } },
    ]";
    refused(|_| mistake.into(), &["public.items", "nmae"]);
}

#[test]
fn a_transform_of_a_table_that_is_not_there() {
    refused(|_| transform("exclude-columns", "columns = ['name']").replace("items", "itmes"), &["public.itmes"]);
}
