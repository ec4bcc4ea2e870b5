//! Proves that the target equals transform(source), while writes go on.
//!
//! Comparing a live source with a live target raises false alarms, and stopping either is not ours to do. So a *pass*
//! takes a snapshot of the source, waits until the target is past it, and reads the target at one of its commits. The
//! snapshot and the source's log give the source's rows at that very commit. They go through the same transforms, and
//! both sides are reduced to a checksum for each range of keys. Where those differ, a second pass keeps the ranges' rows.

mod overlay;
mod pass;
mod tally;

use std::collections::BTreeMap;
use std::time::Duration;

use tailrace_core::{Audit, Next, Patterns, Result, Signal, State, TableName, fatal};
use tailrace_engine::Transform;
use tailrace_sql::Inspector;

use crate::pass::{Outcome, Pass};
use crate::tally::{Hasher, Suspects};

/// DDL may spoil a table's pass, and may have reached the target a moment before or after its rows.
const MOST_ATTEMPTS: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub trait Subject {
    fn audit(&self, is_wanted: &dyn Fn(&TableName) -> bool) -> Result<Box<dyn Audit>>;

    /// Has the pipeline bring the target past this position of the source.
    fn prompt(&self, position: u64) -> Result<()>;

    /// An error if the target will not move, however long one waits.
    fn check_progress(&self) -> Result<()>;

    /// The pipeline may have to wait until this is dropped.
    fn target(&self) -> Result<Option<Inspector>>;

    /// Each stage's transforms.
    fn transforms(&self) -> &[Vec<Transform>];

    /// The state of each stage but the last, whose state is in the target.
    fn earlier_states(&self) -> Result<Vec<State>>;

    fn selected(&self) -> &Patterns;
}

pub enum Verdict {
    /// With the number of rows in all of its tables.
    Equal(u64),
    /// With a line for each difference that was looked into. A new copy mends it.
    Differs(Vec<String>),
    /// The pipeline cannot bring it up to date until the user acts.
    HeldBack(String),
}

/// A verdict for each of the source tables that are wanted.
pub fn verify(
    subject: &dyn Subject,
    is_wanted: &dyn Fn(&TableName) -> bool,
    stop: &Signal,
) -> Result<BTreeMap<TableName, Verdict>> {
    let (hasher, mut verdicts, mut suspects) = (Hasher::default(), BTreeMap::new(), BTreeMap::<_, Suspects>::new());
    let (mut attempts, mut failures, mut pause) = (BTreeMap::<_, usize>::new(), 0, Signal::TICK);
    let mut open: Option<Vec<TableName>> = None;
    while open.as_ref().is_none_or(|open| !open.is_empty()) {
        let is_open = |table: &TableName| open.as_ref().map_or_else(|| is_wanted(table), |open| open.contains(table));
        let outcomes = match (Pass { subject, hasher: &hasher, suspects: &suspects, stop }).run(&is_open) {
            Err(error) if error.next == Next::Retry && failures < MOST_ATTEMPTS => {
                log::warn!("{error}; trying again");
                failures += 1;
                stop.sleep((Signal::TICK * (1 << failures)).min(LONGEST_PAUSE))?;
                continue;
            }
            outcomes => outcomes?,
        };
        let (again, mut must_wait) = (open.insert(Vec::new()), false);
        for (table, outcome) in outcomes {
            let attempts = attempts.entry(table.clone()).or_default();
            *attempts += usize::from(matches!(outcome, Outcome::Altered | Outcome::Misfit(_)));
            match outcome {
                Outcome::Settled(verdict) => {
                    verdicts.insert(table, verdict);
                    continue;
                }
                Outcome::Misfit(misfit) if *attempts >= MOST_ATTEMPTS => {
                    verdicts.insert(table, Verdict::Differs(vec![misfit]));
                    continue;
                }
                Outcome::Altered if *attempts >= MOST_ATTEMPTS => {
                    return Err(fatal!(
                        "{table} was altered or truncated during each attempt; verify it at a quieter time"
                    ));
                }
                Outcome::Suspect(ranges) => _ = suspects.insert(table.clone(), ranges),
                Outcome::Behind(message) => {
                    log::info!("{message}; waiting for it");
                    subject
                        .check_progress()
                        .or_else(|error| if error.next == Next::Retry { Ok(()) } else { Err(error) })?;
                    must_wait = true;
                }
                Outcome::Altered | Outcome::Misfit(_) => {}
            }
            again.push(table);
        }
        if must_wait {
            pause = (pause * 2).min(LONGEST_PAUSE);
            stop.sleep(pause)?;
        }
    }
    for table in suspects.into_keys() {
        verdicts.entry(table).or_insert(Verdict::HeldBack("it differed, and then was gone from the source".into()));
    }
    Ok(verdicts)
}
