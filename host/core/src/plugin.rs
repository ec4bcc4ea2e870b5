//! A plugin as the engine sees it. `wit/plugin.wit` says what each part means.

use arrow_array::ArrayRef;

use crate::{Result, Table, Type};

/// What one call may return, and what its child rows may come to.
pub const MOST_OUTPUT_BYTES: usize = 512 << 20;

/// A plugin with its config.
pub trait Plugin {
    fn name(&self) -> &str;

    /// Differs whenever the plugin or its config may give other rows. It reveals neither.
    fn digest(&self) -> &str;

    /// It may hold a secret, such as the key of a hash.
    fn config(&self) -> &str;

    /// Whether the message of a rejection may have a cell's value in it.
    fn may_quote_values(&self) -> bool;

    fn prepare(&self, input: &Table, discovered: Option<&str>) -> Result<(Plan, Box<dyn Transformer>)>;
}

pub trait Transformer {
    /// `columns` are those that the plan reads. The output is well formed, and typed as the plan says.
    fn apply(&mut self, rows: usize, columns: &[ArrayRef]) -> Result<Output, Rejection>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub reads: Vec<usize>,
    pub tables: Vec<OutputTable>,
    pub open: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutputTable {
    pub name: String,
    pub fan_out: FanOut,
    pub columns: Vec<OutputColumn>,
    pub child_key: Vec<usize>,
    pub upcoming: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FanOut {
    One,
    AtMostOne,
    Many,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutputColumn {
    pub name: String,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Kept(usize),
    Computed(Type),
    Converted(Conversion),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    pub source: usize,
    pub ty: Type,
    pub is_one_to_one: bool,
    pub is_revealing: bool,
}

impl Content {
    pub fn kept(self) -> Option<usize> {
        if let Self::Kept(column) = self { Some(column) } else { None }
    }

    pub fn conversion(self) -> Option<Conversion> {
        if let Self::Converted(conversion) = self { Some(conversion) } else { None }
    }

    /// The type of a column that `apply` returns.
    pub fn returned(self) -> Option<Type> {
        match self {
            Self::Kept(_) => None,
            Self::Computed(ty) | Self::Converted(Conversion { ty, .. }) => Some(ty),
        }
    }
}

impl Plan {
    /// Whether there is anything to ask `apply`. Otherwise the plan alone gives the output.
    pub fn needs_call(&self) -> bool {
        let is_projection = |table: &OutputTable| {
            table.fan_out == FanOut::One && table.columns.iter().all(|column| column.content.kept().is_some())
        };
        !self.reads.is_empty() || !self.tables.iter().all(is_projection)
    }

    /// Each output cell comes of one input cell, whatever the rest of its row is.
    pub fn is_cellwise(&self) -> bool {
        let is_computed = |column: &OutputColumn| matches!(column.content, Content::Computed(_));
        !self.open
            && self.tables.iter().all(|table| table.fan_out == FanOut::One && !table.columns.iter().any(is_computed))
    }
}

pub struct Output {
    /// A plan that has grown, and what to hand to `prepare` to get it again.
    pub revision: Option<(Plan, String)>,
    pub tables: Vec<OutputRows>,
}

#[derive(Default)]
pub struct OutputRows {
    /// The input row of each output row, ascending. Empty for `FanOut::One`.
    pub sources: Vec<u32>,
    pub computed: Vec<ArrayRef>,
}

pub struct Rejection {
    pub message: String,
    pub row: Option<usize>,
}
