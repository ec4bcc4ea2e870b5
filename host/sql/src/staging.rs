//! Puts the net effect of a run of changes where the target can reach it.
//!
//! Staging tables name their columns by number, so that none of the user's names can clash with one of ours: `c` for a
//! cell, `k` for a cell of the key that a row is stored under, `a` for whether a cell is absent, and `n0` for a count.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array};
use tailrace_core::{Changes, Identity, Op, Result, Scalar, Table, TableName, Type, fatal};

use crate::coalesce::{Mosaic, Net, Orphan, Place, coalesce};
use crate::landing::create_table;
use crate::ledger::Ledger;
use crate::{Client, Field};

const CHUNK_ROWS: usize = 16_384;

/// How long a run waits to be applied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// Until this commit, with no cast needed.
    None,
    /// Until this commit, when its table has other types than its rows.
    Short,
    /// Until a later commit, perhaps on another connection, and outside memory.
    Long,
}

pub struct Staged {
    pub table: Arc<Table>,
    pub only_inserts: bool,
    pub truncate: bool,
    pub removed: Option<TableName>,
    pub added: Added,
    pub partial: Option<Partial>,
}

pub enum Added {
    Table(TableName),
    /// To be loaded straight into the target's table.
    Chunks(Vec<Vec<ArrayRef>>),
}

/// Rows that take cells from the target.
pub struct Partial {
    pub table: TableName,
    pub rows: u64,
    /// The columns in which any of them does.
    pub gaps: Vec<usize>,
}

impl Staged {
    pub fn discard(self, client: &mut dyn Client) -> Result<()> {
        let added = if let Added::Table(table) = self.added { Some(table) } else { None };
        for table in [self.removed, added, self.partial.map(|partial| partial.table)].into_iter().flatten() {
            client.execute(&format!("DROP TABLE {}", client.dialect().table(&table)))?;
        }
        Ok(())
    }
}

fn field(prefix: char, number: usize, ty: impl Into<Type>) -> Field {
    Field { name: format!("{prefix}{number}"), ty: ty.into() }
}

/// An array for each of `columns`, with the cell at `place(row, column)` for each of `rows`.
fn gather<T>(
    run: &[Changes],
    columns: &[usize],
    rows: &[T],
    place: impl Fn(&T, usize) -> Place,
) -> Result<Vec<ArrayRef>> {
    let gather = |&column: &usize| {
        let arrays: Vec<&dyn Array> = run.iter().map(|batch| &*batch.columns[column].values).collect();
        let places: Vec<_> = rows.iter().map(|row| place(row, column)).collect();
        Ok(arrow_select::interleave::interleave(&arrays, &places)?)
    };
    columns.iter().map(gather).collect()
}

fn whole_rows(
    run: &[Changes],
    all: &[usize],
    added: &[Place],
    mosaics: &[Mosaic],
) -> impl Iterator<Item = Result<Vec<ArrayRef>>> {
    let added = added.chunks(CHUNK_ROWS).map(|rows| gather(run, all, rows, |&place, _| place));
    added.chain(mosaics.chunks(CHUNK_ROWS).map(|rows| gather(run, all, rows, |row, column| row.cells[column])))
}

/// The rows that a run leaves in a table that was empty, as those of a copy.
pub fn rows_after(run: &[Changes]) -> Result<Vec<Changes>> {
    let table = &run[0].table;
    let net = coalesce(run).ok().filter(|net| net.mosaics.iter().all(|mosaic| mosaic.stored_as.is_none()));
    let net = net.ok_or_else(|| fatal!("the log updates a row that {} does not have", table.name))?;
    let all: Vec<_> = (0..table.columns.len()).collect();
    whole_rows(run, &all, &net.added, &net.mosaics).map(|arrays| Ok(Changes::of_copy(table.clone(), arrays?))).collect()
}

pub struct Stager<'a> {
    pub client: &'a mut dyn Client,
    pub ledger: &'a mut Ledger,
    pub wait: Wait,
    pub run: &'a [Changes],
}

