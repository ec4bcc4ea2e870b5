//! Drops columns by name or pattern. It is all in the plan, so it costs nothing per row.
//!
//! People use this to keep secrets out of a copy, so a slip must not leak one: case is ignored, and a name that
//! matches nothing is an error.

use serde::Deserialize;
use tailrace_plugin::{Plan, Schema, Table, Transform, log};
use wildmatch::WildMatch;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Names, or patterns in which `*` is any text and `?` is one character.
    columns: Vec<String>,
}

pub struct ExcludeColumns(Plan);

impl Transform for ExcludeColumns {
    type Config = Config;

    fn prepare(config: Config, input: &Schema, _discovered: Option<&str>) -> Result<Self, String> {
        if config.columns.is_empty() {
            return Err("`columns` is empty; name the columns to exclude, or remove this transform".into());
        }
        let mut table = Table::like(input);
        for pattern in &config.columns {
            let matcher = WildMatch::new_case_insensitive(pattern);
            if !input.columns.iter().any(|column| matcher.matches(&column.name)) {
                report_unmatched(pattern, input)?;
            }
            // A discovered column gets a number if another, perhaps the same key in another case, has its name.
            let is_twin = |name: &str| {
                input.may_gain(pattern)
                    && name
                        .rsplit_once('_')
                        .is_some_and(|(stem, number)| number.parse::<u32>().is_ok() && matcher.matches(stem))
            };
            table.columns.retain(|column| !matcher.matches(&column.name) && !is_twin(&column.name));
        }
        if table.columns.is_empty() && input.upcoming.is_empty() {
            return Err(format!("this excludes every column of {input}; leave the table out of the source instead"));
        }
        Ok(Self(Plan::new([table])))
    }

    fn plan(&self) -> Plan {
        self.0.clone()
    }
}

fn report_unmatched(pattern: &str, input: &Schema) -> Result<(), String> {
    if input.may_gain(pattern) {
        log::warn(format_args!(
            "\"{pattern}\" matches no column of {input} so far; to remove a document's key wherever it lands, use \
             json-split's `exclude`"
        ));
    } else if pattern.contains(['*', '?']) {
        // One pattern often serves many tables, of which only some have such columns.
        log::warn(format_args!("\"{pattern}\" matches no column of {input}"));
    } else {
        return Err(format!(
            "{}. Correct the name; if only some tables have it, narrow `tables` or write the pattern \"{pattern}*\"",
            input.no_such_column(pattern)
        ));
    }
    Ok(())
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
        assert_eq!(error, "invalid config: unknown field `column`, expected `columns`");
    }
}
