//! What only a Postgres target does. The scenarios cover what all targets do.

use std::sync::Arc;
use std::time::Duration;

use tailrace_tests::{Database, PASSWORD, Pipeline, Route, Signal, Target, eventually, throughout};

use crate::{assert_ok, start_with_items, with_items};

fn pipeline_of(source: &Database) -> (Pipeline, Arc<Database>) {
    let pipeline = Pipeline::new(source, Route::Direct).on(Target::Postgres, source);
    let target = pipeline.postgres.clone().unwrap();
    (pipeline, target)
}

#[test]
fn each_command_works_with_few_rights() {
    let source = with_items(Database::shared());
    let target = Arc::new(Database::isolated(&[]));
    let pipeline = Pipeline::new(&source, Route::Direct).into_postgres(target.clone());
    let role = &target.name;
    target.admin(&format!("REVOKE CREATE ON DATABASE {role} FROM {role}"));
    pipeline.check().exits(1).prints(&[&format!("GRANT CREATE ON DATABASE {role} TO {role};")]);
    target.admin(&format!("CREATE SCHEMA _tailrace AUTHORIZATION {role}"));
    pipeline.run_once().succeeds();

    let query = "SELECT id, true AS yes, ARRAY[name] AS names, E'{\"a\":\\n1}'::json AS doc FROM items;";
    let printed = pipeline.command("query", &[query, "--format", "jsonl"]).succeeds().stdout;
    assert_eq!(printed, "{\"id\":1,\"yes\":true,\"names\":[\"one\"],\"doc\":{\"a\": 1}}\n");
    pipeline.command("query", &[query]).succeeds().prints(&["{one}"]);
    pipeline.command("query", &["DELETE FROM items RETURNING id"]).fails(&["read-only"]);

    // A new copy leaves what the user has attached to the table.
    target.sql(
        "CREATE VIEW names AS SELECT name FROM items; CREATE INDEX mine ON items (name); GRANT SELECT ON items TO PUBLIC;
         UPDATE items SET name = 'wrong'",
    );
    pipeline.command("verify", &["--repair"]).succeeds().prints(&["differs", "equal"]);
    assert_eq!(
        target.value("SELECT * FROM names, has_table_privilege('public', 'items', 'SELECT'), to_regclass('mine')"),
        "one | t | mine"
    );

    // A table that is rewritten looks empty to an earlier snapshot.
    let rewrite = target.begin("DROP VIEW names; ALTER TABLE items ALTER name TYPE text USING name || ''");
    let mut verify = pipeline.spawn("verify", &[]);
    verify.until(|| target.finds("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'items'::regclass"));
    rewrite.commit();
    assert!(verify.wait().succeeds().stderr.contains("replaced or altered"));
    pipeline.command("drop", &["--yes"]).succeeds().prints(&["checkpoint in the target"]);

    pipeline.configure(&format!("target.url = '{}'", source.url()));
    pipeline.check().exits(1).prints(&["source's own database", "public"]).never_mentions(PASSWORD);
    pipeline.configure(&format!("target.url = '{}'", target.url().replace(PASSWORD, "hunter2")));
    pipeline.check().exits(1).prints(&["the target's url"]).never_mentions("hunter2");
}

#[test]
fn a_users_types_keep_or_refuse_each_value() {
    let source = Database::shared();
    source.sql(
        r#"CREATE TABLE t (id bigint PRIMARY KEY, code text, mood text, address inet, doc jsonb, price numeric(6, 2), hosts inet[]);
           INSERT INTO t VALUES (1, 'abc', 'low', '192.0.2.1', '{"a": 1}', 1.5, '{192.0.2.2}')"#,
    );
    let (pipeline, target) = pipeline_of(&source);
    pipeline.configure("tables.'public.t'.create = false");
    target.sql(
        "CREATE TYPE mood AS ENUM ('low'); CREATE DOMAIN code AS varchar(3);
         CREATE TABLE t (id smallint PRIMARY KEY, code code, mood mood, address inet, doc jsonb, price numeric(6, 1), hosts inet[])",
    );
    pipeline.check().exits(1).prints(&["column price", "numeric(6,1)"]);
    target.sql("ALTER TABLE t ALTER price TYPE numeric");
    pipeline.run_once().succeeds();
    pipeline.command("verify", &[]).succeeds();

    source.sql("INSERT INTO t (id, code, mood) VALUES (2, 'long', NULL), (3, NULL, 'hush')");
    pipeline.run_once().fails(&["public.t", "column mood"]).never_mentions("hush");
    target.sql("ALTER TYPE mood ADD VALUE 'hush'");
    pipeline.run_once().fails(&["column code", "too long", "character varying(3)"]);
}

