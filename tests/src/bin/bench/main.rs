//! The benchmark: `routes` compares the ways from source to target, and `cycles` and `tables` the work of a sink.
//!
//! | Variable          | Default  | Meaning                                                     |
//! |-------------------|----------|-------------------------------------------------------------|
//! | `BENCH_ROWS`      | 2000000  | Rows in the table, which the first load copies              |
//! | `BENCH_CHANGES`   | 1000000  | The backlog: 70% updates, 20% inserts, 10% deletes          |
//! | `BENCH_RUNS`      | 3        | Runs of each contender, in turn; the median is reported     |
//! | `BENCH_FILTER_AT` | capture  | Where the pipeline through Kafka has its filter             |
//! | `BENCH_HUGE_ROWS` | 10000000 | Rows that the one transaction inserts, run once; 0 skips it |
//! | `BENCH_TABLES`    | 1000     | Tables in the part `tables`                                 |
//! | `BENCH_PARTS`     | all      | Some of `routes`, `cycles` and `tables`                     |

mod report;
mod routes;
mod sinks;

use tailrace_tests::{Database, Outcome, Pipeline, setting};

fn main() {
    let rows: u64 = setting("BENCH_ROWS", "2000000");
    let changes = setting::<u64>("BENCH_CHANGES", "1000000").next_multiple_of(100);
    let parts: String = setting("BENCH_PARTS", "routes cycles tables");
    assert!(rows >= 140 && rows >= changes / 4, "BENCH_ROWS is too small for the backlog's deletes");

    let empty = || Database::isolated(&["shared_buffers=1GB", "max_wal_size=20GB", "checkpoint_timeout=1d"]);
    let filled = || {
        eprintln!("Filling a table of {rows} rows");
        let source = empty();
        source.sql(include_str!("table.sql"));
        source.sql(&format!("CALL add_events(0, {rows}); VACUUM (FREEZE, ANALYZE) events"));
        source
    };
    for part in parts.split([' ', ',']) {
        match part {
            "routes" => routes::compare(filled(), rows, changes),
            "cycles" => sinks::cycles(&filled(), rows, changes),
            "tables" => sinks::tables(&empty(), setting("BENCH_TABLES", "1000")),
            _ => panic!("BENCH_PARTS has no part {part}"),
        }
    }
}

/// Runs a pipeline until it is up to date, and checks that it is.
fn catch_up(pipeline: &Pipeline, source: &Database) -> Outcome {
    let outcome = pipeline.run_once().succeeds();
    pipeline.mirrors_by_checksum(source, "public.events").unwrap_or_else(|complaint| panic!("{complaint}"));
    outcome
}
