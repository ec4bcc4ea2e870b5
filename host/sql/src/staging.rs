//! Puts the effect of a run where the target can reach it.
//!
//! Staging tables name their columns by number, so that none of the user's names can clash with one of ours: `c` for a
//! cell, `k` for a cell of the key that a row is stored under, and `a` for whether a cell is absent. `n0` is how many
//! such rows the target should have, `n1` numbers a keyless row, and `t0` is the time at which a row ends.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, TimestampMicrosecondArray};
use tailrace_core::{Changes, Identity, Result, Scalar, Table, TableName, Type, fatal};

use crate::chronicle::{Effect, Manner};
use crate::coalesce::{Mosaic, Past, Place, coalesce};
use crate::landing::create_table;
use crate::ledger::{Ledger, SCHEMA};
use crate::{Client, Field};

const CHUNK_ROWS: usize = 16_384;

pub type Chunks<'a> = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + 'a>;

#[derive(Default)]
pub struct Staged {
    pub removed: Option<TableName>,
    pub added: Option<TableName>,
    pub partial: Option<Partial>,
}

/// Rows that take cells from the target.
pub struct Partial {
    pub table: TableName,
    pub rows: u64,
    /// The columns in which any of them does.
    pub gaps: Vec<usize>,
}

impl Staged {
    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.removed.iter().chain(&self.added).chain(self.partial.iter().map(|partial| &partial.table))
    }
}

fn field(prefix: char, number: usize, ty: impl Into<Type>) -> Field {
    Field { name: format!("{prefix}{number}"), ty: ty.into() }
}

fn fields(table: &Table, prefix: char, columns: &[usize]) -> Vec<Field> {
    columns.iter().map(|&column| field(prefix, column, table.columns[column].ty)).collect()
}

fn numbers(numbers: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(numbers))
}

/// An array for each of `columns`, with the cell at `place(row, column)` for each of `rows`.
fn gather<T>(
    run: &[Changes],
    columns: impl IntoIterator<Item = usize>,
    rows: &[T],
    place: impl Fn(&T, usize) -> Place,
) -> Result<Vec<ArrayRef>> {
    let gather = |column: usize| {
        let arrays: Vec<&dyn Array> = run.iter().map(|batch| &*batch.columns[column].values).collect();
        let places: Vec<_> = rows.iter().map(|row| place(row, column)).collect();
        Ok(arrow_select::interleave::interleave(&arrays, &places)?)
    };
    columns.into_iter().map(gather).collect()
}

/// The added rows that need nothing from the target. `extend` is given each chunk's places too.
pub fn whole_rows<'a>(
    run: &'a [Changes],
    (added, mosaics): (&'a [Place], &'a [Mosaic]),
    extend: impl Fn(&mut Vec<ArrayRef>, &mut dyn Iterator<Item = Place>) + Copy + 'a,
) -> Chunks<'a> {
    let all = || 0..run[0].columns.len();
    let added = added.chunks(CHUNK_ROWS).map(move |rows| {
        let mut arrays = gather(run, all(), rows, |&place, _| place)?;
        extend(&mut arrays, &mut rows.iter().copied());
        Ok(arrays)
    });
    let mosaics = mosaics.chunks(CHUNK_ROWS).map(move |rows| {
        let rows: Vec<_> = rows.iter().filter(|row| row.stored_as.is_none()).collect();
        let mut arrays = gather(run, all(), &rows, |row, column| row.cells[column])?;
        extend(&mut arrays, &mut rows.iter().map(|row| row.place));
        Ok(arrays)
    });
    Box::new(added.chain(mosaics).filter(|arrays| !arrays.as_ref().is_ok_and(|arrays| arrays[0].is_empty())))
}

/// The rows that a run leaves in a table that was empty, as those of a copy.
pub fn rows_after(run: &[Changes]) -> Result<Vec<Changes>> {
    let table = &run[0].table;
    let net =
        coalesce(run, Past::Forgotten).ok().filter(|net| net.mosaics.iter().all(|mosaic| mosaic.stored_as.is_none()));
    let net = net.ok_or_else(|| fatal!("the log updates a row that {} does not have", table.name))?;
    whole_rows(run, (&net.added, &net.mosaics), |_, _| ())
        .map(|arrays| Ok(Changes::of_copy(table.clone(), arrays?)))
        .collect()
}

pub struct Stager<'a> {
    pub client: &'a mut dyn Client,
    pub ledger: &'a mut Ledger,
    /// The tables must outlast the connection.
    pub is_durable: bool,
    /// Statements will be planned by their statistics.
    pub is_analysed: bool,
}

