//! Hides the values of columns. Each is converted on its own, so an update that lacks one needs no re-copy.
//!
//! Whatever a column's type or role, `prepare` gives a plan that hides it, and leaves it to the host to refuse a key
//! that is not hashed: the host learns from the plan which columns are secrets, and follows them through renames.

mod method;
#[cfg(test)]
mod tests;

use common::selection;
use serde::Deserialize;
use tailrace_plugin::{Batch, ColumnType, Content, Failure, Output, Plan, Rows, Schema, Table, Transform};

use crate::method::Method;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Names or patterns.
    columns: Vec<String>,
    #[serde(default)]
    method: MethodName,
    /// What stands for the hidden text.
    with: Option<String>,
    keep_first: Option<usize>,
    keep_last: Option<usize>,
    key: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum MethodName {
    #[default]
    Redact,
    Partial,
    Hash,
}

pub struct Mask {
    plan: Plan,
    method: Method,
    /// Of the columns that are read.
    types: Vec<ColumnType>,
}

impl Transform for Mask {
    type Config = Config;

    fn prepare(config: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
        if config.columns.is_empty() {
            return Err("`columns` is empty; name the columns to mask, or remove this transform".into());
        }
        let method = Method::new(&config)?;
        let masked = selection::secrets(&config.columns, input)?;
        let (mut table, mut types) = (Table::like(input), Vec::new());
        for &index in &masked {
            let column_type = input.columns[index].column_type;
            table.columns[index].content = Content::Converted(method.conversion(index, column_type));
            types.push(column_type);
        }
        Ok(Self { plan: Plan::new([table]).reading(masked), method, types })
    }

    fn plan(&self) -> Plan {
        self.plan.clone()
    }

    fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
        let mut rows = Rows::all();
        for (read, &column_type) in self.types.iter().enumerate() {
            rows = rows.with(self.method.hide(batch.column(read)?, column_type, batch.rows())?);
        }
        Ok(rows.into())
    }
}

tailrace_plugin::export!(Mask);
