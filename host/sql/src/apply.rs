//! Stages the net effect of a run of changes, and applies it with a delete and an insert.
//!
//! Staging tables name their columns by number, so that none of the user's names can clash with one of ours.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array};
use tailrace_core::{Changes, Identity, Result, Scalar, Table, TableName, Type};

use crate::coalesce::{Mosaic, Net, Place};
use crate::landing::{Landed, create_table};
use crate::ledger::Ledger;
use crate::{Client, Dialect, Field, Lifetime};

const CHUNK_ROWS: usize = 16_384;

pub struct Staged {
    pub table: Arc<Table>,
    truncate: bool,
    removed: Option<TableName>,
    added: Option<TableName>,
    /// Rows that take cells from the target, their number, and the columns in which any do.
    partial: Option<(TableName, u64, Vec<usize>)>,
}

fn field(prefix: char, number: usize, ty: impl Into<Type>) -> Field {
    Field { name: format!("{prefix}{number}"), ty: ty.into() }
}

fn gather(run: &[Changes], column: usize, places: impl Iterator<Item = Place>) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = run.iter().map(|batch| &*batch.columns[column].values).collect();
    Ok(arrow_select::interleave::interleave(&arrays, &places.collect::<Vec<_>>())?)
}

pub struct Stager<'a> {
    pub client: &'a mut dyn Client,
    pub ledger: &'a mut Ledger,
    pub lifetime: Lifetime,
}

impl Stager<'_> {
    pub fn stage(&mut self, run: &[Changes], net: Net) -> Result<Staged> {
        let table = run[0].table.clone();
        let all: Vec<_> = (0..table.columns.len()).collect();
        let fields = |prefix, columns: &[usize]| {
            columns.iter().map(|&i| field(prefix, i, table.columns[i].ty)).collect::<Vec<_>>()
        };
        let pick = |columns: &[usize], places: &mut dyn FnMut(usize) -> Vec<Place>| {
            columns.iter().map(|&column| gather(run, column, places(column).into_iter())).collect::<Result<Vec<_>>>()
        };
        let cells_of =
            |mosaics: &[Mosaic]| pick(&all, &mut |column| mosaics.iter().map(|mosaic| mosaic.cells[column]).collect());
        let (partial, whole): (Vec<_>, Vec<_>) = net.mosaics.into_iter().partition(|mosaic| mosaic.stored_as.is_some());
        let is_multiset = table.identity == Identity::Multiset;
        let mut staged =
            Staged { table: table.clone(), truncate: net.truncate, removed: None, added: None, partial: None };

        if !net.removed.is_empty() {
            let matched = if is_multiset { &all } else { table.identity.group() };
            let mut fields = fields('c', matched);
            fields.extend(is_multiset.then(|| field('n', 0, Scalar::Int64)));
            let chunks = net.removed.chunks(CHUNK_ROWS).map(|rows| {
                let mut arrays = pick(matched, &mut |_| rows.iter().map(|row| row.0).collect())?;
                arrays.extend(
                    is_multiset
                        .then(|| Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1))) as ArrayRef),
                );
                Ok(arrays)
            });
            staged.removed = Some(self.fill(&fields, chunks)?);
        }
        // Rows that are completed from the target, or that survive their twins, pass through here too.
        if !(net.added.is_empty() && whole.is_empty() && partial.is_empty())
            || (is_multiset && staged.removed.is_some())
        {
            let added = net.added.chunks(CHUNK_ROWS).map(|rows| pick(&all, &mut |_| rows.to_vec()));
            staged.added = Some(self.fill(&fields('c', &all), added.chain(whole.chunks(CHUNK_ROWS).map(cells_of)))?);
        }
        if !partial.is_empty() {
            let is_absent = |mosaic: &Mosaic, column: usize| {
                run[mosaic.cells[column].0].columns[column].is_absent(mosaic.cells[column].1)
            };
            let gaps: Vec<_> =
                all.iter().copied().filter(|&column| partial.iter().any(|mosaic| is_absent(mosaic, column))).collect();
            let key = table.identity.group();
            let flags = gaps.iter().map(|&column| field('a', column, Scalar::Boolean));
            let fields: Vec<_> = fields('c', &all).into_iter().chain(fields('k', key)).chain(flags).collect();
            let chunks = partial.chunks(CHUNK_ROWS).map(|rows| {
                let flags = |&column: &usize| {
                    Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(is_absent(row, column))))) as ArrayRef
                };
                let keys = pick(key, &mut |_| rows.iter().filter_map(|row| row.stored_as).collect())?;
                Ok([cells_of(rows)?, keys, gaps.iter().map(flags).collect()].concat())
            });
            staged.partial = Some((self.fill(&fields, chunks)?, partial.len() as u64, gaps));
        }
        Ok(staged)
    }

    fn fill(&mut self, fields: &[Field], mut chunks: impl Iterator<Item = Result<Vec<ArrayRef>>>) -> Result<TableName> {
        let name = self.ledger.staging_table(self.lifetime, self.client.dialect());
        self.client.execute(&create_table(self.client.dialect(), &name, fields))?;
        self.client.load(&name, fields, &mut chunks)?;
        Ok(name)
    }
}