impl Stager<'_> {
    /// With `spares_added`, leaves the added rows to be loaded straight into the table, if they can be.
    pub fn stage(&mut self, effect: &Effect, spares_added: bool) -> Result<Staged> {
        let (Effect { run, net, manner, .. }, table) = (effect, &effect.run[0].table);
        let partial: Vec<_> = net.mosaics.iter().filter(|mosaic| mosaic.stored_as.is_some()).collect();
        let removed = (!net.removed.is_empty()).then(|| self.removed(effect)).transpose()?;
        let partial = (!partial.is_empty()).then(|| self.partial(effect, &partial)).transpose()?;

        // Rows that are completed from the target, or that survive their twins, join the new ones in their table.
        let is_added_to = partial.is_some() || (removed.is_some() && table.identity == Identity::Multiset);
        let is_merged = *manner == Manner::Merge;
        let has_rows = !net.added.is_empty() || !net.mosaics.is_empty();
        let added = (is_added_to || (has_rows && (is_merged || !spares_added))).then(|| {
            let mut fields = fields(table, 'c', &Vec::from_iter(0..table.columns.len()));
            fields.extend(is_merged.then(|| field('n', 0, Scalar::Int64)));
            let chunks = whole_rows(run, (&net.added, &net.mosaics), |arrays, places| {
                arrays.extend(is_merged.then(|| numbers(places.map(|place| effect.is_stored.get(place).into()))));
            });
            let key = table.identity.key().into_iter().map(|column| format!("c{column}")).chain(["n0".into()]);
            self.fill("added", fields, Vec::from_iter(key.filter(|_| is_merged)), chunks)
        });
        Ok(Staged { removed, added: added.transpose()?, partial })
    }

    fn removed(&mut self, Effect { run, net, times, .. }: &Effect) -> Result<TableName> {
        let table = &run[0].table;
        let (is_counted, is_timed) = (table.identity == Identity::Multiset, !times.is_empty());
        let matched = if is_counted { Vec::from_iter(0..table.columns.len()) } else { table.identity.group().into() };
        let mut fields = fields(table, 'c', &matched);
        fields.push(field('n', 0, Scalar::Int64));
        let joined =
            fields.iter().rev().take(if is_counted { 1 } else { usize::MAX }).map(|field| field.name.clone()).collect();
        fields.extend(is_counted.then(|| field('n', 1, Scalar::Int64)));
        fields.extend(is_timed.then(|| field('t', 0, Scalar::TimestampTz)));
        let chunks = net.removed.chunks(CHUNK_ROWS).zip((0..).step_by(CHUNK_ROWS)).map(|(rows, first)| {
            let mut arrays = gather(run, matched.iter().copied(), rows, |row, _| row.place)?;
            arrays.push(numbers(rows.iter().map(|row| row.stored as i64)));
            arrays.extend(is_counted.then(|| numbers(first..first + rows.len() as i64)));
            arrays.extend(is_timed.then(|| {
                let times = TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| times.get(row.place)));
                Arc::new(times.with_timezone("UTC")) as ArrayRef
            }));
            Ok(arrays)
        });
        self.fill("removed", fields, joined, Box::new(chunks))
    }

    fn partial(&mut self, Effect { run, manner, is_stored, .. }: &Effect, rows: &[&Mosaic]) -> Result<Partial> {
        let (table, is_merged) = (&run[0].table, *manner == Manner::Merge);
        let (all, key) = (Vec::from_iter(0..table.columns.len()), table.identity.group());
        let is_absent = |row: &Mosaic, column: usize| {
            let (batch, row) = row.cells[column];
            run[batch].columns[column].is_absent(row)
        };
        let gaps: Vec<_> =
            all.iter().copied().filter(|&column| rows.iter().any(|row| is_absent(row, column))).collect();
        let mut columns = [fields(table, 'c', &all), fields(table, 'k', key)].concat();
        columns.extend(gaps.iter().map(|&column| field('a', column, Scalar::Boolean)));
        columns.extend(is_merged.then(|| field('n', 0, Scalar::Int64)));
        let chunks = rows.chunks(CHUNK_ROWS).map(|rows| {
            let flags = |&column: &usize| {
                Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(is_absent(row, column))))) as ArrayRef
            };
            let mut arrays = gather(run, all.iter().copied(), rows, |row, column| row.cells[column])?;
            arrays.extend(gather(run, key.iter().copied(), rows, |row, _| row.stored_as.unwrap_or_default())?);
            arrays.extend(gaps.iter().map(flags));
            arrays.extend(is_merged.then(|| numbers(rows.iter().map(|row| is_stored.get(row.place).into()))));
            Ok(arrays)
        });
        let joined = key.iter().map(|column| format!("k{column}")).collect();
        Ok(Partial { table: self.fill("partial", columns, joined, Box::new(chunks))?, rows: rows.len() as u64, gaps })
    }

    /// `joined` are the columns that statements will join or select by.
    fn fill(
        &mut self,
        purpose: &str,
        fields: Vec<Field>,
        joined: Vec<String>,
        mut chunks: Chunks,
    ) -> Result<TableName> {
        let dialect = self.client.dialect();
        let name = match self.is_durable {
            true => self.ledger.scratch_table(SCHEMA),
            // Tables of one shape share theirs, since each one that a transaction makes may hold locks until it ends.
            false => {
                let shape: Vec<_> = fields.iter().map(|field| (&field.name, field.ty.to_string())).collect();
                let shape = std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), shape);
                TableName::new(dialect.temporary_schema(), format!("{purpose}_{shape:x}"))
            }
        };
        let (create, analyse) = (create_table(dialect, &name, &fields), dialect.analyse(&name, &joined));
        self.client.execute(&create)?;
        self.client.load(&name, &fields, &mut chunks)?;
        analyse
            .filter(|_| self.is_analysed && !joined.is_empty())
            .map(|analyse| self.client.execute(&analyse))
            .transpose()?;
        Ok(name)
    }
}
