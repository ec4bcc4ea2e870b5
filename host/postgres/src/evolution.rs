//! Whether the log can keep a copy right through DDL.
//!
//! The log cannot be trusted to show DDL. Dropping a column and adding it again leaves the Relation message as it was,
//! and `ALTER … TYPE … USING` changes every row without an event. So shapes are compared by the catalog's numbers. A new
//! file alone is innocent: `VACUUM FULL` keeps the rows, and `TRUNCATE` is in the log. A new file together with an
//! altered column is a rewrite; so is one of a table that is not published by name, which may have been unlogged.
//!
//! The catalog shows the present and the log the past, with no numbers. Rows are therefore read in the present shape,
//! through whichever shapes lay between. That is sound where the count of a row's columns says which they are: when
//! columns have only been added, or only been dropped.

use serde::{Deserialize, Serialize};
use tailrace_core::Scalar;

use crate::codec::{Codec, Element};
use crate::pgoutput::{Layout, LayoutColumn, Places};
use crate::shape::{Leaf, Shape, SourceColumn};

const COLUMNS_CHANGED: &str = "its columns have changed";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Era {
    /// No commit from here on has these columns.
    until: u64,
    columns: Vec<SourceColumn>,
    last_number: u32,
    /// For each leaf.
    places: Vec<Vec<usize>>,
}

fn find(columns: &[SourceColumn], number: u32) -> Option<usize> {
    columns.binary_search_by_key(&number, |column| column.number).ok()
}

/// Whether values that were written for `old` are read right as `new`, and mean the same.
fn reads_as(old: &SourceColumn, new: &SourceColumn) -> bool {
    let decimal = |codec| match codec {
        Codec::Value(Element::Plain(Scalar::Decimal { precision, scale })) => Some((precision, scale)),
        _ => None,
    };
    let is_wider =
        decimal(old.codec).zip(decimal(new.codec)).is_some_and(|(old, new)| old.0 <= new.0 && old.1 == new.1);
    is_wider || (old.codec == new.codec && (old.type_oid == new.type_oid || old.codec != Codec::Printed))
}

impl Shape {
    /// The shape in which to go on, or why the table must be copied again. The commits before `sent` have been sent,
    /// and `now` was read before the log reached `seen`.
    pub fn evolve(&self, mut now: Self, sent: u64, seen: u64) -> Result<Self, &'static str> {
        self.break_to(&now).map_or(Ok(()), Err)?;
        let is_altered = self.columns != now.columns || self.last_number != now.last_number;
        let mut era = match self.earlier.clone().filter(|era| sent < era.until) {
            None if !is_altered => return Ok(now),
            Some(era) => era,
            None => {
                let places = self.leaves.iter().map(|leaf| leaf.places.clone()).collect();
                Era { until: seen, columns: self.columns.clone(), last_number: self.last_number, places }
            }
        };
        let kept = now.columns.iter().filter(|column| find(&era.columns, column.number).is_some()).count();
        let (added, dropped) = (now.columns.len() - kept, era.columns.len() - kept);
        let used = i64::from(now.last_number) - i64::from(era.last_number);
        if (added, dropped) != (0, 0) && (used != added as i64 || added.min(dropped) > 0) {
            return Err("columns have been both added and dropped");
        }
        era.until = if is_altered { seen } else { era.until };
        now.earlier = Some(era);
        Ok(now)
    }

    fn break_to(&self, now: &Self) -> Option<&'static str> {
        let leaves = || self.leaves.iter().zip(&now.leaves);
        let key = |shape: &Self| shape.key.iter().map(|&place| shape.columns[place].number).collect::<Vec<_>>();
        let column = |is_changed: &dyn Fn(Option<&SourceColumn>, &SourceColumn) -> bool| {
            now.columns.iter().any(|new| is_changed(find(&self.columns, new.number).map(|old| &self.columns[old]), new))
        };
        let is_rewritten = |(a, b): (&Leaf, &Leaf)| {
            a.file != b.file && (a.columns_version != b.columns_version || b.listing.is_none())
        };
        let causes = [
            (self.oid != now.oid, "another table has taken its name"),
            (
                self.leaves.len() != now.leaves.len()
                    || leaves().any(|(a, b)| (a.oid, a.extra_numbers) != (b.oid, b.extra_numbers)),
                "its partitions have changed",
            ),
            (
                column(&|old, new| old.map_or(new.number <= self.last_number, |old| !reads_as(old, new))),
                COLUMNS_CHANGED,
            ),
            (
                (key(self), self.has_null_keys) != (key(now), now.has_null_keys)
                    || leaves().any(|(a, b)| a.key_oid != b.key_oid),
                "its key has changed",
            ),
            (leaves().any(is_rewritten), "it was rewritten"),
            (column(&|old, new| old.is_none() && now.backfilled.contains(&new.number)), "a new column has a default"),
            (
                column(&|old, new| old.map_or(&[][..], |old| &old.type_versions) != new.type_versions),
                "an enum or composite type that it uses is new or has changed",
            ),
            (
                self.publication != now.publication
                    || leaves().any(|(a, b)| (a.listing, &a.membership) != (b.listing, &b.membership)),
                "it may have been out of the publication",
            ),
        ];
        causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
    }

    /// Where the columns of a leaf's rows go, if its layout is one that this shape or its era can have had.
    pub fn places(&self, layout: &Layout) -> Result<Places, &'static str> {
        let leaf = self.leaves.iter().position(|leaf| leaf.oid == layout.relation).ok_or(COLUMNS_CHANGED)?;
        let numbers = |columns: &[SourceColumn], places: &[usize]| -> Vec<_> {
            places.iter().map(|&place| columns[place].number).collect()
        };
        let (now, count) = (numbers(&self.columns, &self.leaves[leaf].places), layout.columns.len());
        let (old_columns, then) = match &self.earlier {
            Some(era) => (&era.columns, numbers(&era.columns, &era.places[leaf])),
            None => (&self.columns, now.clone()),
        };
        let numbers = match count {
            _ if count == now.len() || (then.len()..now.len()).contains(&count) => &now[..count],
            _ if count == then.len() => &then,
            _ => return Err(COLUMNS_CHANGED),
        };
        // The names add nothing to the proof, unless the catalog has yet to show a commit that the log does.
        let agrees = |(sent, &number): (&LayoutColumn, &u32)| {
            let versions = [old_columns, &self.columns].map(|columns| Some(&columns[find(columns, number)?]));
            let is_in_key = self.key.iter().any(|&place| self.columns[place].number == number);
            versions.iter().flatten().any(|column| column.name == sent.name)
                && versions.iter().flatten().any(|column| column.type_oid == sent.type_oid)
                && (layout.full_identity || sent.in_identity == is_in_key || (sent.in_identity && self.is_key_unproven))
        };
        if (self.key.is_empty() && !layout.full_identity) || !layout.columns.iter().zip(numbers).all(agrees) {
            return Err("its columns or its key have changed");
        }
        let places = numbers.iter().map(|&number| find(&self.columns, number)).collect();
        Ok(Places { places, width: self.columns.len() })
    }
}
