//! Keeps the rows for which a SQL condition is true.
//!
//! For what it accepts it answers as Postgres does, in the `C` collation and the UTC zone; the rest it refuses, with
//! the position. The text is lexed, parsed and bound to the table once, and then evaluated a column at a time.

mod bind;
mod condition;
mod lexer;
mod like;
mod literal;
mod numeric;
mod operand;
mod parser;
mod syntax;
mod temporal;
mod term;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use tailrace_plugin::{Batch, Failure, FanOut, Output, Plan, Rows, Schema, Table, Transform};

use crate::bind::Binder;
use crate::condition::Condition;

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
        let sql = &config.r#where;
        let mut binder = Binder::new(input);
        let condition =
            parser::parse(sql).and_then(|tree| binder.condition(&tree)).map_err(|error| error.locate(sql))?;
        let plan = Plan::new([Table::like(input).fan_out(FanOut::AtMostOne)]).reading(binder.into_reads());
        Ok(Self { plan, condition })
    }

    fn plan(&self) -> Plan {
        self.plan.clone()
    }

    fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
        Ok(Rows::matching(self.condition.select(batch)?).into())
    }
}

tailrace_plugin::export!(Filter);
