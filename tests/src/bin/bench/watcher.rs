//! Waiting for the last mark in a Postgres target.

use std::time::{Duration, SystemTime};

use tailrace_tests::{Database, Process, ensure, eventually};

use crate::site::Site;

/// One session, which looks for the mark's row by an index, 100 times a second.
pub fn watch(site: &Site, target: &Database) -> Process {
    // Without the commits, its snapshot would keep dead rows from being pruned.
    let session = target.spawn(&format!(
        "DO $$ BEGIN
             RAISE NOTICE 'watching';
             WHILE NOT EXISTS (SELECT FROM t0 WHERE id = '{}') LOOP PERFORM pg_sleep(0.01); COMMIT; END LOOP;
         END $$",
        site.last_mark_key()
    ));
    // It may have ended by now, if the contender is not paused.
    eventually(|| ensure(session.stderr().contains("watching"), session.stderr()));
    session
}

pub fn mark_committed(site: &Site, target: &Database) -> SystemTime {
    time(target, &format!("pg_xact_commit_timestamp(xmin) FROM t0 WHERE id = '{}'", site.last_mark_key()))
}

/// On the target's whole server.
pub fn last_commit(target: &Database) -> SystemTime {
    time(target, "timestamp FROM pg_last_committed_xact()")
}

fn time(target: &Database, selection: &str) -> SystemTime {
    let seconds = target.value(&format!("SELECT extract(epoch FROM (SELECT {selection}))"));
    SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds.parse().unwrap())
}
