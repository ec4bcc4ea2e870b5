//! Drops columns by name or pattern, or all but some. It is all in the plan, so it costs nothing per row.

use common::selection;
use serde::Deserialize;
use tailrace_plugin::{Plan, Schema, Table, Transform};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Names or patterns of the columns to drop.
    columns: Option<Vec<String>>,
    /// Names or patterns of the only columns that may pass.
    include: Option<Vec<String>>,
}

pub struct ExcludeColumns(Plan);

impl Transform for ExcludeColumns {
    type Config = Config;

    fn prepare(config: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
        if config.include.as_ref().is_some_and(Vec::is_empty) {
            return Err("`include` is empty; name the columns that may pass, or leave it out".into());
        }
        let columns = config.columns.unwrap_or_default();
        if columns.is_empty() && config.include.is_none() {
            return Err("`columns` is empty; name the columns to exclude, or in `include` those that may pass".into());
        }
        let included = config.include.map(|include| selection::named(&include, input)).transpose()?;
        let excluded = selection::secrets(&columns, input)?;
        let passes =
            |index: &usize| included.as_ref().is_none_or(|set| set.contains(index)) && !excluded.contains(index);
        let passing = (0..input.columns.len()).filter(passes);
        let table = passing.fold(Table::new(&input.name), |table, index| table.keep(&input.columns[index].name, index));
        if table.columns.is_empty() && input.upcoming.is_empty() {
            return Err(format!("this excludes every column of {input}; leave the table out of the source instead"));
        }
        Ok(Self(Plan::new([table])))
    }

    fn plan(&self) -> Plan {
        self.0.clone()
    }
}

tailrace_plugin::export!(ExcludeColumns);

#[cfg(test)]
mod tests {
    use tailrace_plugin::{Scalar, prepare};

    use super::*;

    fn people() -> Schema {
        let columns = ["ssn", "secret_a", "Secret_BC", "name"].into_iter();
        columns.fold(Schema::new("public", "people").key_column("id", Scalar::Int32), |schema, name| {
            schema.column(name, Scalar::Text)
        })
    }

    fn plan(columns: &str, input: &Schema) -> Result<Plan, String> {
        prepare::<ExcludeColumns>(&format!(r#"{{"columns": {columns}}}"#), input, None).map(|plugin| plugin.plan())
    }

    fn kept(columns: &str) -> Vec<String> {
        plan(columns, &people()).unwrap().tables.remove(0).columns.into_iter().map(|column| column.name).collect()
    }

    #[test]
    fn the_plan_keeps_the_rest_and_reads_nothing() {
        let expected = Plan::new([Table::new("people").keep("id", 0).keep("name", 4)]);
        assert_eq!(plan(r#"["ssn", "secret_*"]"#, &people()), Ok(expected));
    }

    #[test]
    fn a_discovered_columns_numbered_twins_go_with_it() {
        let columns = ["doc_SSN", "doc_ssn_2", "doc_ssn_kind", "name_2"].into_iter();
        let input = Schema {
            upcoming: vec!["doc".into()],
            ..columns.fold(people(), |schema, name| schema.column(name, Scalar::Text))
        };
        let kept = plan(r#"["doc_ssn", "name", "s*"]"#, &input).unwrap().tables.remove(0).columns;
        assert_eq!(kept.iter().map(|column| &column.name).collect::<Vec<_>>(), ["id", "doc_ssn_kind", "name_2"]);
    }

    #[test]
    fn case_is_ignored_and_patterns_may_overlap() {
        assert_eq!(kept(r#"["SSN", "ss?", "SECRET_?"]"#), ["id", "Secret_BC", "name"]);
    }

    #[test]
    fn a_typo_is_an_error_that_names_the_nearest_column() {
        let error = plan(r#"["snn"]"#, &people()).unwrap_err();
        assert!(error.starts_with(r#"public.people has no column "snn"; the nearest is "ssn". "#), "{error}");
    }

    #[test]
    fn a_pattern_or_an_upcoming_name_may_match_nothing() {
        let unchanged = Ok(Plan::new([Table::like(&people())]));
        assert_eq!(plan(r#"["card_*"]"#, &people()), unchanged);
        let open = Schema { upcoming: vec!["doc".into()], ..people() };
        assert_eq!(plan(r#"["doc_card"]"#, &open), unchanged);
        assert!(plan(r#"["snn"]"#, &open).is_err(), "no document can add this column");
    }

    #[test]
    fn excluding_nothing_or_everything_is_an_error() {
        assert!(plan("[]", &people()).unwrap_err().contains("`columns` is empty"));
        assert!(plan(r#"["*"]"#, &people()).unwrap_err().contains("every column"));
    }

    #[test]
    fn an_unknown_config_key_is_an_error() {
        let error = prepare::<ExcludeColumns>(r#"{"column": ["ssn"]}"#, &people(), None).err().unwrap();
        assert_eq!(error, "invalid config: unknown field `column`, expected `columns` or `include`");
    }

    #[test]
    fn only_what_is_included_passes_and_columns_narrows_that() {
        let kept = |config: &str, input: &Schema| {
            let table = prepare::<ExcludeColumns>(config, input, None)?.plan().tables.remove(0);
            Ok::<_, String>(table.columns.into_iter().map(|column| column.name).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(kept(r#"{"include": ["NAME", "id"]}"#, &people().column("later", Scalar::Text)).unwrap(), "id name");
        assert_eq!(
            kept(r#"{"include": ["id", "s*"], "columns": ["secret_?"]}"#, &people()).unwrap(),
            "id ssn Secret_BC"
        );
        assert!(kept(r#"{"include": ["id", "nmae"]}"#, &people()).unwrap_err().contains(r#"nearest is "name""#));
        assert!(kept(r#"{"include": []}"#, &people()).unwrap_err().contains("`include` is empty"));
        let open = Schema { upcoming: vec!["doc".into()], ..people().column("doc_a_2", Scalar::Text) };
        assert_eq!(kept(r#"{"include": ["id", "doc_a"]}"#, &open).unwrap(), "id", "a twin may be another key");
    }
}
