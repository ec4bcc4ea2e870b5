//! Sends each row to the table of the first route whose SQL condition is true for it.

use condition::{Binder, Condition};
use serde::Deserialize;
use tailrace_plugin::{Batch, Failure, FanOut, Output, Plan, Rows, Schema, Table, Transform};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    routes: Vec<RouteConfig>,
    otherwise: Option<Otherwise>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteConfig {
    table: String,
    r#where: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`otherwise` must be a table's name, or false to drop the rows")]
enum Otherwise {
    Table(String),
    Stay(bool),
}

pub struct Route {
    plan: Plan,
    /// Each condition with its table's place in the plan.
    routes: Vec<(Condition, usize)>,
    otherwise: Option<usize>,
}

impl Transform for Route {
    type Config = Config;

    fn prepare(config: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
        if config.routes.is_empty() {
            return Err("`routes` is empty; give `routes = [{ table = \"...\", where = \"...\" }]`".into());
        }
        let mut tables: Vec<Table> = Vec::new();
        let mut place = |name: &str| {
            tables.iter().position(|table| table.name == name).unwrap_or_else(|| {
                tables.push(Table { name: name.into(), ..Table::like(input).fan_out(FanOut::AtMostOne) });
                tables.len() - 1
            })
        };
        let (mut binder, mut routes) = (Binder::new(input), Vec::new());
        for (number, route) in (1..).zip(&config.routes) {
            let condition = common::check_table_name("table", &route.table).and_then(|()| binder.read(&route.r#where));
            routes.push((condition.map_err(|error| format!("route {number}: {error}"))?, place(&route.table)));
        }
        let otherwise = match config.otherwise {
            Some(Otherwise::Table(name)) => {
                common::check_table_name("otherwise", &name).map(|()| Some(place(&name)))?
            }
            Some(Otherwise::Stay(false)) => None,
            Some(Otherwise::Stay(true)) | None => Some(place(&input.name)),
        };
        Ok(Self { plan: Plan::new(tables).reading(binder.into_reads()), routes, otherwise })
    }

    fn plan(&self) -> Plan {
        self.plan.clone()
    }

    fn apply(&mut self, batch: &Batch) -> Result<Output, Failure> {
        let mut places = vec![None; batch.rows()];
        for (condition, table) in &self.routes {
            let matches = condition.select(batch, places.iter().map(Option::is_none).collect())?;
            places.iter_mut().zip(matches).filter(|(_, matches)| *matches).for_each(|(place, _)| *place = Some(*table));
        }
        let rows = |table| Rows::matching(places.iter().map(|place| place.or(self.otherwise) == Some(table)));
        Ok((0..self.plan.tables.len()).map(rows).collect())
    }
}

tailrace_plugin::export!(Route);

#[cfg(test)]
mod tests {
    use tailrace_plugin::{Cells, Scalar, prepare};

    use super::*;

    /// Each table with its rows, of `n` = 0, 1, 5, 50 and NULL.
    fn route(routes: &[(&str, &str)], rest: &str) -> Result<String, String> {
        let routes: Vec<_> =
            routes.iter().map(|(to, sql)| format!(r#"{{"table": "{to}", "where": "{sql}"}}"#)).collect();
        let input = Schema::new("public", "t").column("n", Scalar::Int32);
        let mut route: Route = prepare(&format!(r#"{{"routes": [{}]{rest}}}"#, routes.join(",")), &input, None)?;
        let cells = Cells::from_iter([Some(0i32), Some(1), Some(5), Some(50), None]);
        let output = route.apply(&Batch::new(5, vec![cells])).map_err(|failure| failure.message)?;
        let tables = route.plan.tables.iter().zip(output.tables);
        Ok(tables.map(|(table, rows)| format!("{}{:?} ", table.name, rows.sources)).collect())
    }

    #[test]
    fn the_first_match_wins_and_guards_the_later_routes() {
        let routes = [("odd", "n = 0"), ("small", "10 / n > 5"), ("odd", "n < 10")];
        assert_eq!(route(&routes, "").unwrap(), "odd[0, 2] small[1] t[3, 4] ");
        assert_eq!(route(&routes, r#", "otherwise": "small""#).unwrap(), "odd[0, 2] small[1, 3, 4] ");
        assert_eq!(route(&routes, r#", "otherwise": false"#).unwrap(), "odd[0, 2] small[1] ");
        assert!(route(&routes[1..], "").unwrap_err().contains("divides by zero"));
    }

    #[test]
    fn mistakes_are_refused() {
        let refusal = |routes: &[_], rest| route(routes, rest).unwrap_err();
        let typo = refusal(&[("a", "n = 0"), ("b", "m = 0")], "");
        assert!(typo.starts_with("route 2: `where`, at character 1: ") && typo.contains(r#"nearest is "n""#), "{typo}");
        assert!(refusal(&[("public.a", "n = 0")], "").contains("without a schema"));
        assert!(refusal(&[("x", "n = 0")], r#", "otherwise": 1"#).contains("`otherwise` must be"));
        assert!(refusal(&[], "").contains("`routes` is empty"));
    }
}
