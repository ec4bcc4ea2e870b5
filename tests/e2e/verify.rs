//! `verify` raises no false alarm, and misses no damage.

use tailrace_tests::{Database, Outcome, Pipeline, Route, Signal, ensure};

use crate::documents::{self, SECRET};
use crate::{TALLIES, assert_ok, on_both_routes, start_with_items, target, with_items};

/// No table is ever still, and the same few rows change in every transaction.
const WRITER: &str = "
    DO $$ BEGIN FOR turn IN 1..1000000 LOOP
        UPDATE items SET name = turn;
        INSERT INTO tallies VALUES (turn % 3), (NULL);
        DELETE FROM tallies WHERE ctid = (SELECT min(ctid) FROM tallies);
        UPDATE docs SET n = n + 1 WHERE id = 10;
        UPDATE docs SET j = jsonb_set(j, '{xs}', to_jsonb(array_fill(turn, ARRAY[turn % 4]))) WHERE id = 510;
        UPDATE docs SET n = -1 - n WHERE id = 520;
        UPDATE docs SET id = -id WHERE abs(id) = 530;
        UPDATE docs SET note = turn, ssn = 'secret-' || turn WHERE id = 10 * (turn * 37 % 1000);
        COMMIT;
        PERFORM pg_sleep(0.01);
    END LOOP; END $$";

#[track_caller]
fn verify(pipeline: &Pipeline, arguments: &[&str]) -> Outcome {
    pipeline.command("verify", arguments).never_mentions(SECRET)
}

on_both_routes!(tables_are_equal_while_writes_go_on);
fn tables_are_equal_while_writes_go_on(route: Route) {
    // The writer ends with its server.
    let source = with_items(Database::isolated(&[]));
    source.sql(&format!("{TALLIES}; {}", documents::TABLE));
    let pipeline = Pipeline::new(&source, route).with(&documents::transforms("stream")).with("source.slice_bytes = 1");
    pipeline.run_once().succeeds();
    let mut writer = source.spawn(WRITER);
    let mut assert_equal = || {
        let turn = || source.value("SELECT name FROM items");
        let before = turn();
        writer.until(|| ensure(turn() != before, "nothing is written"));
        verify(&pipeline, &[]).succeeds().prints(&[
            "public.items: equal, 1 row",
            "public.tallies: equal",
            "public.docs: equal",
        ]);
        writer.assert_running();
    };

    let mut run = pipeline.start();
    run.until_it_logs("committed");
    (0..3).for_each(|_| assert_equal());
    // It was neither fenced off nor made to copy.
    run.stop(Signal::TERM).succeeds().never_mentions("copying public.items");
    assert_equal();
}

on_both_routes!(each_kind_of_damage_is_named_and_repaired);
fn each_kind_of_damage_is_named_and_repaired(route: Route) {
    let source = with_items(Database::shared());
    source.sql(&format!(
        "{TALLIES}; INSERT INTO tallies VALUES (1), (1), (2), (2);
         CREATE TABLE changed (id int PRIMARY KEY, name text, same text, total int);
         INSERT INTO changed SELECT id, 'name', 'same', id FROM generate_series(1, 20000) id;
         CREATE TABLE gapped (id int PRIMARY KEY); INSERT INTO gapped SELECT generate_series(1, 9);
         CREATE TABLE doubled (id int PRIMARY KEY); INSERT INTO doubled SELECT generate_series(1, 9);
         CREATE TABLE pairs (a text, b int, v text, PRIMARY KEY (a, b)); INSERT INTO pairs VALUES ('x', 1, ''), ('x', 2, '')"
    ));
    let pipeline = Pipeline::new(&source, route).with("source.slice_bytes = 100000");
    pipeline.run_once().succeeds();
    // Neither a table's count nor a column's sum shows most of this.
    target::execute(
        &pipeline,
        "UPDATE public.changed SET name = 'other', total = 17001 WHERE id = 3;
         UPDATE public.changed SET total = 3 WHERE id = 17001;
         DELETE FROM public.gapped WHERE id = 4; INSERT INTO public.gapped VALUES (-1);
         INSERT INTO public.doubled VALUES (5);
         UPDATE public.pairs SET v = NULL WHERE b = 2;
         DELETE FROM public.tallies WHERE n = 1; INSERT INTO public.tallies VALUES (2), (2)",
    );
    let damaged = ["public.changed", "public.gapped", "public.doubled", "public.pairs", "public.tallies"];

    let found = verify(&pipeline, &[]).exits(1).prints(&[
        "public.items: equal, 1 row",
        "the row of public.changed with id = 3: differs in name, total\n",
        "the row of public.changed with id = 17001: differs in total\n",
        "the row of public.gapped with id = 4: missing from the target",
        "the row of public.gapped with id = -1: only in the target",
        "the row of public.doubled with id = 5",
    ]);
    assert_line(&found, &["the row of public.pairs", "a = ", "b = 2", "differs in v"]);
    damaged.iter().for_each(|table| assert_line(&found, &[&format!("{table} differs")]));
    for (table, rows) in [("changed", 2), ("gapped", 2), ("pairs", 1)] {
        assert_eq!(found.stdout.matches(&format!("the row of public.{table} ")).count(), rows, "{found}");
    }

    verify(&pipeline, &["--table", "public.items"]).succeeds().never_mentions("public.changed");
    verify(&pipeline, &["--table", "public.itmes"]).fails(&["public.itmes", "public.items"]);
    assert!(pipeline.mirrors(&source, "public.gapped").is_err(), "it was repaired unasked");

    let repaired = verify(&pipeline, &["--repair"]).succeeds().never_mentions("copying public.items");
    repaired.prints(&["public.changed: equal, 20000 rows"]);
    damaged.iter().for_each(|table| assert_ok(pipeline.mirrors_by_checksum(&source, table)));
}

