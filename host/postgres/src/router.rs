//! Brings each change in the log to its table, if that table is being followed.

use foldhash::HashMap;
use tailrace_core::{Result, Stamp, TableName};

use crate::intake::Intake;
use crate::pgoutput::{Layout, Places, Tuples};
use crate::shape::Leaf;
use crate::stream::malformed;

#[derive(Default)]
pub struct Router {
    /// By the table's OID.
    pub intakes: HashMap<u32, Intake>,
    /// The rest is by the OID of a leaf.
    owners: HashMap<u32, u32>,
    layouts: HashMap<u32, Layout>,
    routes: HashMap<u32, (u32, Places)>,
    /// The last commit that may have had a change which no table took, or a table that is closed by now.
    missed: HashMap<u32, u64>,
    last_commit: u64,
    /// The tables that have been closed because the log cannot keep them right, each with the cause.
    pub broken: Vec<(TableName, &'static str)>,
}

impl Router {
    pub fn open(&mut self, intake: Intake) {
        self.close(intake.shape.oid);
        for leaf in &intake.shape.leaves {
            self.routes.remove(&leaf.oid);
            self.owners.insert(leaf.oid, intake.shape.oid);
        }
        self.intakes.insert(intake.shape.oid, intake);
    }

    pub fn close(&mut self, oid: u32) -> Option<Intake> {
        let intake = self.intakes.remove(&oid)?;
        for leaf in &intake.shape.leaves {
            self.missed.insert(leaf.oid, self.last_commit);
            if self.owners.get(&leaf.oid) == Some(&oid) {
                self.owners.remove(&leaf.oid);
                self.routes.remove(&leaf.oid);
            }
        }
        Some(intake)
    }

    fn break_off(&mut self, oid: u32, cause: &'static str) {
        let name = self.close(oid).map(|intake| intake.shape.name);
        self.broken.extend(name.map(|name| (name, cause)));
    }

    /// If a table takes its changes.
    pub fn leaf(&self, oid: u32) -> Option<&Leaf> {
        self.intakes[self.owners.get(&oid)?].shape.leaves.iter().find(|leaf| leaf.oid == oid)
    }

    pub fn give_up(&mut self, leaf: u32, cause: &'static str) {
        self.owners.get(&leaf).copied().into_iter().for_each(|oid| self.break_off(oid, cause));
    }

    /// Whether a table that is opened now might lack changes to this leaf from `since` on. So might one that was never
    /// heard of: before the releases of May 2025, a running stream could overlook that a table had been published.
    pub fn has_missed(&self, leaf: u32, since: u64) -> bool {
        self.owners.contains_key(&leaf) || self.missed.get(&leaf).is_none_or(|&commit| commit >= since)
    }

    pub fn begin(&mut self, commit: u64) {
        self.last_commit = self.last_commit.max(commit);
    }

    pub fn describe(&mut self, layout: Layout) {
        self.routes.remove(&layout.relation);
        self.layouts.insert(layout.relation, layout);
    }

    /// Returns the number of columns, if a table took the row. Each of its images gets the next of `sequence`.
    #[inline]
    pub fn row(&mut self, leaf: u32, tuples: Tuples, stamp: Stamp, sequence: &mut u64) -> Result<Option<usize>> {
        let routed = self.routes.get(&leaf).and_then(|(oid, places)| Some((*oid, places, self.intakes.get_mut(oid)?)));
        let Some((oid, places, intake)) = routed.filter(|(_, _, intake)| stamp.position >= intake.since) else {
            return if self.route(leaf, stamp)? { self.row(leaf, tuples, stamp, sequence) } else { Ok(None) };
        };
        let width = places.width;
        if let Some(cause) = intake.take(tuples.read(places).ok_or_else(malformed)?, || next(stamp, sequence))? {
            self.break_off(oid, cause);
        }
        Ok(Some(width))
    }

    /// The table that takes a leaf's changes at this commit.
    fn owner(&mut self, leaf: u32, stamp: Stamp) -> Option<u32> {
        let Some(oid) = self.owners.get(&leaf) else {
            self.missed.insert(leaf, self.last_commit);
            return None;
        };
        (stamp.position >= self.intakes[oid].since).then_some(*oid)
    }

    #[cold]
    fn route(&mut self, leaf: u32, stamp: Stamp) -> Result<bool> {
        let Some(oid) = self.owner(leaf, stamp) else { return Ok(false) };
        match self.intakes[&oid].shape.places(self.layouts.get(&leaf).ok_or_else(malformed)?) {
            Ok(places) => _ = self.routes.insert(leaf, (oid, places)),
            Err(cause) => self.break_off(oid, cause),
        }
        Ok(self.routes.contains_key(&leaf))
    }

    /// Returns the number of tables that took it.
    pub fn truncate(&mut self, leaves: &[u32], stamp: Stamp, sequence: &mut u64) -> usize {
        let mut owners: Vec<_> = leaves.iter().filter_map(|&leaf| self.owner(leaf, stamp)).collect();
        owners.sort();
        for same in owners.chunk_by(|a, b| a == b) {
            match self.intakes.get_mut(&same[0]).filter(|intake| intake.shape.leaves.len() == same.len()) {
                Some(intake) => intake.rows.push_truncate(next(stamp, sequence)),
                None => self.break_off(same[0], "some of its partitions were truncated"),
            }
        }
        owners.len()
    }
}

#[inline]
pub fn next(transaction: Stamp, sequence: &mut u64) -> Stamp {
    *sequence += 1;
    Stamp { sequence: *sequence, ..transaction }
}
