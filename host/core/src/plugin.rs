//! A plugin as the engine sees it. `wit/plugin.wit` says what each part means.

use arrow_array::ArrayRef;

use crate::{Result, Table, Type};

/// A plugin with its config.
pub trait Plugin {
    fn name(&self) -> &str;

    /// Differs whenever the plugin or its config may give other rows. It reveals neither.
    fn digest(&self) -> &str;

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
