//! Reading from a standby, and failing over to one.

use tailrace_tests::{Database, Pipeline, Postgres, Process, Relay, Route, Shutdown, Signal, eventually};

use crate::{TALLIES, assert_ok, has_items_and_tallies, on_both_routes, start_with_items, with_items};

fn is_older_than(oldest: u32) -> bool {
    let version = Postgres::version();
    if version < oldest {
        println!("this test does not apply to Postgres {version}");
    }
    version < oldest
}

struct Pair {
    primary: Database,
    standby: Database,
}

impl Pair {
    fn start(standby_settings: &[&str]) -> Self {
        let primary = with_items(Database::isolated(&[]));
        primary.sql(TALLIES);
        Self { standby: primary.standby(standby_settings), primary }
    }

    /// With a pipeline that has loaded the tables, and whose slot the standby has.
    fn with_synchronised_slot(route: Route) -> (Self, Pipeline) {
        let pair = Self::start(&["sync_replication_slots=on"]);
        let pipeline = Pipeline::new(&pair.primary, route);
        let mut run = start_with_items(&pipeline, &pair.primary);
        // The standby keeps its copy only once the slot has moved past the place where the copy was made.
        run.until(|| {
            pair.primary.admin("INSERT INTO tallies VALUES (0); SELECT pg_log_standby_snapshot()");
            // Wakes the worker, whose naps grow to half a minute.
            pair.standby.admin("SELECT pg_reload_conf()");
            pair.standby.finds("SELECT slot_name FROM pg_replication_slots WHERE synced AND NOT temporary")
        });
        run.stop(Signal::TERM).succeeds();
        (pair, pipeline)
    }

    fn read_the_standby(&self) -> Pipeline {
        self.primary.admin(&format!("GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot TO {}", self.primary.name));
        self.replay();
        Pipeline::new(&self.standby, Route::Direct).with(&format!("source.primary_url = '{}'", self.primary.url()))
    }

    fn replay(&self) {
        let written = self.primary.value("SELECT pg_current_wal_lsn()");
        eventually(|| self.standby.finds(&format!("SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{written}'")));
    }

    fn promote(&self) {
        assert_eq!(self.standby.value("SELECT pg_promote()"), "t");
    }
}

#[test]
fn a_standby_gives_the_copies_and_the_log() {
    if is_older_than(16) {
        return;
    }
    let pair @ Pair { primary, standby } = &Pair::start(&[]);
    let pipeline = pair.read_the_standby();
    let mut run = start_with_items(&pipeline, primary);

    primary.sql(
        "UPDATE items SET name = 'uno'; INSERT INTO tallies VALUES (1);
         CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (7)",
    );
    run.until(|| has_items_and_tallies(&pipeline, primary).and(pipeline.mirrors(primary, "public.late")));
    primary.sql("ALTER TABLE items ADD n int DEFAULT 5; INSERT INTO late VALUES (8)");
    run.until(|| has_items_and_tallies(&pipeline, primary).and(pipeline.mirrors(primary, "public.late")));
    pipeline.command("verify", &[]).succeeds().prints(&["public.late: equal, 2 rows"]);
    assert_eq!(primary.slots(), [""; 0]);
    assert!(standby.slots().contains(&format!("tailrace_{}", standby.name)));

    run.stop(Signal::TERM).succeeds();
    pipeline.command("drop", &["--yes"]).succeeds();
    assert_eq!([standby.slots(), primary.publications()], [[""; 0]; 2]);
}

#[test]
fn the_promotion_of_the_standby_that_is_read_copies_nothing() {
    if is_older_than(16) {
        return;
    }
    let pair @ Pair { primary, standby } = &Pair::start(&[]);
    let pipeline = pair.read_the_standby();
    let mut run = start_with_items(&pipeline, primary);
    pair.promote();
    standby.sql("INSERT INTO items VALUES (2, 'two')");
    run.until(|| pipeline.mirrors(standby, "public.items"));
    run.stop(Signal::TERM).succeeds();
    standby.sql("DELETE FROM items WHERE id = 1");
    pipeline.run_once().succeeds().never_mentions("copying");
    assert_ok(pipeline.mirrors(standby, "public.items"));
}

