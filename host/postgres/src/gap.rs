//! Finds out, at the start, whether the log still goes on from the checkpoint. If not, every table is copied again.

use tailrace_core::Result;

use crate::Config;
use crate::pgoutput::Message;
use crate::server::{History, Server};
use crate::slot::Slot;
use crate::stream::Stream;
use crate::tracker::{Position, Tracked, Tracker};

const RESTORED: &str = "the server was restored, or promoted while it was behind";

/// Spoils the tables that the slot or the server's timeline cannot keep up. `earlier` is the checkpoint's server.
pub fn check_slot(tracker: &mut Tracker, slot: Option<&Slot>, earlier: &Server, history: &History) -> Result<()> {
    let gap_within = |from, to| match slot {
        None => Some("the replication slot is gone"),
        Some(slot) if slot.invalidated => Some("the server has invalidated the replication slot"),
        _ if !history.includes(earlier, to) => Some(RESTORED),
        Some(slot) if slot.confirmed > from => Some("the replication slot is ahead of the checkpoint"),
        Some(_) => None,
    };
    let holed = std::mem::take(&mut tracker.position.holed);
    if let Some(cause) = gap_within(tracker.position.lsn, read_to(&tracker.position)) {
        return start_over(tracker, cause);
    }
    let cause = |tracked: &Tracked| match tracked.slices() {
        Some(slices) if !slices.can_resume(&tracked.shape) => Some("its copy was cut short, and must start again"),
        Some(slices) => gap_within(slices.from, slices.to),
        None => holed.contains(&tracked.shape.name).then_some("rows were waiting to be read again"),
    };
    let spoiled: Vec<_> =
        tracker.tables().iter().filter_map(|(name, tracked)| Some((name.clone(), cause(tracked)?))).collect();
    spoiled.iter().try_for_each(|(table, cause)| tracker.spoil(table, cause))
}

/// A server that is restored from a snapshot of its disk keeps its timeline and its slot, and soon writes other commits
/// at the same positions. So what was read and not confirmed is read again: it must be the last commit, and no other.
pub fn check_last_commit(tracker: &mut Tracker, slot: Option<&Slot>, config: &Config) -> Result<()> {
    let (position, until) = (&tracker.position, read_to(&tracker.position));
    let Some((last, slot)) = position.last_commit.zip(slot).filter(|(_, slot)| slot.confirmed < until) else {
        return Ok(());
    };
    if tracker.router.intakes.is_empty() {
        return Ok(());
    }
    let (expected, mut found) = (Vec::from_iter((slot.confirmed <= last.0).then_some(last)), Vec::new());
    let stream = Stream::of_pipeline(config, position.born, last.0.max(slot.confirmed), 0, tracker.feed)?;
    stream.read_to(until, tracker.feed.stop(), |message, _| {
        if let Message::Begin { commit, transaction, committed_at } = message {
            found.push((commit, transaction, committed_at));
        }
        Ok(expected.starts_with(&found) && last.0 < position.lsn)
    })?;
    if found == expected { Ok(()) } else { start_over(tracker, RESTORED) }
}

/// A position past all that has been read, the beginning of an unfinished transaction included.
fn read_to(position: &Position) -> u64 {
    position.lsn.max(position.last_commit.map_or(0, |(commit, ..)| commit + 1))
}

fn start_over(tracker: &mut Tracker, cause: &str) -> Result<()> {
    let position = &mut tracker.position;
    (position.lsn, position.partial, position.last_commit) = (0, None, None);
    tracker.tables().keys().cloned().collect::<Vec<_>>().iter().try_for_each(|table| tracker.spoil(table, cause))
}
