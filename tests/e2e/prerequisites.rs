//! What `check` asks of the source, and `run` will not start without.

use tailrace_tests::{Database, Pipeline, Route};

use crate::{assert_ok, assert_untouched, with_items};

/// Both commands name the problem, and neither touches anything.
#[track_caller]
fn assert_problem(source: &Database, words: &[&str]) {
    let pipeline = Pipeline::new(source, Route::Direct);
    pipeline.check().exits(1).prints(&["problem:"]).prints(words);
    pipeline.run_once().fails(words);
    assert_untouched(source, &pipeline);
}

#[test]
fn a_table_with_no_replica_identity_is_not_published_until_fixed() {
    let source = with_items(Database::shared());
    source.sql(
        "CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1);
         CREATE TABLE opted_out (id int PRIMARY KEY); ALTER TABLE opted_out REPLICA IDENTITY NOTHING;
         CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
         CREATE TABLE parted (n int) PARTITION BY LIST (n); ALTER TABLE parted REPLICA IDENTITY FULL;
         CREATE TABLE parted_leaf PARTITION OF parted DEFAULT;",
    );
    assert_problem(
        &source,
        &["ALTER TABLE public.keyless REPLICA IDENTITY FULL", "opted_out", "deferred", "parted_leaf"],
    );
    let updates = "UPDATE keyless SET n = n + 1; DELETE FROM opted_out; DELETE FROM deferred; DELETE FROM parted";
    source.sql(updates);

    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.command("check", &["--fix"]).succeeds();
    pipeline.check().succeeds().never_mentions("problem:");
    assert_untouched(&source, &pipeline);
    pipeline.run_once().succeeds();
    source.sql(updates);
    pipeline.run_once().succeeds();
    assert_ok(pipeline.mirrors(&source, "public.keyless"));
}

#[test]
fn a_later_table_with_no_replica_identity_leaves_the_application_working() {
    let source = with_items(Database::shared());
    let pipeline = Pipeline::new(&source, Route::Direct);
    pipeline.run_once().succeeds();
    source.sql("CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1)");
    pipeline.run_once().fails(&["ALTER TABLE public.keyless REPLICA IDENTITY FULL"]);
    source.sql("UPDATE keyless SET n = 2");

    pipeline.configure("source.exclude = ['public.key*']");
    pipeline.run_once().succeeds();
    source.sql("UPDATE keyless SET n = 3");
}

#[test]
fn a_role_that_may_not_replicate() {
    let source = with_items(Database::shared());
    source.admin(&format!("ALTER ROLE {} NOREPLICATION", source.name));
    assert_problem(&source, &["REPLICATION", &source.name]);
}

#[test]
fn every_missing_grant_is_in_one_report() {
    let source = with_items(Database::shared());
    source.admin(&format!(
        "REVOKE CREATE ON DATABASE {0} FROM {0};
         CREATE TABLE unreadable (id int PRIMARY KEY);
         CREATE TABLE not_owned (id int PRIMARY KEY); GRANT SELECT ON not_owned TO {0};",
        source.name
    ));
    assert_problem(&source, &["GRANT CREATE ON DATABASE", "GRANT SELECT", "unreadable", "not_owned"]);
}

#[test]
fn a_log_that_cannot_be_decoded() {
    assert_problem(&with_items(Database::isolated(&["wal_level=replica"])), &["wal_level", "logical"]);
}

#[test]
fn no_room_for_a_slot() {
    assert_problem(&with_items(Database::isolated(&["max_replication_slots=0"])), &["max_replication_slots"]);
}

#[test]
fn unlimited_wal_retention_is_a_warning() {
    let check = |source| {
        let source = with_items(source);
        Pipeline::new(&source, Route::Direct).check().succeeds()
    };
    check(Database::shared()).prints(&["warning:", "max_slot_wal_keep_size"]);
    check(Database::isolated(&["max_slot_wal_keep_size=10GB"])).never_mentions("max_slot_wal_keep_size");
}

#[test]
fn row_security_is_an_error_and_not_a_shorter_table() {
    let source = with_items(Database::shared());
    source.sql(
        "INSERT INTO items VALUES (2, 'hidden');
         ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY few ON items USING (id = 1)",
    );
    Pipeline::new(&source, Route::Direct).run_once().fails(&["items", "security"]);
}