fn joined(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}

impl Staged {
    /// Returns false if the target lacks a row that an update needs; the transaction must then be rolled back.
    pub fn apply(&self, client: &mut dyn Client, landed: &Landed) -> Result<bool> {
        for (statement, rows) in self.statements(client.dialect(), landed) {
            let changed = client.execute(&statement)?;
            if rows.is_some_and(|rows| rows != changed) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn discard(self, client: &mut dyn Client) -> Result<()> {
        let mut tables = [self.removed, self.added, self.partial.map(|partial| partial.0)].into_iter().flatten();
        tables.try_for_each(|table| client.execute(&format!("DROP TABLE {}", client.dialect().table(&table))).map(drop))
    }

    /// Each statement, with the number of rows that it must change.
    fn statements(&self, dialect: &dyn Dialect, landed: &Landed) -> Vec<(String, Option<u64>)> {
        let (target, fields) = (dialect.table(landed.place()), landed.fields(&self.table));
        let all = || 0..fields.len();
        let name = |i: usize| dialect.identifier(&fields[i].name);
        // The target's column may have been widened since these rows were staged.
        let staged = |prefix: char, i: usize| match fields[i].ty == self.table.columns[i].ty {
            true => format!("s.{prefix}{i}"),
            false => format!("CAST(s.{prefix}{i} AS {})", dialect.column_type(fields[i].ty)),
        };
        let same_key = |prefix| {
            joined(
                self.table.identity.group().iter().map(|&i| format!("t.{} = {}", name(i), staged(prefix, i))),
                " AND ",
            )
        };
        let added = self.added.as_ref().map(|table| dialect.table(table)).unwrap_or_default();

        let mut statements = Vec::new();
        if self.truncate {
            statements.push((format!("DELETE FROM {target}"), None));
        }
        if let Some((partial, rows, gaps)) = &self.partial {
            let cell = |i| match gaps.contains(&i) {
                true => format!("CASE WHEN s.a{i} THEN t.{} ELSE {} END", name(i), staged('c', i)),
                false => format!("s.c{i}"),
            };
            let (cells, partial) = (joined(all().map(cell), ", "), dialect.table(partial));
            let complete =
                format!("INSERT INTO {added} SELECT {cells} FROM {partial} s JOIN {target} t ON {}", same_key('k'));
            statements.push((complete, Some(*rows)));
        }
        if let Some(removed) = self.removed.as_ref().map(|table| dialect.table(table)) {
            let mut matches = same_key('c');
            if self.table.identity == Identity::Multiset {
                // Not every target can delete some of a row's twins, so all go and the survivors are added again.
                let exact = |expression: String, i: usize| dialect.exact(&expression, fields[i].ty);
                let same = |i| {
                    format!("{} IS NOT DISTINCT FROM {}", exact(format!("t.{}", name(i)), i), exact(staged('c', i), i))
                };
                matches = joined(all().map(same), " AND ");
                let (cells, twins) = (
                    joined(all().map(|i| format!("c{i}")), ", "),
                    joined(all().map(|i| exact(format!("s.c{i}"), i)), ", "),
                );
                let numbered = format!(
                    "SELECT s.*, row_number() OVER (PARTITION BY {twins}) AS twin FROM {removed} s JOIN {target} t ON {matches}"
                );
                statements.push((
                    format!("INSERT INTO {added} SELECT {cells} FROM ({numbered}) numbered WHERE twin > n0"),
                    None,
                ));
            }
            statements.push((format!("DELETE FROM {target} t USING {removed} s WHERE {matches}"), None));
        }
        if self.added.is_some() {
            let (names, cells) = (joined(all().map(name), ", "), joined(all().map(|i| staged('c', i)), ", "));
            statements.push((format!("INSERT INTO {target} ({names}) SELECT {cells} FROM {added} s"), None));
        }
        statements
    }
}
