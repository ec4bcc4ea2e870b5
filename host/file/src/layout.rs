//! A table as the survey found it, and how the fields of a record fall into its columns.

use std::sync::Arc;

use tailrace_core::{Result, Table, fatal};
use xxhash_rust::xxh3::xxh3_128;

use crate::record::{Cell, Form, Image, Kind, Record};
use crate::value::{Decoder, Out};

/// A cell for each column.
pub type Row<'r> = Vec<&'r Cell<'r>>;

#[derive(Default)]
pub struct Names {
    all: Vec<String>,
    index: foldhash::HashMap<String, usize>,
}

impl Names {
    pub fn all(&self) -> &[String] {
        &self.all
    }

    pub fn add(&mut self, name: &str) -> usize {
        self.index.insert(name.into(), self.all.len());
        self.all.push(name.into());
        self.all.len() - 1
    }

    /// Most rows have their fields in the columns' order, so `guess` spares the search.
    pub fn find(&self, name: &str, guess: usize) -> Option<usize> {
        if self.all.get(guess).is_some_and(|known| known == name) { Some(guess) } else { self.index.get(name).copied() }
    }
}

pub struct Layout {
    pub table: Arc<Table>,
    pub names: Names,
    pub is_of_events: bool,
    /// The pipeline file has a `key`, if only an empty one.
    pub is_key_given: bool,
    /// The columns whose types do not come from their values, which so may not fit.
    pub given_types: Vec<usize>,
    pub files: Vec<u32>,
    pub records: u64,
}

impl Layout {
    pub fn key(&self) -> &[usize] {
        self.table.identity.group()
    }

    pub fn name(&self, column: usize) -> &str {
        &self.table.columns[column].name
    }

    pub fn align<'r>(&self, image: &'r Image) -> Result<Row<'r>> {
        let mut row = vec![&Cell::Missing; self.table.columns.len()];
        for (guess, (name, cell)) in image.iter().enumerate() {
            let column = self.names.find(name, guess).ok_or_else(|| fatal!("column {name} is new"))?;
            if !matches!(std::mem::replace(&mut row[column], cell), Cell::Missing) {
                return Err(fatal!("the row has column {name} twice; remove one"));
            }
        }
        Ok(row)
    }

    /// Spreadsheets save empty rows as delimiters alone. Without a key, that is also how a row of NULLs is written.
    pub fn skips(&self, record: &Record) -> bool {
        record.kind == Kind::Header || (!self.key().is_empty() && is_empty_row(record))
    }

    fn decoder(&self, column: usize) -> Decoder {
        Decoder { ty: self.table.columns[column].ty, is_of_events: self.is_of_events }
    }

    pub fn decode(&self, column: usize, cell: &Cell, out: &mut impl Out) -> Result<()> {
        let decoder = self.decoder(column);
        decoder.decode(cell, out).ok_or_else(|| {
            fatal!(
                "the value in column {} does not fit {} (expected {}); correct it, or give the column another type in \
                 `types`",
                self.name(column),
                decoder.ty,
                decoder.expectation()
            )
        })
    }

    /// A column of the key in which the row has no value.
    pub fn gap_in_key(&self, row: &Row) -> Option<usize> {
        self.key().iter().copied().find(|&column| self.decoder(column).is_null(row[column]))
    }

    /// The hash of the row's key; or without a key, of all of it.
    pub fn identify(&self, row: &Row, scratch: &mut Vec<u8>) -> Result<u128> {
        if let Some(column) = self.gap_in_key(row) {
            return Err(fatal!("column {} is in the `key` and has no value; give it one", self.name(column)));
        }
        scratch.clear();
        match self.key() {
            [] => (0..row.len()).try_for_each(|column| self.decode(column, row[column], scratch))?,
            key => key.iter().try_for_each(|&column| self.decode(column, row[column], scratch))?,
        }
        Ok(xxh3_128(scratch))
    }
}

pub fn is_empty_row(record: &Record) -> bool {
    let is_empty = |cell: &Cell| match cell {
        Cell::Value(form, text) => *form == Form::Field && text.trim_ascii().is_empty(),
        _ => true,
    };
    record.kind == Kind::Row && record.after.iter().all(|(_, cell)| is_empty(cell))
}
