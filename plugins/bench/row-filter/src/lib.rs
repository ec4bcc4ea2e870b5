//! The benchmark's filter, written at the SDK's row level.

use serde::Deserialize;
use tailrace_plugin::{Decimal, Row};

#[derive(Deserialize)]
pub struct Config {
    minimum: Decimal,
}

#[derive(Row)]
pub struct Order<'a> {
    status: &'a str,
    total: Option<Decimal>,
}

#[tailrace_plugin::transform]
pub fn keep(config: &Config, order: Order) -> bool {
    order.status != "draft" && order.total.is_some_and(|total| total >= config.minimum)
}
