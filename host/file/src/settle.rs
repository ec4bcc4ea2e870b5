//! The second pass: checks values and keys, and finds which events give the rows that are left in the end.
//!
//! A copy sends those rows and not the events. Sent as they are, a replayed insert that a filter drops would leave the
//! earlier row behind, and an update that lacks a cell which a transform reads would spoil each copy in turn.

use foldhash::HashMap;
use tailrace_core::{Error, Result, fatal};

use crate::folder::Entry;
use crate::layout::{Layout, Row, is_empty_row};
use crate::record::{Cell, Extent, Kind, Place, Record};

#[derive(Clone, Copy)]
pub struct Event {
    pub place: Place,
    pub extent: Extent,
}

/// A row that no later event has changed.
pub struct Survivor {
    pub event: Event,
    /// The columns that the event lacks, each with the last event that had it.
    pub gaps: Box<[(usize, Option<Event>)]>,
    /// How many such rows a table without a key has.
    pub count: u32,
}

impl Survivor {
    fn donor(&self, column: usize) -> Option<Event> {
        self.gaps.binary_search_by_key(&column, |gap| gap.0).map_or(Some(self.event), |gap| self.gaps[gap].1)
    }
}

pub enum Survivors {
    /// Every row after this place.
    After(Place),
    /// In the order of their places.
    Listed(Vec<Survivor>),
    /// The events do not say what the table holds.
    Unknown(Error),
}

#[derive(Default)]
pub struct Settler {
    /// The line of each key of plain rows. Two halves take less room than a `u128`, which is aligned to 16 bytes.
    lines: HashMap<[u64; 2], u64>,
    rows: HashMap<[u64; 2], Survivor>,
    truncated_at: Place,
    /// The row that the last event deleted, and that event's place in the log.
    deleted: Option<(u64, Survivor)>,
    unmatched: Option<Place>,
    /// The first row that is all NULL.
    pub empty_row: Option<Place>,
    scratch: Vec<u8>,
}

impl Settler {
    pub fn see(&mut self, layout: &Layout, record: &Record, place: Place) -> Result<()> {
        let (after, before) = (layout.align(&record.after)?, record.before.as_ref().map(|old| layout.align(old)));
        let before = before.transpose()?;
        for row in [&after].into_iter().chain(&before) {
            self.scratch.clear();
            layout.given_types.iter().try_for_each(|&column| layout.decode(column, row[column], &mut self.scratch))?;
        }
        let event = Event { place, extent: record.extent };
        match record.kind {
            Kind::Truncate => (self.rows, self.truncated_at, self.unmatched) = (HashMap::default(), place, None),
            Kind::Row if layout.key().is_empty() => {
                self.empty_row = self.empty_row.or(is_empty_row(record).then_some(place));
            }
            Kind::Row => {
                let key = self.identify(layout, &after)?;
                if let Some(line) = self.lines.insert(key, place.line) {
                    return Err(fatal!("the row has the same key as line {line}; remove one, or correct the `key`"));
                }
            }
            _ if layout.key().is_empty() => self.count(layout, record.kind, event, before.as_ref(), &after)?,
            _ => self.replace(layout, record, event, before.as_ref(), &after)?,
        }
        Ok(())
    }

    fn identify(&mut self, layout: &Layout, row: &Row) -> Result<[u64; 2]> {
        layout.identify(row, &mut self.scratch).map(|hash| [hash as u64, (hash >> 64) as u64])
    }

    fn replace(&mut self, layout: &Layout, record: &Record, event: Event, old: Option<&Row>, new: &Row) -> Result<()> {
        let old = old.filter(|old| record.kind == Kind::Delete || layout.gap_in_key(old).is_none());
        let old_key = old.map(|old| self.identify(layout, old)).transpose()?;
        let (old, deleted) = (old_key.and_then(|key| self.rows.remove(&key)), self.deleted.take());
        if record.kind == Kind::Delete {
            self.deleted = record.lsn.zip(old);
            return Ok(());
        }
        // Debezium sends a change of key as a delete and a create, with one place in the log.
        let moved = deleted.filter(|(lsn, _)| record.kind == Kind::Create && record.lsn == Some(*lsn));
        let key = self.identify(layout, new)?;
        let old = old.as_ref().or(moved.as_ref().map(|(_, row)| row)).or_else(|| self.rows.get(&key));
        let is_gap = |&column: &usize| match new[column] {
            Cell::Missing => record.kind == Kind::Update && old.is_some(),
            cell => matches!(cell, Cell::Unavailable),
        };
        let gaps =
            (0..new.len()).filter(is_gap).map(|column| (column, old.and_then(|old| old.donor(column)))).collect();
        self.rows.insert(key, Survivor { event, gaps, count: 1 });
        Ok(())
    }

    fn count(&mut self, layout: &Layout, kind: Kind, event: Event, old: Option<&Row>, new: &Row) -> Result<()> {
        let (removes, table) = (matches!(kind, Kind::Update | Kind::Delete), &layout.table.name);
        if removes && !layout.is_key_given {
            return Err(fatal!(
                "the event updates or deletes a row of {table}, so [tables.\"{table}\"] needs a `key`; give its \
                 columns, or key = [] if it has none and old images are whole"
            ));
        }
        let is_partial = |row: &Row| row.iter().any(|cell| matches!(cell, Cell::Unavailable));
        if is_partial(new) || (removes && old.is_none_or(is_partial)) {
            return Err(fatal!("the event lacks its old image or a large value; {table} needs a `key` for that"));
        }
        if let Some(old) = old {
            let key = self.identify(layout, old)?;
            match self.rows.get_mut(&key) {
                Some(row) if row.count > 1 => row.count -= 1,
                Some(_) => _ = self.rows.remove(&key),
                None => _ = self.unmatched.get_or_insert(event.place),
            }
        }
        if layout.is_key_given && kind != Kind::Delete {
            let key = self.identify(layout, new)?;
            self.rows.entry(key).or_insert(Survivor { event, gaps: Box::default(), count: 0 }).count += 1;
        }
        Ok(())
    }

    pub fn finish(self, layout: &Layout, entries: &[Entry]) -> Survivors {
        if !layout.is_of_events || !layout.is_key_given {
            return Survivors::After(self.truncated_at);
        }
        let mut rows: Vec<_> = self.rows.into_values().collect();
        rows.sort_unstable_by_key(|row| row.event.place);
        let orphan = rows.iter().find_map(|row| {
            let column = layout.name(row.gaps.iter().find(|(_, donor)| donor.is_none())?.0);
            Some((row.event.place, format!("the event leaves out column {column}, and no earlier one has the value")))
        });
        let unmatched = self.unmatched.map(|place| (place, "no earlier event has the row of this old image".into()));
        let Some((place, cause)) = orphan.or(unmatched) else { return Survivors::Listed(rows) };
        Survivors::Unknown(fatal!(
            "{}:{}: {cause}; start the file with a snapshot of {}, or capture it with REPLICA IDENTITY FULL",
            entries[place.file as usize].path.display(),
            place.line,
            layout.table.name
        ))
    }
}
