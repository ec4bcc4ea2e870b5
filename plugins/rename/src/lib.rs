//! Renames columns and the table. It is all in the plan, so it costs nothing per row.

use std::collections::BTreeMap;

use serde::Deserialize;
use tailrace_plugin::{Plan, Schema, Table, Transform};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Each old name with the new. All change at once, so two may swap.
    #[serde(default)]
    columns: BTreeMap<String, String>,
    /// The table's new name, in the same schema.
    table: Option<String>,
}

pub struct Rename(Plan);

impl Transform for Rename {
    type Config = Config;

    fn prepare(config: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
        if config.columns.is_empty() && config.table.is_none() {
            return Err("nothing is renamed; give `columns = { old = \"new\" }` or `table = \"new\"`".into());
        }
        let mut table = Table::like(input);
        if let Some(name) = config.table {
            common::check_table_name("table", &name)?;
            table.name = name;
        }
        for (old, new) in &config.columns {
            if new.is_empty() {
                return Err(format!("the new name of \"{old}\" is empty; to drop a column, use exclude-columns"));
            }
            match input.find(old)? {
                Some(index) => table.columns[index].name = new.clone(),
                None => table = table.expecting(new),
            }
        }
        let mut old_names = BTreeMap::new();
        for (old, new) in input.columns.iter().zip(&table.columns) {
            if let Some(other) = old_names.insert(&new.name, &old.name) {
                return Err(format!(
                    "columns \"{other}\" and \"{}\" of {input} would both be named \"{}\"; give one another name",
                    old.name, new.name
                ));
            }
        }
        Ok(Self(Plan::new([table])))
    }

    fn plan(&self) -> Plan {
        self.0.clone()
    }
}

tailrace_plugin::export!(Rename);

#[cfg(test)]
mod tests {
    use tailrace_plugin::{Scalar, prepare};

    use super::*;

    fn plan(config: &str) -> Result<Plan, String> {
        let input = Schema::new("public", "t").key_column("id", Scalar::Int32);
        let input = input.column("left", Scalar::Text).column("right", Scalar::Date);
        Ok(prepare::<Rename>(config, &Schema { upcoming: vec!["doc".into()], ..input }, None)?.plan())
    }

    #[test]
    fn names_change_at_once_and_nothing_is_read() {
        let config = r#"{"table": "u", "columns": {"left": "right", "right": "left", "doc_city": "city"}}"#;
        let expected = Table::new("u").keep("id", 0).keep("right", 1).keep("left", 2).expecting("city");
        assert_eq!(plan(config), Ok(Plan::new([expected])));
    }

    #[test]
    fn mistakes_are_refused() {
        for (config, words) in [
            (r#"{"columns": {"left": "id"}}"#, r#""id" and "left" of public.t would both be named "id""#),
            (r#"{"columns": {"left": "x", "right": "x"}}"#, r#""left" and "right""#),
            (r#"{"columns": {"lfet": "x"}}"#, r#"the nearest is "left""#),
            (r#"{"columns": {"left": ""}}"#, "is empty"),
            (r#"{"table": "sales.t"}"#, "without a schema"),
            (r#"{"tabel": "u"}"#, "`tabel`"),
            ("{}", "nothing is renamed"),
        ] {
            let error = plan(config).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
