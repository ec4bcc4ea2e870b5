//! A table's `key` and `types`, and entries of `[tables]` that match nothing.

use tailrace_tests::{Database, Pipeline, Route};

use crate::assert_ok;

#[test]
fn a_given_key_and_given_types_hold() {
    let source = Database::shared();
    source.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, code text, total numeric);
         INSERT INTO orders VALUES (1, 'a', 1.5), (2, NULL, 2), (3, 'c', 3);
         CREATE TABLE pairs (a int, b int, PRIMARY KEY (a, b));
         INSERT INTO pairs VALUES (1, 1), (2, 2)",
    );
    let pipeline = Pipeline::new(&source, Route::Direct).with(
        "tables.'public.orders' = { key = ['cod'], types.totl = 'decimal(12,2)', mode = 'soft-delete' }
         tables.'public.pairs'.key = ['a']",
    );
    pipeline.check().exits(1).prints(&["did you mean code?", "totl"]);
    let pipeline = Pipeline::new(&source, Route::Direct).with(
        "tables.'public.orders' = { key = ['code'], types.total = 'decimal(12,2)', mode = 'soft-delete' }
         tables.'public.pairs'.key = ['a']",
    );
    pipeline
        .check()
        .exits(1)
        .prints(&[r#"ALTER TABLE "public"."orders" REPLICA IDENTITY FULL"#])
        .never_mentions("pairs");
    pipeline.command("check", &["--fix"]).succeeds();
    pipeline.run_once().succeeds();

    // Only a change of the given key leaves a deleted row behind.
    source.sql(
        "UPDATE orders SET id = id + 10; UPDATE orders SET code = 'd' WHERE code = 'c';
         UPDATE pairs SET b = 5; UPDATE pairs SET a = 3 WHERE a = 2; DELETE FROM pairs WHERE a = 1",
    );
    pipeline.command("verify", &[]).succeeds().never_mentions("copying");
    let orders = || pipeline.query("SELECT id, code, total, _deleted FROM public.orders").unwrap();
    let rows = ["11 | a | 1.50 | false", "12 | NULL | 2.00 | false", "13 | c | 3.00 | true", "13 | d | 3.00 | false"];
    assert_ok(orders().are(&rows));
    assert_ok(pipeline.mirrors(&source, "public.pairs"));

    source.sql("INSERT INTO pairs VALUES (3, 6)");
    pipeline.command("verify", &[]).fails(&["public.pairs is not unique"]);
    pipeline.command("refresh", &["--table", "public.pairs"]).fails(&["public.pairs is not unique"]);
    pipeline.configure("tables.'public.pairs'.key = ['b']");
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.pairs"));

    source.sql("UPDATE orders SET total = 0.125 WHERE id = 11");
    pipeline.run_once().fails(&["public.orders", "total"]);
}

#[test]
fn an_entry_must_match_a_table_of_the_source_or_of_a_transform() {
    let pipeline = Pipeline::from_text(
        "name = 'entries'
         source = { type = 'file', path = 'orders.jsonl' }
         transforms = [{ plugin = 'json-split', tables = ['public.orders'], config.column = 'doc' }]
         tables.'public.orders' = { key = ['id'], sort = ['doc_later'] }
         tables.'public.orders_doc_tags'.name = 'tags'
         target = { type = 'duckdb', path = 'target.duckdb' }",
    );
    std::fs::write(pipeline.folder().join("orders.jsonl"), r#"{"id": 1, "doc": {"tags": ["x"]}}"#).unwrap();
    pipeline.run_once().succeeds();
    assert_ok(pipeline.query("SELECT value FROM public.tags").and_then(|rows| rows.are(&["x"])));
    pipeline.configure("tables.'public.ordres'.mode = 'append'\ntables.'public.orders'.sort = ['ib']");
    pipeline.check().exits(1).prints(&["public.ordres", "did you mean public.orders?", "did you mean id?"]);
}