#[test]
fn a_standby_alone_needs_an_administrators_publication() {
    if is_older_than(16) {
        return;
    }
    let pair @ Pair { primary, standby } = &Pair::start(&[]);
    let pipeline = Pipeline::new(standby, Route::Direct);
    pipeline.check().exits(1).prints(&["publication", "primary_url"]);

    primary.admin("CREATE PUBLICATION theirs FOR TABLE items, tallies");
    pair.replay();
    pipeline.configure("source.publication = 'theirs'");
    let catch_up = |run: &mut Process| {
        run.until(|| {
            // A busy primary writes this record by itself, every 15 seconds.
            primary.admin("SELECT pg_log_standby_snapshot()");
            has_items_and_tallies(&pipeline, primary)
        })
    };
    let mut run = pipeline.start();
    catch_up(&mut run);
    primary.sql("DELETE FROM items; INSERT INTO tallies VALUES (1)");
    catch_up(&mut run);
}

on_both_routes!(a_failover_with_a_synchronised_slot_copies_nothing);
fn a_failover_with_a_synchronised_slot_copies_nothing(route: Route) {
    if is_older_than(17) {
        return;
    }
    let (pair, pipeline) = Pair::with_synchronised_slot(route);
    let Pair { primary, standby } = &pair;
    // The standby's slot will be behind the checkpoint, and so offer this change again.
    primary.sql("INSERT INTO tallies VALUES (1)");
    pipeline.run_once().succeeds();
    primary.sql("INSERT INTO tallies VALUES (2); UPDATE items SET name = 'not yet read'");
    pair.replay();
    primary.server.stop(Shutdown::Immediate);
    pair.promote();

    standby.sql("INSERT INTO tallies VALUES (3); INSERT INTO items VALUES (2, 'two')");
    pipeline.configure(&format!("source.url = '{}'", standby.url()));
    pipeline.run_once().succeeds().never_mentions("copying");
    assert_ok(has_items_and_tallies(&pipeline, standby));
}

on_both_routes!(a_failover_without_the_slot_is_healed_by_the_running_pipeline);
fn a_failover_without_the_slot_is_healed_by_the_running_pipeline(route: Route) {
    let pair @ Pair { primary, standby } = &Pair::start(&[]);
    let relay = Relay::to(primary.server.port);
    let pipeline = Pipeline::new(primary, route).behind(&relay, primary);
    let mut run = start_with_items(&pipeline, primary);
    pair.replay();
    primary.server.stop(Shutdown::Immediate);
    pair.promote();

    // No slot sees these.
    standby.sql("DELETE FROM items; INSERT INTO items VALUES (2, 'two'); INSERT INTO tallies VALUES (1)");
    relay.redirect(standby.server.port);
    run.until(|| has_items_and_tallies(&pipeline, standby));
    standby.sql("INSERT INTO tallies VALUES (2)");
    run.until(|| has_items_and_tallies(&pipeline, standby));
}

/// The standby misses changes that reach the target, and is promoted. Then it runs `script`.
fn fail_over_behind(pair: &Pair, pipeline: &Pipeline, script: &str) {
    let Pair { primary, standby } = pair;
    pair.replay();
    standby.server.stop(Shutdown::Fast);
    primary.sql(&format!("{}; UPDATE items SET name = 'lost'; INSERT INTO tallies VALUES (-1)", write_log(1)));
    pipeline.run_once().succeeds();
    assert_ok(has_items_and_tallies(pipeline, primary));
    primary.server.stop(Shutdown::Immediate);
    standby.server.start_again();
    pair.promote();

    standby.sql(script);
    pipeline.configure(&format!("source.url = '{}'", standby.url()));
    for change in ["INSERT INTO tallies VALUES (1)", "UPDATE items SET name = 'after'"] {
        standby.sql(change);
        pipeline.run_once().succeeds();
        assert_ok(has_items_and_tallies(pipeline, standby));
    }
}

fn write_log(megabytes: u32) -> String {
    format!("SELECT pg_logical_emit_message(true, '', repeat('x', {megabytes} << 20))")
}

on_both_routes!(a_standby_that_was_behind_wins_though_its_positions_are_lower);
fn a_standby_that_was_behind_wins_though_its_positions_are_lower(route: Route) {
    let pair = Pair::start(&[]);
    let pipeline = Pipeline::new(&pair.primary, route);
    pipeline.run_once().succeeds();
    fail_over_behind(&pair, &pipeline, "INSERT INTO items VALUES (2, 'two')");
}

/// The slot is valid and the log reaches the checkpoint, so only the timeline's history shows the gap.
#[test]
fn a_synchronised_slot_does_not_hide_that_its_standby_was_behind() {
    if is_older_than(17) {
        return;
    }
    let (pair, pipeline) = Pair::with_synchronised_slot(Route::Direct);
    fail_over_behind(&pair, &pipeline, &format!("INSERT INTO items VALUES (2, 'two'); {}", write_log(4)));
}
