//! Keeps the rows for which a SQL condition is true.

#[cfg(test)]
mod tests;

use condition::{Binder, Condition};
use serde::Deserialize;
use tailrace_plugin::{Batch, Failure, FanOut, Output, Plan, Rows, Schema, Table, Transform};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// What would follow `WHERE`.
    r#where: String,
}

pub struct Filter {
    plan: Plan,
    condition: Condition,
}

impl Transform for Filter {
    type Config = Config;

    fn prepare(config: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
        let mut binder = Binder::new(input);
        let condition = binder.read(&config.r#where)?;
        let plan = Plan::new([Table::like(input).fan_out(FanOut::AtMostOne)]).reading(binder.into_reads());
        Ok(Self { plan, condition })
    }

    fn plan(&self) -> Plan {
        self.plan.clone()
    }

    fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
        Ok(Rows::matching(self.condition.select(batch, vec![true; batch.rows()])?).into())
    }
}

tailrace_plugin::export!(Filter);
