//! Changes the types of columns. A value arrives exactly or stops the pipeline; only a cast to a float rounds.

mod pair;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use common::types;
use serde::Deserialize;
use tailrace_plugin::{Batch, Content, Failure, Output, Plan, Rows, Schema, Table, Transform};

use crate::pair::Pair;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Each column with the name of its new type.
    columns: BTreeMap<String, String>,
}

pub struct Cast {
    plan: Plan,
    /// One for each column that is read.
    pairs: Vec<Pair>,
}

impl Transform for Cast {
    type Config = Config;

    fn prepare(config: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
        if config.columns.is_empty() {
            return Err("`columns` is empty; give `columns = { name = \"type\" }`, or remove this transform".into());
        }
        let (mut table, mut pairs) = (Table::like(input), BTreeMap::new());
        for (name, type_name) in &config.columns {
            let unknown = || format!("the type for column \"{name}\" is unknown; {}", types::KNOWN);
            let to = types::parse(type_name).ok_or_else(unknown)?;
            let Some(index) = input.find(name)? else { continue };
            // One that has the type already is converted too, so that the host follows it through a rename.
            let pair = Pair::new(&input.columns[index], to)?;
            let conversion = pair.conversion(index);
            if !conversion.is_one_to_one && input.key.contains(&(index as u32)) {
                return Err(format!(
                    "column \"{name}\" is part of the key of {input}, and two of its values could become the same \
                     {to}; leave it as it is, or cast it to text"
                ));
            }
            table.columns[index].content = Content::Converted(conversion);
            pairs.insert(index, pair);
        }
        Ok(Self { plan: Plan::new([table]).reading(pairs.keys().copied()), pairs: pairs.into_values().collect() })
    }

    fn plan(&self) -> Plan {
        self.plan.clone()
    }

    fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
        let mut rows = Rows::all();
        for (read, pair) in self.pairs.iter().enumerate() {
            rows = rows.with(pair.convert(batch.column(read)?)?);
        }
        Ok(rows.into())
    }
}

tailrace_plugin::export!(Cast);
