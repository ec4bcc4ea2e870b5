//! From a row's commit at the source to its commit in the target, by the two servers' own records. Nothing polls.

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

use tailrace_tests::Database;

use crate::backlog::settle;
use crate::engine::Engine;
use crate::figures::{Figure, quantile, whole};
use crate::follower::Follower;
use crate::parts::Part;
use crate::results::Section;
use crate::site::{Site, tidy};

const SECONDS: u64 = 4;
/// Of each run, which do not count.
const FIRST_SECONDS: f64 = 1.0;
/// Smaller than in most backlogs, so that there are enough of them for a 99th percentile.
const TRANSACTION: u64 = 10;

pub fn compare(site: &Site, followers: &mut [Follower]) {
    let Site { shape, source, .. } = site;
    let transaction = shape.transaction.min(TRANSACTION);
    let work = format!("{} changes a second, {transaction} in a transaction", whole(shape.rate));
    let mut section = Section::new(Part::Latency, shape, &work);
    let mut usual_file = None;
    for follower in followers.iter_mut() {
        follower.resume();
        match &mut follower.engine {
            Engine::Debezium(peer) => peer.tune_for_latency(),
            Engine::Tailrace(ours) => ours.restart(site, |pipeline| {
                usual_file = fs::read(pipeline.file()).ok();
                pipeline.configure("target.interval = '0s'");
            }),
        }
    }
    // Small batches take other paths through the peer's code than a backlog does.
    site.write_paced(2 * shape.rate * SECONDS, transaction, Some(shape.rate));
    settle(site, followers, Follower::rest);

    for run in 0..site.rig.settings.runs {
        for turn in 0..followers.len() {
            let follower = &mut followers[(run + turn) % followers.len()];
            site.mark();
            follower.catch_up();
            follower.target().map(tidy);
            let since = source.value(&format!("SELECT now() + interval '{FIRST_SECONDS} seconds'"));
            let mut figures = follower.measure("latency", |follower| {
                let started = Instant::now();
                let changes = site.write_paced(shape.rate * SECONDS, transaction, Some(shape.rate));
                let elapsed = started.elapsed();
                site.mark();
                follower.catch_up();
                (changes, elapsed)
            });
            let arrivals = commits(site, follower.target().unwrap(), &since);
            let delays: Vec<_> = commits(site, source, &since).iter().map(|(row, at)| arrivals[row] - at).collect();
            figures.extend([(Figure::P50Ms, quantile(delays.clone(), 0.5)), (Figure::P99Ms, quantile(delays, 0.99))]);
            section.add(follower.name(), figures);
            follower.check();
        }
    }
    site.rig.results.report(section);

    followers[0].resume();
    let Engine::Tailrace(ours) = &mut followers[0].engine else { panic!("Tailrace comes first") };
    ours.restart(site, |pipeline| fs::write(pipeline.file(), usual_file.unwrap()).unwrap());
    site.mark();
    followers[0].rest();
}

/// When each row that has changed since a time was last committed, in milliseconds.
fn commits(site: &Site, database: &Database, since: &str) -> HashMap<String, f64> {
    let of_table = |table: &String| format!("SELECT '{table} ' || id, pg_xact_commit_timestamp(xmin) FROM {table}");
    let rows = site.shape.table_names().iter().map(of_table).collect::<Vec<_>>().join(" UNION ALL ");
    let query = format!("SELECT row, extract(epoch FROM at) * 1000 FROM ({rows}) r (row, at) WHERE at > '{since}'");
    let parse = |line: &String| line.split_once(" | ").map(|(row, at)| (row.into(), at.parse().unwrap())).unwrap();
    database.rows(&query).lines.iter().map(parse).collect()
}