impl Stager<'_> {
    pub fn stage(mut self) -> Result<Result<Staged, Orphan>> {
        let (run, table) = (self.run, self.run[0].table.clone());
        // A copy's rows replace none, and need no coalescing.
        if run.iter().flat_map(|batch| &batch.ops).all(|&op| op == Op::Read) {
            let chunks = run.iter().map(|batch| Ok(batch.columns.iter().map(|cells| cells.values.clone()).collect()));
            let added = self.added(self.goes_straight(), chunks)?;
            return Ok(Ok(Staged { table, only_inserts: false, truncate: false, removed: None, added, partial: None }));
        }
        coalesce(run).map_or_else(|orphan| Ok(Err(orphan)), |net| self.net(net).map(Ok))
    }

    fn goes_straight(&self) -> bool {
        self.wait == Wait::None && self.client.loads_in_transactions()
    }

    fn added(&mut self, goes_straight: bool, chunks: impl Iterator<Item = Result<Vec<ArrayRef>>>) -> Result<Added> {
        let all: Vec<_> = (0..self.run[0].columns.len()).collect();
        match goes_straight {
            true => chunks.collect::<Result<_>>().map(Added::Chunks),
            false => self.fill(self.fields('c', &all), chunks).map(Added::Table),
        }
    }

    fn net(&mut self, net: Net) -> Result<Staged> {
        let (run, table) = (self.run, self.run[0].table.clone());
        let all: Vec<_> = (0..table.columns.len()).collect();
        let (partial, whole): (Vec<_>, Vec<_>) = net.mosaics.into_iter().partition(|mosaic| mosaic.stored_as.is_some());
        let removed = (!net.removed.is_empty()).then(|| self.removed(&all, &net.removed)).transpose()?;
        let partial = (!partial.is_empty()).then(|| self.partial(&all, &partial)).transpose()?;

        // Rows that are completed from the target, or that survive their twins, join the new ones in their table.
        let is_added_to = partial.is_some() || (removed.is_some() && table.identity == Identity::Multiset);
        let goes_straight = self.goes_straight() || (net.added.is_empty() && whole.is_empty());
        let added = self.added(goes_straight && !is_added_to, whole_rows(run, &all, &net.added, &whole))?;
        let only_inserts = run.iter().flat_map(|batch| &batch.ops).all(|&op| op == Op::Insert);
        Ok(Staged { table, only_inserts, truncate: net.truncate, removed, added, partial })
    }

    fn removed(&mut self, all: &[usize], rows: &[(Place, i64)]) -> Result<TableName> {
        let (run, identity) = (self.run, &self.run[0].table.identity);
        let is_counted = *identity == Identity::Multiset;
        let matched = if is_counted { all } else { identity.group() };
        let mut fields = self.fields('c', matched);
        fields.extend(is_counted.then(|| field('n', 0, Scalar::Int64)));
        let chunks = rows.chunks(CHUNK_ROWS).map(|rows| {
            let mut arrays = gather(run, matched, rows, |row, _| row.0)?;
            arrays.extend(
                is_counted.then(|| Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1))) as ArrayRef),
            );
            Ok(arrays)
        });
        self.fill(fields, chunks)
    }

    fn partial(&mut self, all: &[usize], rows: &[Mosaic]) -> Result<Partial> {
        let (run, key) = (self.run, self.run[0].table.identity.group());
        let is_absent = |row: &Mosaic, column: usize| {
            let (batch, row) = row.cells[column];
            run[batch].columns[column].is_absent(row)
        };
        let gaps: Vec<_> =
            all.iter().copied().filter(|&column| rows.iter().any(|row| is_absent(row, column))).collect();
        let mut fields = self.fields('c', all);
        fields.extend(self.fields('k', key));
        fields.extend(gaps.iter().map(|&column| field('a', column, Scalar::Boolean)));
        let chunks = rows.chunks(CHUNK_ROWS).map(|rows| {
            let flags = |&column: &usize| {
                Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(is_absent(row, column))))) as ArrayRef
            };
            let mut arrays = gather(run, all, rows, |row, column| row.cells[column])?;
            arrays.extend(gather(run, key, rows, |row, _| row.stored_as.unwrap_or_default())?);
            arrays.extend(gaps.iter().map(flags));
            Ok(arrays)
        });
        Ok(Partial { table: self.fill(fields, chunks)?, rows: rows.len() as u64, gaps })
    }

    fn fields(&self, prefix: char, columns: &[usize]) -> Vec<Field> {
        columns.iter().map(|&column| field(prefix, column, self.run[0].table.columns[column].ty)).collect()
    }

    fn fill(
        &mut self,
        fields: Vec<Field>,
        mut chunks: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<TableName> {
        let schema =
            if self.wait == Wait::Long { crate::ledger::SCHEMA } else { self.client.dialect().temporary_schema() };
        let name = self.ledger.scratch_table(schema);
        self.client.execute(&create_table(self.client.dialect(), &name, &fields))?;
        self.client.load(&name, &fields, &mut chunks)?;
        Ok(name)
    }
}
