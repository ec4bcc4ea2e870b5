//! What `apply` is given, and what it returns.

use crate::{Cells, Failure, Revision};

/// Input rows, as the columns that the plan reads.
#[derive(Clone, Debug)]
pub struct Batch {
    rows: usize,
    columns: Vec<Cells>,
}

impl Batch {
    pub fn new(rows: usize, columns: Vec<Cells>) -> Self {
        Self { rows, columns }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The column at this place in the plan's `reads`.
    pub fn column(&self, read: usize) -> Result<&Cells, Failure> {
        self.columns.get(read).ok_or_else(|| {
            Failure::new(format!("the plugin asked for column {read}, but its plan reads {}", self.columns.len()))
        })
    }
}

/// The rows of one output table.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    /// The input row that each row comes from, in ascending order. Empty for a fan-out of one.
    pub sources: Vec<u32>,
    /// The table's computed columns, in their order.
    pub computed: Vec<Cells>,
}

impl Rows {
    /// One row for each input row.
    pub fn all() -> Self {
        Self::from_sources(Vec::new())
    }

    /// The input rows for which `keep` is true.
    pub fn matching(keep: impl IntoIterator<Item = bool>) -> Self {
        let keep: Vec<_> = keep.into_iter().collect();
        let (mut sources, mut kept) = (vec![0; keep.len()], 0);
        // With no branch, which a filter's answers would often mispredict.
        for (row, keep) in keep.into_iter().enumerate() {
            sources[kept] = row as u32;
            kept += usize::from(keep);
        }
        sources.truncate(kept);
        Self::from_sources(sources)
    }

    pub fn from_sources(sources: Vec<u32>) -> Self {
        Self { sources, computed: Vec::new() }
    }

    /// Adds the next computed column.
    pub fn with(mut self, column: Cells) -> Self {
        self.computed.push(column);
        self
    }
}

/// The result of a batch. Make it from one [`Rows`], or collect it from several.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// Set where this batch has made the plan grow.
    pub revision: Option<Revision>,
    /// One for each table of the plan, as revised.
    pub tables: Vec<Rows>,
}

impl From<Rows> for Output {
    fn from(rows: Rows) -> Self {
        Self::from_iter([rows])
    }
}

impl FromIterator<Rows> for Output {
    fn from_iter<I: IntoIterator<Item = Rows>>(tables: I) -> Self {
        Self { revision: None, tables: tables.into_iter().collect() }
    }
}

impl Failure {
    /// The message should name the cause and the remedy. It is logged, so it should not quote a value.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), row: None }
    }

    /// A failure that one row of the batch has caused.
    pub fn at(row: usize, message: impl Into<String>) -> Self {
        Self { message: message.into(), row: Some(row as u32) }
    }
}
