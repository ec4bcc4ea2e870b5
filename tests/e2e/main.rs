//! The end-to-end tests, in one binary so that they share their servers.

mod administration;
mod as_of;
mod authors;
mod backups;
mod bank;
mod commands;
mod connect;
mod continuous;
mod copies;
mod ddl;
mod documents;
mod faults;
mod files;
mod gaps;
mod landing;
mod languages;
mod mistakes;
mod overrides;
mod pace;
mod postgres_target;
mod prerequisites;
mod quarantine;
mod random;
mod readers;
mod refresh;
mod sandbox;
mod scenario;
mod security;
mod splits;
mod standbys;
mod target;
mod verify;
mod wire;

use tailrace_tests::{Database, Pipeline, Process};

/// Declares a module with a test for each route, from a function of the same name that takes the route.
macro_rules! on_both_routes {
    ($name:ident) => {
        mod $name {
            #[test]
            fn direct() {
                super::$name(tailrace_tests::Route::Direct);
            }

            #[test]
            fn kafka() {
                super::$name(tailrace_tests::Route::Kafka);
            }
        }
    };
}
use on_both_routes;

/// A table for the tests to which any table will do.
const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'one');";

/// Having no key, it shows a change that is applied twice.
const TALLIES: &str = "CREATE TABLE tallies (n int); ALTER TABLE tallies REPLICA IDENTITY FULL";

fn with_items(source: Database) -> Database {
    source.sql(ITEMS);
    source
}

/// Starts the pipeline, and waits for `items` to arrive.
#[track_caller]
fn start_with_items(pipeline: &Pipeline, source: &Database) -> Process {
    let mut run = pipeline.start();
    run.until_it_logs("committed");
    run.until(|| pipeline.mirrors(source, "public.items"));
    run
}

fn has_items_and_tallies(pipeline: &Pipeline, source: &Database) -> Result<(), String> {
    pipeline.mirrors(source, "public.items").and_then(|()| pipeline.mirrors(source, "public.tallies"))
}

#[track_caller]
fn assert_untouched(source: &Database, pipeline: &Pipeline) {
    assert_eq!(source.slots(), [""; 0]);
    assert_eq!(source.publications(), [""; 0]);
    assert!(!pipeline.folder().join("target.duckdb").exists(), "the target was created");
}

/// `unwrap` for a complaint of several lines.
#[track_caller]
fn assert_ok(result: Result<(), String>) {
    if let Err(complaint) = result {
        panic!("{complaint}");
    }
}
