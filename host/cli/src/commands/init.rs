use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use tailrace_core::{Admin, Result, Signal, State, fatal};
use tailrace_postgres::{Config, PostgresAdmin, has_password};

use super::say;
use crate::spec::Name;

pub fn init(url: &str, name: Option<String>, output: Option<PathBuf>, stop: &Signal) -> Result<()> {
    let config = Config::new("init", url, vec!["*".to_string()].into());
    let mut source = PostgresAdmin::connect(config, stop)?;
    let name = match name {
        Some(name) => Name::try_from(name).map_err(|rule| fatal!("--name: {rule}"))?.0,
        None => source
            .database()?
            .to_lowercase()
            .chars()
            .map(|c| if Name::allows(c) { c } else { '_' })
            .take(Name::LONGEST)
            .collect(),
    };
    let tables = source.check(&State::default())?.tables;
    let schemas: BTreeSet<_> = tables.iter().map(|table| format!("{}.*", table.name.schema)).collect();
    let patterns: Vec<_> = if schemas.is_empty() { vec!["public.*".into()] } else { schemas.into_iter().collect() };

    let variable = has_password(url)?
        .then(|| format!("{}{}_URL", if name.starts_with(char::is_numeric) { "_" } else { "" }, name.to_uppercase()));
    let url =
        toml::Value::from(variable.as_ref().map_or(url.replace("${", "$${"), |variable| format!("${{{variable}}}")));
    let text = format!(include_str!("init.toml"), name = name, url = url, tables = toml::Value::from(patterns));
    let path = output.unwrap_or_else(|| format!("{name}.toml").into());
    let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| fatal!("cannot write {}: {error}; name another file with --output", path.display()))?;

    say(format_args!("wrote {} for {} tables", path.display(), tables.len()));
    if let Some(variable) = variable {
        say(format_args!("it holds no password: set {variable} to the URL"));
    }
    say(format_args!("next: tailrace check {0}, then tailrace run {0}", path.display()));
    Ok(())
}
