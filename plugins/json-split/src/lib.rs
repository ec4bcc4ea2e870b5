//! Turns a JSON column into columns and child tables, which grow as documents show new keys.
//!
//! Replays and `verify` depend on one rule: what a document gives depends only on the document and on the final
//! [`Layout`], never on the documents before it. So a place, once given, is kept; a value that once found no room
//! never finds any; and a value is rendered from its own text and its column's type alone.

mod exclusion;
mod layout;
mod names;
mod split;
#[cfg(test)]
mod tests;
mod value;

use common::json::{self, Document, Fault};
use serde::Deserialize;
use tailrace_plugin::{Batch, Failure, Output, Plan, Revision, Schema, Table, Transform};

use crate::exclusion::Exclusion;
use crate::layout::Layout;
use crate::split::Splitter;

/// Bounds the splitter's recursion, and keeps the stored layout within what `serde_json` reads back.
const DEPTH_LIMIT: usize = 32;
const COLUMN_LIMIT: usize = 4096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// A `json` or `text` column.
    column: String,
    /// How many levels of objects and arrays are opened.
    #[serde(default = "number::<8>")]
    max_depth: usize,
    /// How many columns and child tables, together, documents may add.
    #[serde(default = "number::<256>")]
    max_columns: usize,
    /// Whether the column itself stays.
    #[serde(default)]
    keep: bool,
    /// Keys to remove, at any depth, before anything else is done.
    #[serde(default)]
    exclude: Exclusion,
}

fn number<const N: usize>() -> usize {
    N
}

pub struct JsonSplit {
    config: Config,
    input: Schema,
    /// The column's index. `None` until an earlier transform adds it.
    source: Option<usize>,
    layout: Layout,
}

impl Transform for JsonSplit {
    type Config = Config;

    fn prepare(config: Config, input: &Schema, discovered: Option<&str>) -> Result<Self, String> {
        if config.max_depth > DEPTH_LIMIT {
            return Err(format!("`max_depth` may be at most {DEPTH_LIMIT}"));
        }
        if config.max_columns > COLUMN_LIMIT {
            return Err(format!("`max_columns` may be at most {COLUMN_LIMIT}"));
        }
        if config.keep && !config.exclude.is_empty() {
            return Err("`keep` would keep the keys that `exclude` removes; leave one of them out".into());
        }
        let source = json::find_column(&config.column, input)?;
        let layout = Layout::restore(discovered, &config, input)?;
        Ok(Self { config, input: input.clone(), source, layout })
    }

    fn plan(&self) -> Plan {
        match self.source {
            Some(source) => Plan::new(self.layout.plan(&self.config, &self.input)).reading([source]).revisable(),
            None => Plan::new([Table::like(&self.input)]),
        }
    }

    fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
        let malformed = |row, fault: Fault| fault.in_cell(&self.config.column, row);
        let clean = |(row, text): (usize, Option<_>)| {
            text.map(|text| self.config.exclude.apply(text)).transpose().map_err(|fault| malformed(row, fault))
        };
        let texts = batch.column(0)?.texts()?.enumerate().map(clean).collect::<Result<Vec<_>, _>>()?;
        let mut document = Document::default();
        let mut splitter = Splitter::new(&mut self.layout, &self.config, &self.input);
        for (row, text) in texts.iter().enumerate() {
            splitter.split(
                text.as_ref().map(|text| document.parse(text)).transpose().map_err(|fault| malformed(row, fault))?,
            );
        }
        let mut output = splitter.finish();
        output.revision = self.layout.take_changes()?.map(|discovered| Revision { plan: self.plan(), discovered });
        Ok(output)
    }
}

tailrace_plugin::export!(JsonSplit);
