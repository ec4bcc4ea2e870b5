//! `query --as-of` reads history tables as the source had them.

use tailrace_tests::{Database, Pipeline, Route, Rows, Target};

use crate::{assert_ok, with_items};

#[test]
fn duckdb() {
    history_is_read_under_its_usual_name(Target::Duckdb);
}

#[test]
fn postgres() {
    history_is_read_under_its_usual_name(Target::Postgres);
}

fn history_is_read_under_its_usual_name(target: Target) {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Direct).on(target, &source);
    source.sql("CREATE TABLE others (id int PRIMARY KEY); INSERT INTO others VALUES (1)");
    let ask = |sql: &str, time: &str| pipeline.command("query", &[sql, "--format", "csv", "--as-of", time]);
    pipeline.run_once().succeeds();
    ask("SELECT 1", "2026-01-01").fails(&["history"]);
    pipeline.configure("tables.'public.items'.mode = 'history'");
    pipeline.run_once().succeeds();
    source.sql("INSERT INTO items VALUES (2, 'two')");
    let then = source.value("SELECT now()");
    source.sql("UPDATE items SET name = 'uno' WHERE id = 1; DELETE FROM items WHERE id = 2");
    pipeline.run_once().succeeds();

    for sql in [
        "SELECT * FROM items",
        r#"SELECT public.items.id, items.name FROM "public".ITEMS WHERE 'public.items' LIKE 'p%'; -- public.others"#,
        "WITH items AS (SELECT id FROM items) SELECT id, i.name FROM items JOIN public.items i USING (id)",
    ] {
        let answer = ask(sql, &then).succeeds().never_mentions("no history");
        assert_ok(Rows::from_csv(&answer.stdout).are(&["1 | one", "2 | two"]));
    }
    let joined = ask("SELECT name FROM public.items JOIN public.others USING (id)", "2999-01-01").succeeds();
    assert_ok(Rows::from_csv(&joined.stdout).are(&["uno"]));
    assert!(joined.stderr.contains("public.others has no history"), "{joined}");
    assert!(!ask("DELETE FROM public.others WHERE id IN (SELECT id FROM items)", &then).status.success());
    ask("SELECT 1", "last week").fails(&["expected a time"]);
}
