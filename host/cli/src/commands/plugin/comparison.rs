//! How two versions' output for the same rows differs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailrace_core::{Changes, Reader, Table, TableName, Type};

use super::brief;

/// Of each kind, for each table.
const MOST_EXAMPLES: usize = 5;

#[derive(Default)]
pub struct Comparison(BTreeMap<TableName, Differences>);

#[derive(Default)]
struct Differences {
    added: Rows,
    removed: Rows,
    changed: Rows,
    /// How many rows change in each column.
    columns: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Rows {
    count: usize,
    examples: Vec<String>,
}

impl Rows {
    fn note(&mut self, example: impl FnOnce() -> String) {
        self.count += 1;
        self.examples.extend((self.count <= MOST_EXAMPLES).then(example));
    }
}

/// One version's rows of one table.
#[derive(Default)]
struct Side<'a> {
    batch: Option<&'a Changes>,
    columns: BTreeMap<&'a str, (Reader, Type)>,
    /// By the input row, and the place among that row's outputs.
    rows: BTreeMap<(u64, usize), usize>,
}

impl<'a> Side<'a> {
    fn of(batches: &'a [Changes], table: &TableName) -> Self {
        let Some(batch) = batches.iter().find(|batch| batch.table.name == *table) else { return Self::default() };
        let columns =
            batch.table.columns.iter().enumerate().map(|(i, column)| (&*column.name, (batch.reader(i), column.ty)));
        let siblings = batch.stamps.chunk_by(|a, b| a.sequence == b.sequence);
        let places = siblings.flat_map(|siblings| (0..siblings.len()).map(|place| (siblings[0].sequence, place)));
        Self { batch: Some(batch), columns: columns.collect(), rows: places.zip(0..).collect() }
    }

    fn cell(&self, column: &str, row: usize) -> String {
        self.columns.get(column).map_or("null".into(), |(reader, ty)| tailrace_file::render_cell(reader, *ty, row))
    }

    /// By its key, or by all of its cells.
    fn name(&self, row: usize) -> String {
        let Some(Changes { table, .. }) = self.batch else { return String::new() };
        let key =
            Some(table.identity.key()).filter(|key| !key.is_empty()).unwrap_or((0..table.columns.len()).collect());
        let names = key.into_iter().map(|column| &table.columns[column].name);
        brief(&names.map(|name| format!("{name} = {}", self.cell(name, row))).collect::<Vec<_>>().join(", "))
    }
}

impl Comparison {
    /// Each row's `sequence` is the number of its input row.
    pub fn add(&mut self, before: &[Changes], after: &[Changes]) {
        for table in before.iter().chain(after).map(|batch| &batch.table.name).collect::<BTreeSet<_>>() {
            let (old, new) = (Side::of(before, table), Side::of(after, table));
            let differences = self.0.entry(table.clone()).or_default();
            let columns: BTreeSet<_> = old.columns.keys().chain(new.columns.keys()).copied().collect();
            for (place, &was) in &old.rows {
                let Some(&is) = new.rows.get(place) else {
                    differences.removed.note(|| format!("- {}", old.name(was)));
                    continue;
                };
                let cells = columns.iter().map(|&column| (column, old.cell(column, was), new.cell(column, is)));
                let changed: Vec<_> = cells.filter(|(_, was, is)| was != is).collect();
                changed
                    .iter()
                    .for_each(|(column, ..)| *differences.columns.entry(column.to_string()).or_default() += 1);
                if !changed.is_empty() {
                    let cells =
                        changed.iter().map(|(column, was, is)| format!("{column} {} → {}", brief(was), brief(is)));
                    differences
                        .changed
                        .note(|| format!("~ {}: {}", old.name(was), cells.collect::<Vec<_>>().join(", ")));
                }
            }
            for (_, &is) in new.rows.iter().filter(|(place, _)| !old.rows.contains_key(place)) {
                differences.added.note(|| format!("+ {}", new.name(is)));
            }
        }
    }

    /// Empty if nothing differs. The tables are those that each version ended with.
    pub fn report(mut self, before: &[Arc<Table>], after: &[Arc<Table>]) -> Vec<String> {
        let mut lines = Vec::new();
        for name in before.iter().chain(after).map(|table| &table.name).collect::<BTreeSet<_>>() {
            let [old, new] = [before, after].map(|tables| tables.iter().find(|table| table.name == *name));
            let Differences { added, removed, changed, columns } = self.0.remove(name).unwrap_or_default();
            let mut details = match (old, new) {
                (Some(old), Some(new)) => reshaping(old, new),
                (None, _) => vec!["the table is new".into()],
                (_, None) => vec!["the table goes".into()],
            };
            details.extend(columns.iter().map(|(column, rows)| format!("column {column} changes in {rows} rows")));
            let summary =
                format!("{name}: {} rows change, {} come and {} go", changed.count, added.count, removed.count);
            details.extend([changed, added, removed].into_iter().flat_map(|rows| rows.examples));
            lines.extend((!details.is_empty()).then_some(summary));
            lines.extend(details.iter().map(|detail| format!("  {detail}")));
        }
        // A document's keys can become names.
        lines.iter().map(|line| line.replace(char::is_control, " ")).collect()
    }
}

fn reshaping(old: &Table, new: &Table) -> Vec<String> {
    let type_in =
        |table: &Table, name: &str| table.columns.iter().find(|column| column.name == name).map(|column| column.ty);
    let names: BTreeSet<_> = old.columns.iter().chain(&new.columns).map(|column| &column.name).collect();
    let change = |name: &String| match (type_in(old, name), type_in(new, name)) {
        (None, Some(ty)) => Some(format!("column {name} {ty} is new")),
        (Some(_), None) => Some(format!("column {name} goes")),
        (Some(old), Some(new)) if old != new => Some(format!("column {name} turns from {old} into {new}")),
        _ => None,
    };
    names.into_iter().filter_map(change).collect()
}
