//! Checksums of ranges of keys, and the rows of the ranges that differ.
//!
//! The ranges are of the keys' hashes, so they are even whatever the keys, and no two databases have to sort alike. A
//! checksum is a sum, so rows may come in any order, and a doubled row counts twice.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash, Hasher as _};

use tailrace_core::{Changes, TableName};

/// Seeded anew by each run, so that no difference can hide twice.
pub type Hasher = foldhash::quality::RandomState;
/// Ranges, by table.
pub type Suspects = BTreeMap<TableName, BTreeSet<u16>>;

/// A second pass keeps about this many of a table's rows, and this many differences are spelt out.
const MOST_ROWS_KEPT: u64 = 200_000;
const MOST_LINES: usize = 20;

#[derive(Clone, Copy, Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u64,
}

/// The rows that have one key.
#[derive(Default)]
struct Kept {
    description: String,
    rows: u64,
    /// The hashes of one row's cells that are not NULL, by column.
    cells: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Tally {
    ranges: foldhash::HashMap<u16, Checksum>,
    /// By the hash of the key.
    kept: BTreeMap<u64, Kept>,
}

/// One side's tallies of the tables of one origin.
pub struct Tallies<'a> {
    hasher: &'a Hasher,
    suspects: Option<&'a Suspects>,
    tables: BTreeMap<TableName, Tally>,
}

/// A hash for each cell. A NULL has 0, so a column that a transform has yet to discover makes no difference.
fn hash_cells(hasher: &Hasher, rows: &Changes, place: usize) -> Vec<u64> {
    let (column, reader, values) = (&rows.table.columns[place], rows.reader(place), &rows.columns[place].values);
    let (name, nulls) = (hasher.hash_one(&column.name), values.nulls());
    let cell = |row| {
        let mut state = hasher.build_hasher();
        state.write_u64(name);
        for i in reader.list(row).unwrap_or(row..row + 1) {
            reader.canonical(i).hash(&mut state);
        }
        state.finish() | 1
    };
    (0..rows.len()).map(|row| if nulls.is_some_and(|nulls| nulls.is_null(row)) { 0 } else { cell(row) }).collect()
}

impl<'a> Tallies<'a> {
    pub fn new(hasher: &'a Hasher, suspects: Option<&'a Suspects>) -> Self {
        Self { hasher, suspects, tables: BTreeMap::new() }
    }

    pub fn add(&mut self, rows: &Changes) {
        let (table, hasher) = (&rows.table, self.hasher);
        let cells: Vec<_> = (0..table.columns.len()).map(|place| hash_cells(hasher, rows, place)).collect();
        let combine = |columns: &[usize]| {
            let mut sums = vec![0u64; rows.len()];
            for &column in columns {
                sums.iter_mut().zip(&cells[column]).for_each(|(sum, cell)| *sum = sum.wrapping_add(*cell));
            }
            sums.into_iter().map(|sum| hasher.hash_one(sum)).collect::<Vec<_>>()
        };
        let (whole, key) = (combine(&Vec::from_iter(0..cells.len())), table.identity.key());
        let keys = if key.is_empty() { whole.clone() } else { combine(&key) };

        let tally = self.tables.entry(table.name.clone()).or_default();
        let suspects = self.suspects.and_then(|suspects| suspects.get(&table.name));
        for (row, (whole, key)) in whole.into_iter().zip(keys).enumerate() {
            let checksum = tally.ranges.entry(key as u16).or_default();
            (checksum.rows, checksum.sum) = (checksum.rows + 1, checksum.sum.wrapping_add(whole));
            if suspects.is_some_and(|suspects| suspects.contains(&(key as u16))) {
                let named = table.columns.iter().zip(&cells).map(|(column, cells)| (column.name.clone(), cells[row]));
                let new = || Kept {
                    description: rows.describe(row),
                    rows: 0,
                    cells: named.filter(|cell| cell.1 != 0).collect(),
                };
                tally.kept.entry(key).or_insert_with(new).rows += 1;
            }
        }
    }

    pub fn rows(&self) -> u64 {
        self.tables.values().flat_map(|tally| tally.ranges.values()).map(|checksum| checksum.rows).sum()
    }

    fn checksum(&self, table: &TableName, range: u16) -> Checksum {
        self.tables.get(table).and_then(|tally| tally.ranges.get(&range)).copied().unwrap_or_default()
    }

    pub fn differing(&self, other: &Self) -> Suspects {
        let mut differing = Suspects::new();
        for (table, tally) in self.tables.iter().chain(&other.tables) {
            for &range in
                tally.ranges.keys().filter(|&&range| self.checksum(table, range) != other.checksum(table, range))
            {
                differing.entry(table.clone()).or_default().insert(range);
            }
        }
        differing
    }

    /// As many of the ranges as memory allows.
    pub fn choose(&self, mut differing: Suspects, other: &Self) -> Suspects {
        for (table, ranges) in &mut differing {
            let mut rows = 0;
            ranges.retain(|&range| {
                let has_room = rows < MOST_ROWS_KEPT;
                rows += self.checksum(table, range).rows + other.checksum(table, range).rows;
                has_room
            });
        }
        differing
    }

    /// Says how the target's rows, which `found` has, are not these.
    pub fn explain(&self, differing: &Suspects, found: &Self) -> Vec<String> {
        let (none, mut lines) = (Tally::default(), Vec::new());
        for (table, ranges) in differing {
            let [expected, found] = [self, found].map(|side| &side.tables.get(table).unwrap_or(&none).kept);
            let keys: BTreeSet<_> = expected.keys().chain(found.keys()).collect();
            let mut differences: Vec<_> =
                keys.into_iter().filter_map(|key| difference(expected.get(key), found.get(key))).collect();
            differences.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
            let seen = self.suspects.and_then(|suspects| suspects.get(table));
            let unseen = ranges.iter().filter(|range| !seen.is_some_and(|seen| seen.contains(range))).count();
            let more = differences.len().saturating_sub(MOST_LINES) + unseen;
            lines.extend(differences.into_iter().take(MOST_LINES));
            lines.extend(
                (more > 0).then(|| {
                    format!("{}{more} more rows of {table} differ", if unseen > 0 { "at least " } else { "" })
                }),
            );
        }
        lines
    }
}

/// Names keys and columns, and no other value.
fn difference(expected: Option<&Kept>, found: Option<&Kept>) -> Option<String> {
    let what = match (expected, found) {
        (Some(_), None) => "missing from the target".into(),
        (None, _) => "only in the target".into(),
        (Some(expected), Some(found)) if expected.rows != found.rows => {
            format!("{} times in the target, not {}", found.rows, expected.rows)
        }
        (Some(expected), Some(found)) => {
            let columns: BTreeSet<_> = expected.cells.keys().chain(found.cells.keys()).map(String::as_str).collect();
            let columns =
                Vec::from_iter(columns.into_iter().filter(|&name| expected.cells.get(name) != found.cells.get(name)));
            (!columns.is_empty()).then(|| format!("differs in {}", columns.join(", ")))?
        }
    };
    Some(format!("{}: {what}", expected.or(found)?.description))
}
