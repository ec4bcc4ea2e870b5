//! A bank whose books must balance in every read of the target.

use std::time::Duration;

use tailrace_tests::{Bank, Pipeline, Route, Target, ensure, soak};

use crate::{assert_ok, on_both_routes};

on_both_routes!(every_read_balances);
fn every_read_balances(route: Route) {
    // Large, so that many transfers fall within the first load.
    let bank = Bank::open(10);
    let pipeline = Pipeline::new(&bank.source, route);
    audit(bank, pipeline);
}

#[test]
fn every_read_of_postgres_balances() {
    let bank = Bank::open(1);
    let pipeline = Pipeline::new(&bank.source, Route::Direct).on(Target::Postgres, &bank.source);
    audit(bank, pipeline.with("target.mode = 'continuous'"));
}

fn audit(mut bank: Bank, pipeline: Pipeline) {
    let mut auditor = bank.auditor();
    let mut run = pipeline.start();
    let mut catch_up = |made| {
        run.until(|| {
            auditor.audit(&pipeline)?;
            ensure(auditor.transfers >= made, "the target is behind")
        })
    };
    for _ in 0..10 {
        catch_up(bank.transfers_made() + 1);
    }
    bank.stop_transfers();
    catch_up(bank.transfers_made());
    assert_eq!(auditor.whole_reads, auditor.reads, "a table was stale for no reason");
    assert_ok(bank.is_mirrored_by(&pipeline));
}

#[test]
#[ignore = "`make e2e` runs it"]
fn one_round_of_the_soak() {
    soak(Duration::ZERO, 0);
}
