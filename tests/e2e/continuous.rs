//! Continuous mode, on tables of the user's own whose constraints must hold after each statement.

use tailrace_tests::{Database, Pipeline, Route, Target};

use crate::{assert_ok, target};

const TABLES: [&str; 5] = ["customers", "orders", "lines", "staff", "visits"];

const SCHEMA: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE);
    CREATE TABLE orders (id int PRIMARY KEY, customer int NOT NULL REFERENCES customers ON UPDATE CASCADE DEFERRABLE);
    CREATE TABLE lines (sale int REFERENCES orders ON UPDATE CASCADE, n int, item text, PRIMARY KEY (sale, n));
    CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff);";

fn shop(route: Route) -> (Database, Pipeline) {
    let source = Database::shared();
    source.sql(&format!(
        "{SCHEMA} CREATE TABLE visits (day int, page json); ALTER TABLE visits REPLICA IDENTITY FULL;
         INSERT INTO customers VALUES (1, 'a'), (2, 'b'); INSERT INTO orders VALUES (1, 1), (2, 2);
         INSERT INTO lines VALUES (1, 1, 'x'), (1, 2, 'y'), (2, 1, 'z'); INSERT INTO staff VALUES (1, 2), (2, NULL);
         INSERT INTO visits VALUES (1, '{{}}'), (1, '{{}}'), (2, '{{}}');"
    ));
    let pipeline = Pipeline::new(&source, route).on(Target::Postgres, &source).with("target.mode = 'continuous'");
    TABLES.iter().for_each(|table| pipeline.configure(&format!("tables.'public.{table}'.create = false")));
    target::execute(
        &pipeline,
        &format!(
            "{SCHEMA} ALTER TABLE lines ADD note text;
             CREATE TABLE visits (day int, page json) PARTITION BY LIST (day);
             CREATE TABLE first_day PARTITION OF visits FOR VALUES IN (1); CREATE TABLE later PARTITION OF visits DEFAULT;"
        ),
    );
    (source, pipeline)
}

/// Returns the log.
#[track_caller]
fn deliver(source: &Database, pipeline: &Pipeline, script: &str) -> String {
    source.sql(script);
    let log = pipeline.run_once().succeeds().stderr;
    assert_equal(source, pipeline);
    log
}

#[track_caller]
fn assert_equal(source: &Database, pipeline: &Pipeline) {
    let all = "SELECT 'customer' || t::text FROM customers t UNION ALL SELECT 'order' || t::text FROM orders t
               UNION ALL SELECT 'line' || (sale, n, item)::text FROM lines UNION ALL SELECT 'staff' || t::text FROM staff t
               UNION ALL SELECT 'visit' || t::text FROM visits t";
    assert_ok(pipeline.query(all).and_then(|rows| rows.are(&source.rows(all).lines)));
}

#[test]
fn constraints_hold() {
    play_constraints(Route::Direct);
}

#[test]
#[ignore = "`make e2e` runs it"]
fn constraints_hold_through_kafka() {
    play_constraints(Route::Kafka);
}

fn play_constraints(route: Route) {
    let (source, pipeline) = shop(route);
    deliver(&source, &pipeline, "");
    target::execute(&pipeline, "UPDATE lines SET note = 'mine' WHERE item = 'x'");
    let log = deliver(
        &source,
        &pipeline,
        "UPDATE customers SET email = 'spare' WHERE id = 1; UPDATE customers SET email = 'a' WHERE id = 2;
         UPDATE customers SET email = 'b' WHERE id = 1;
         INSERT INTO customers VALUES (3, 'c'); UPDATE orders SET customer = 3 WHERE id = 2; DELETE FROM customers WHERE id = 2;
         UPDATE customers SET id = 10 WHERE id = 1; UPDATE orders SET id = 10 WHERE id = 1;
         INSERT INTO staff VALUES (3, NULL); UPDATE staff SET boss = 3 WHERE id = 1; DELETE FROM staff WHERE id = 2;
         BEGIN; SET CONSTRAINTS ALL DEFERRED; INSERT INTO orders VALUES (4, 4); INSERT INTO customers VALUES (4, 'd'); COMMIT;
         DELETE FROM visits WHERE ctid = '(0,1)';
         INSERT INTO staff SELECT i, i - 1 FROM generate_series(4, 5000) i",
    );
    assert!(!log.contains("missing") && !log.contains("copying"), "{log}");
    assert_ok(pipeline.query("SELECT sale, note FROM lines WHERE item = 'x'").unwrap().are(&["10 | mine"]));
    deliver(
        &source,
        &pipeline,
        "TRUNCATE customers, staff CASCADE; INSERT INTO customers VALUES (1, 'a'); INSERT INTO orders VALUES (1, 1)",
    );
}

#[test]
fn a_drifted_target_converges() {
    let (source, pipeline) = shop(Route::Direct);
    deliver(&source, &pipeline, "");
    target::execute(&pipeline, "INSERT INTO customers VALUES (3, 'early'); DELETE FROM lines WHERE sale = 1");
    let log = deliver(
        &source,
        &pipeline,
        "INSERT INTO customers VALUES (3, 'c'); UPDATE lines SET item = 'new' WHERE (sale, n) = (1, 1);
         DELETE FROM lines WHERE n = 2",
    );
    assert!(log.contains("1 already there, 2 missing"), "{log}");

    // Rows must come before those that refer to them, and go after.
    target::execute(
        &pipeline,
        "INSERT INTO customers VALUES (9, 'stray'); UPDATE orders SET customer = 9; DELETE FROM customers WHERE id = 1;
         INSERT INTO staff VALUES (9, NULL); UPDATE staff SET boss = 9 WHERE id = 1; DELETE FROM staff WHERE id = 2",
    );
    pipeline.command("refresh", &["--table", "public.customers", "--table", "public.staff"]).succeeds();
    assert_equal(&source, &pipeline);
}
