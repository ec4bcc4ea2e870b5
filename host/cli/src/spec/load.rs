//! Reads a pipeline file: its variables, and each mistake with its line.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use tailrace_core::{Result, fatal, nearest};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Spec;
use super::rules::{Mistake, check_ends, check_format, check_table, imply_casts};

const LARGEST_FILE: u64 = 4 << 20;
const TEST_DEFAULTS: &str = "name = 'test'\ntarget = { type = 'duckdb', path = 'test.duckdb' }";

/// A pipeline file, and the variables that it names but that are not set, by the top-level key that names them.
pub struct Loaded {
    pub spec: Spec,
    pub unset: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Pipeline,
    /// A plugin's test, which writes nowhere.
    Test,
}

pub fn load(path: &Path, purpose: Purpose) -> Result<Loaded> {
    let unreadable = |error| fatal!("cannot read {}: {error}; a pipeline file is TOML in UTF-8", path.display());
    if std::fs::metadata(path).map_err(unreadable)?.len() > LARGEST_FILE {
        return Err(fatal!("{} is over {} MB, so it is no pipeline file", path.display(), LARGEST_FILE >> 20));
    }
    parse(&std::fs::read_to_string(path).map_err(unreadable)?, path, purpose, &|name| std::env::var(name).ok())
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn parse(text: &str, path: &Path, purpose: Purpose, variables: Variables) -> Result<Loaded> {
    let place =
        |at: usize| format!("{}:{}", path.display(), text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1);
    // Not the library's own rendering, which quotes the line, password and all.
    let explain = |error: toml::de::Error| {
        fatal!("{}: {}", place(error.span().map_or(0, |span| span.start)), reword(error.message()))
    };
    let mut document = DeTable::parse(text).map_err(explain)?;
    let mut unset = BTreeMap::new();
    for (key, value) in document.get_mut().iter_mut() {
        expand(value, variables, &mut |name, at| {
            unset
                .entry(key.get_ref().to_string())
                .or_insert(format!("{}: the environment variable {name} is not set", place(at)));
        });
    }
    if purpose == Purpose::Test {
        for (key, value) in DeTable::parse(TEST_DEFAULTS).map_err(explain)?.into_inner() {
            document.get_mut().entry(key).or_insert(value);
        }
    }
    let misplaced = |(at, message): Mistake| fatal!("{}: {message}", place(at));
    document.get_mut().get_mut("source").map_or(Ok(()), nest_by_type).map_err(misplaced)?;
    let target_at = document.get_ref().get("target").map_or(0, |target| target.span().start);
    let spec = Spec::deserialize(toml::de::Deserializer::from(document));
    let mut spec = spec.map_err(|error| unset.get("name").map_or_else(|| explain(error), |unset| fatal!("{unset}")))?;
    spec.target
        .as_ref()
        .and_then(super::TargetSpec::mistake)
        .map_or(Ok(()), |mistake| Err(misplaced((target_at, mistake.into()))))?;
    if !unset.contains_key("tables") {
        spec.tables.values().try_for_each(|table| check_table(table, &spec.source)).map_err(misplaced)?;
    }
    check_ends(&spec).map_err(misplaced)?;
    spec.kafka.as_ref().map_or(Ok(()), check_format).map_err(misplaced)?;
    imply_casts(&mut spec);
    Ok(Loaded { spec, unset })
}

/// Turns `{ type = "file", .. }` into `{ file = { .. } }`. Serde's own tags would lose the lines of the other keys.
fn nest_by_type(source: &mut Spanned<DeValue>) -> Result<(), Mistake> {
    let span = source.span();
    let DeValue::Table(keys) = source.get_mut() else { return Err((span.start, "expected a table".into())) };
    let kind = keys.remove("type").ok_or((span.start, "the key type is missing".into()))?;
    let name = Spanned::new(kind.span(), kind.get_ref().as_str().unwrap_or_default().to_string().into());
    let inner = Spanned::new(span, DeValue::Table(std::mem::take(keys)));
    keys.insert(name, inner);
    Ok(())
}

/// Replaces each `${NAME}` in every string. `$${` stands for `${`.
fn expand(value: &mut Spanned<DeValue>, variables: Variables, unset: &mut dyn FnMut(&str, usize)) {
    let at = value.span().start;
    match value.get_mut() {
        DeValue::Array(values) => values.iter_mut().for_each(|value| expand(value, variables, unset)),
        DeValue::Table(table) => table.iter_mut().for_each(|(_, value)| expand(value, variables, unset)),
        DeValue::String(text) => {
            let (mut expanded, mut rest) = (String::new(), &**text);
            while let Some((before, after)) = rest.split_once("${") {
                let is_name =
                    |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                expanded += before.strip_suffix('$').unwrap_or(before);
                rest = match after.split_once('}').filter(|(name, _)| is_name(name) && !before.ends_with('$')) {
                    Some((name, after)) => {
                        variables(name).map_or_else(|| unset(name, at), |value| expanded += &value);
                        after
                    }
                    None => {
                        expanded += "${";
                        after
                    }
                };
            }
            *text = (expanded + rest).into();
        }
        _ => {}
    }
}

/// Names the nearest valid key, and drops any value that serde quotes: it may be a secret.
fn reword(message: &str) -> String {
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    match (quoted.split_first(), message.rsplit_once(", expected ")) {
        (Some((key, valid)), _) if message.starts_with("unknown field") => {
            format!("unknown key {key}{}", nearest(key, valid))
        }
        (Some((key, _)), _) if message.starts_with("missing field") => format!("the key {key} is missing"),
        (_, Some((_, "a sequence"))) => "expected a list in square brackets".into(),
        (_, Some((_, expected)))
            if message.starts_with("invalid type")
                || message.starts_with("invalid value")
                || message.starts_with("unknown variant") =>
        {
            format!("expected {expected}")
        }
        _ => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::SourceSpec;

    const FILE: &str = "name = 'shop'\n[source]\ntype = 'postgres'\nurl = '${URL}'\ntables = ['public.*']\n\
                        [target]\ntype = 'duckdb'\npath = 'shop.duckdb'\n";

    fn parsed(text: &str) -> Result<Loaded> {
        parse(text, Path::new("shop.toml"), Purpose::Pipeline, &|name| (name == "URL").then(|| "hunter2${URL}".into()))
    }

    #[test]
    fn variables_are_expanded_once() {
        let url = |written: &str| match parsed(&FILE.replace("${URL}", written)).unwrap().spec.source {
            SourceSpec::Postgres(source) => source.url,
            _ => unreachable!(),
        };
        assert_eq!(url("a${URL}b"), "ahunter2${URL}b");
        assert_eq!(url("$${URL} $1 ${a b} ${"), "${URL} $1 ${a b} ${");
        let unset = parsed(&FILE.replace("URL", "OTHER")).unwrap().unset;
        assert_eq!(unset["source"], "shop.toml:4: the environment variable OTHER is not set");
    }

    #[test]
    fn a_test_needs_no_name_and_no_target() {
        let load = |purpose| parse("source = { type = 'file', path = 'a.csv' }", Path::new("t"), purpose, &|_| None);
        assert!(load(Purpose::Test).is_ok() && load(Purpose::Pipeline).is_err());
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        assert_eq!(parsed(&format!("\u{feff}{}", FILE.replace('\n', "\r\n"))).unwrap().spec.name.0, "shop");
    }

    #[test]
    fn each_mistake_has_its_line_and_no_secret() {
        for (right, wrong, message) in [
            ("tables", "tabels", "shop.toml:5: unknown key tabels; did you mean tables?"),
            ("['public.*']", "'${URL}'", "shop.toml:5: expected a list in square brackets"),
            ("'postgres'", "'${URL}'", "shop.toml:3: expected one of `postgres`, `file`, `kafka`"),
            ("type = 'postgres'", "", "shop.toml:2: the key type is missing"),
            ("url = '${URL}'", "", "shop.toml:2: the key url is missing"),
            ("'postgres'", "'file'", "shop.toml:4: unknown key url; did you mean path?"),
            (
                "[target]",
                "[tables.t]\ntypes.a = 'dat'\n[target]",
                "shop.toml:7: expected the name of a SQL type; did you mean date?",
            ),
            ("[target]\ntype = 'duckdb'\npath = 'shop.duckdb'", "", "shop.toml:1: the key target is missing"),
            ("[target]", "[target]\nschedule = '0 2 30 2 *'", "shop.toml:7: expected a schedule whose time comes"),
            (
                "[target]",
                "[target]\nschedule = '0 2 * * *'\ninterval = '1h'",
                "shop.toml:7: `schedule` and `interval` exclude each other; remove one",
            ),
            (
                "[target]",
                "[target]\ntime_zone = 'Oslo'",
                "shop.toml:7: expected the IANA name of a time zone, such as \"Europe/Oslo\"",
            ),
            (
                "'postgres'\nurl = '${URL}'",
                "'kafka'\npipeline = 'a'",
                "shop.toml:4: a source of type \"kafka\" needs a [kafka] block with `brokers`",
            ),
            (
                "'postgres'\nurl = '${URL}'\ntables = ['public.*']",
                "'file'\npath = '.'\n[tables.t]\ntypes.a = 'timestampz'",
                "shop.toml:6: expected the name of a SQL type; did you mean timestamp?",
            ),
            ("name = 'shop'", "", "shop.toml:1: the key name is missing"),
            ("path = 'shop.duckdb'", "", "shop.toml:6: the key path is missing"),
            ("'duckdb'", "'postgres'", "shop.toml:6: the key url is missing"),
            (
                "path =",
                "mode = 'continuous'\npath =",
                "shop.toml:6: DuckDB has no continuous mode; remove the target's `mode`, or use a Postgres target",
            ),
            ("'shop'", "'My Shop'", "shop.toml:1: a name is 1 to 50 lower-case letters, digits and underscores"),
            ("'${URL}'", "'hunter2", "shop.toml:4: invalid literal string, expected `'`"),
        ] {
            assert_eq!(parsed(&FILE.replace(right, wrong)).err().unwrap().to_string(), message);
        }
    }
}