on_both_routes!(damage_behind_transforms_is_named_without_the_excluded_value);
fn damage_behind_transforms_is_named_without_the_excluded_value(route: Route) {
    let source = with_items(Database::shared());
    source.sql(&format!("{} UPDATE docs SET n = -1 WHERE id = 990", documents::TABLE));
    // At the sink, so that the value is there to be leaked until the last moment.
    let pipeline = Pipeline::new(&source, route).with(&documents::transforms("sink"));
    let run = start_with_items(&pipeline, &source);

    target::execute(&pipeline, "UPDATE public.docs_j_xs SET value = 0 WHERE _parent_id = 20 AND _index = 1");
    let found = verify(&pipeline, &[]).exits(1);
    assert_line(&found, &["the row of public.docs_j_xs", "_parent_id = 20", "differs in value"]);

    target::execute(
        &pipeline,
        "DELETE FROM public.docs_j_xs WHERE _parent_id = 30; DELETE FROM public.docs WHERE id = 40;
         UPDATE public.docs SET j_pad = 'other' WHERE id = 50; INSERT INTO public.docs (id, n) VALUES (990, -1)",
    );
    let found = verify(&pipeline, &["-vv"]).exits(1).prints(&[
        "the row of public.docs with id = 40: missing from the target",
        "the row of public.docs with id = 50: differs in j_pad\n",
        "the row of public.docs with id = 990: only in the target",
    ]);
    assert_line(&found, &["the row of public.docs_j_xs", "_parent_id = 30", "missing from the target"]);

    verify(&pipeline, &["--repair"]).succeeds();
    assert_ok(documents::have_arrived(&source, &pipeline));
    run.stop(Signal::TERM).succeeds().never_mentions(SECRET);
}

#[test]
fn a_table_that_is_held_back_does_not_hide_the_others() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    source.sql("CREATE TABLE keyless (n int)");
    target::execute(&pipeline, "DELETE FROM public.items");
    verify(&pipeline, &[]).exits(1).prints(&["public.items differs", "public.keyless is held back"]);
    verify(&pipeline, &["--repair"]).exits(1).prints(&["public.items: equal, 1 rows"]);
}

on_both_routes!(a_dropped_table_is_never_called_equal);
fn a_dropped_table_is_never_called_equal(route: Route) {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, route);
    let mut run = start_with_items(&pipeline, &source);
    target::execute(&pipeline, "DROP TABLE public.items");

    // The pipeline may notice first, and heal it.
    let verdict = verify(&pipeline, &[]);
    if verdict.status.success() {
        assert_ok(pipeline.mirrors(&source, "public.items"));
    } else {
        verdict.exits(1).prints(&["public.items differs"]);
    }
    verify(&pipeline, &["--repair"]).succeeds().prints(&["public.items: equal, 1 row"]);
    assert_ok(pipeline.mirrors(&source, "public.items"));
    run.assert_running();
}

/// One line of the output has all of `words`.
#[track_caller]
fn assert_line(outcome: &Outcome, words: &[&str]) {
    let has_all = |line: &str| words.iter().all(|word| line.contains(word));
    assert!(outcome.stdout.lines().any(has_all), "expected a line with {words:?}, but {outcome}");
}
