//! Turns chosen paths of a JSON column into typed columns. The plan is fixed, and there are no child tables.

mod field;
mod path;
#[cfg(test)]
mod tests;

use common::json::{self, Document};
use common::parse::Elements;
use serde::Deserialize;
use tailrace_plugin::{Batch, Conversion, Failure, Output, Plan, Rows, Schema, Table, Transform};

use crate::field::{Field, FieldConfig};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// A `json` or `text` column.
    column: String,
    fields: Vec<FieldConfig>,
    /// Whether the column itself stays, as it does by default.
    keep: Option<bool>,
}

pub struct JsonExtract {
    plan: Plan,
    column: String,
    fields: Vec<Field>,
}

impl Transform for JsonExtract {
    type Config = Config;

    fn prepare(Config { column, fields, keep }: Config, input: &Schema, _: Option<&str>) -> Result<Self, String> {
        if fields.is_empty() {
            return Err("`fields` is empty; give `fields = [{ path = \"a.b\" }]`, or remove this transform".into());
        }
        let source = json::find_column(&column, input)?;
        let mut table = Table::like(input);
        table.columns.retain(|output| keep != Some(false) || output.name != column);
        let mut checked: Vec<Field> = Vec::new();
        for (number, config) in (1..).zip(fields) {
            let field = Field::new(config, &column).map_err(|error| format!("field {number}: {error}"))?;
            let name = &field.name;
            if table.columns.iter().any(|output| output.name == *name) {
                return Err(format!("field {number}: the name \"{name}\" is taken in {input}; give it another `name`"));
            }
            table = match source {
                // Not `revealing`: a document that is dropped may hold secrets beside the fields.
                Some(source) => table.convert(name, Conversion::of(source, field.column_type)),
                None => table.expecting(name),
            };
            checked.push(field);
        }
        Ok(Self { plan: Plan::new([table]).reading(source), column, fields: checked })
    }

    fn plan(&self) -> Plan {
        self.plan.clone()
    }

    fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
        let mut columns: Vec<_> = self.fields.iter().map(|field| (field, Elements::new(field.column_type))).collect();
        let mut document = Document::default();
        for (row, text) in batch.column(0)?.texts()?.enumerate() {
            let root = text.map(|text| document.parse(text)).transpose();
            let root = root.map_err(|fault| fault.in_cell(&self.column, row))?;
            for (field, column) in &mut columns {
                field.collect(root, column).ok_or_else(|| field.misfit(row))?;
            }
        }
        let mut rows = Rows::all();
        for (field, column) in columns {
            rows = rows.with(column.parse().map_err(|row| field.misfit(row))?);
        }
        Ok(rows.into())
    }
}

tailrace_plugin::export!(JsonExtract);
