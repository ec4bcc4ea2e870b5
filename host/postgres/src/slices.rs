//! How far a copy has come.
//!
//! A slice is a range of pages, in each partition. Unlike a range of keys it is read in sequence, needs no sampling,
//! and suits any table. Slices of different snapshots still fit together: a row that did not change in between is in
//! exactly one, and a row that did is in the log, whose replay replaces whatever the copy has under its key.

use std::collections::BTreeSet;
use std::ops::Bound;

use serde::{Deserialize, Serialize};
use tailrace_core::Result;

use crate::catalog::oids;
use crate::session::Session;
use crate::shape::Shape;

pub type Pages = (Bound<u64>, Bound<u64>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Slices {
    /// The positions of the first and the last snapshot that any was read under.
    pub from: u64,
    pub to: u64,
    pages_each: u64,
    count: u64,
    /// All before this have been sent, and these too.
    sent_below: u64,
    sent: BTreeSet<u64>,
    /// Rows have been sent that a restart could not tell from the others.
    pub is_torn: bool,
}

impl Slices {
    pub fn none(lsn: u64) -> Self {
        Self { from: lsn, to: lsn, pages_each: 1, count: 0, sent_below: 0, sent: BTreeSet::new(), is_torn: false }
    }

    pub fn plan(session: &mut Session, shape: &Shape, lsn: u64, slice_bytes: u64) -> Result<Self> {
        let sizes = session.run(&format!(
            "SELECT max(pg_relation_size(leaf)) / current_setting('block_size')::int, sum(pg_table_size(leaf))
             FROM unnest({}oid[]) AS leaf",
            oids(shape.leaves.iter().map(|leaf| leaf.oid))
        ))?;
        let [pages, bytes] = [0, 1].map(|column| sizes.text(0, column).parse().unwrap_or(0u64).max(1));
        let pages_each = pages.div_ceil(bytes.div_ceil(slice_bytes));
        Ok(Self { pages_each, count: pages.div_ceil(pages_each), ..Self::none(lsn) })
    }

    /// The last has no end, since the table may have grown.
    pub fn pages(&self, slice: u64) -> Pages {
        let start = if slice == 0 { Bound::Unbounded } else { Bound::Included(slice * self.pages_each) };
        (start, if slice + 1 == self.count { Bound::Unbounded } else { Bound::Excluded((slice + 1) * self.pages_each) })
    }

    pub fn unsent(&self) -> impl Iterator<Item = u64> {
        (self.sent_below..self.count).filter(|slice| !self.sent.contains(slice))
    }

    pub fn mark_sent(&mut self, slice: u64) {
        self.sent.insert(slice);
        while self.sent.remove(&self.sent_below) {
            self.sent_below += 1;
        }
    }

    pub fn are_all_sent(&self) -> bool {
        self.sent_below == self.count
    }

    /// Rows without a key cannot be replaced, so all of them must be of one snapshot.
    pub fn can_resume(&self, shape: &Shape) -> bool {
        !self.is_torn && (!shape.key.is_empty() || self.are_all_sent())
    }
}
