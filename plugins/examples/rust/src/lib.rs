//! Keeps the orders that are no drafts and reach a minimum, and adds the domain of their email address.

use serde::Deserialize;
use tailrace_plugin::{Decimal, Row};

/// The `config` table of the pipeline file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    minimum: Decimal,
}

/// The columns to read. The others pass through untouched.
#[derive(Row)]
struct Order<'a> {
    email: Option<&'a str>,
    status: &'a str,
    total: Option<Decimal>,
}

/// The columns to add.
#[derive(Row, Debug, PartialEq)]
struct Added {
    domain: Option<String>,
}

/// `None` drops the row.
#[tailrace_plugin::transform]
fn keep(config: &Config, order: Order) -> Option<Added> {
    if order.status == "draft" || order.total? < config.minimum {
        return None;
    }
    let domain = order.email.and_then(|email| email.rsplit_once('@')).map(|(_, domain)| domain.to_lowercase());
    Some(Added { domain })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_at_the_minimum_is_kept_unless_it_is_a_draft() {
        let config = Config { minimum: 10.into() };
        let order = |status| Order { email: Some("ada@Example.com"), status, total: "10.00".parse().ok() };
        assert_eq!(keep(&config, order("paid")), Some(Added { domain: Some("example.com".into()) }));
        assert_eq!(keep(&config, order("draft")), None);
    }
}