#[test]
fn a_frozen_writer_does_not_block_its_successor() {
    let source = with_items(Database::shared());
    let target = Arc::new(Database::isolated(&[]));
    let pipeline = Pipeline::new(&source, Route::Direct).into_postgres(target.clone());
    let mut zombie = start_with_items(&pipeline, &source);

    let ours = "FROM pg_stat_activity WHERE application_name = 'tailrace'";
    eventually(|| target.finds(&format!("SELECT 1 {ours} HAVING max(state_change) < now() - interval '1.5 s'")));
    let last_heard = || target.value(&format!("SELECT max(state_change) {ours}"));
    let before = last_heard();
    throughout(Duration::from_secs(1), || assert_eq!(last_heard(), before, "an idle pipeline sent something"));

    let blocker = target.begin("LOCK items");
    source.sql("INSERT INTO items VALUES (2, 'two')");
    eventually(|| target.finds("SELECT pid FROM pg_locks WHERE NOT granted"));
    zombie.signal(Signal::STOP);
    blocker.commit();
    let mut successor = pipeline.start();
    successor.until(|| pipeline.mirrors(&source, "public.items"));
    zombie.signal(Signal::CONT);
    assert!(!zombie.wait().status.success());
    target.admin(&format!("SELECT pg_terminate_backend(pid) {ours}"));
    source.sql("INSERT INTO items VALUES (3, 'three')");
    successor.until(|| pipeline.mirrors(&source, "public.items"));
}

#[test]
fn a_small_batch_does_not_scan_a_large_table() {
    let source = Database::shared();
    source.sql(
        "CREATE TABLE keyed (id int PRIMARY KEY, n int, doc json);
         INSERT INTO keyed SELECT i, 0, '{}' FROM generate_series(1, 30000) i;
         CREATE TABLE keyless AS TABLE keyed; ALTER TABLE keyless REPLICA IDENTITY FULL",
    );
    let (pipeline, target) = pipeline_of(&source);
    // A session reports its figures as it ends.
    let rows_scanned = || {
        let sessions = "SELECT pid FROM pg_stat_activity WHERE usename = current_database()";
        eventually(|| target.rows(sessions).are(&[""; 0]));
        target.rows("SELECT relname, seq_tup_read FROM pg_stat_user_tables WHERE schemaname = 'public'")
    };
    pipeline.run_once().succeeds();
    let before = rows_scanned();
    for (mode, rest) in [("burst", 1), ("continuous", 3)] {
        for table in ["keyed", "keyless"] {
            source.sql(&format!(
                "UPDATE {table} SET n = 1 WHERE id % 2000 = {rest}; DELETE FROM {table} WHERE id % 2000 = {rest} + 1;
                 UPDATE {table} SET id = -id WHERE id % 2000 = {rest} + 4"
            ));
        }
        pipeline.configure(&format!("target.mode = '{mode}'"));
        pipeline.run_once().succeeds();
        assert_eq!(rows_scanned(), before, "in {mode} mode");
    }
    assert_ok(pipeline.mirrors_by_checksum(&source, "public.keyless"));
}

#[test]
fn a_value_that_postgres_lacks_is_refused_by_name() {
    let pipeline = Pipeline::from_text("name = 'files'\nsource = { type = 'file', path = 'notes.jsonl' }")
        .into_postgres(Database::shared().into());
    std::fs::write(pipeline.folder().join("notes.jsonl"), "{\"id\": 1, \"body\": \"a\\u0000b\"}\n").unwrap();
    pipeline.run_once().fails(&["public.notes", "column body", "NUL"]);
}
