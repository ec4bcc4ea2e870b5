//! A plugin author's loop.

mod comparison;
mod diff;
mod expectation;
mod inspect;
mod test;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tailrace_core::{Result, Signal, fatal, nearest};
use tailrace_engine::Transform;

use super::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a project, with an example and its test, in a new folder
    New {
        name: String,
        #[arg(long, default_value = "rust")]
        lang: Language,
    },
    /// Build a project into NAME.wasm in its folder
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Show a plugin's API version and imports
    Inspect {
        /// A .wasm file, or a standard plugin's name
        plugin: String,
    },
    /// Run sample rows or changes through plugins, with no server; exit with 1 if the output is not as expected
    Test {
        /// Pipeline files with a file source, or folders of them
        #[arg(default_value = "tests")]
        tests: Vec<PathBuf>,
        /// Write the output to each test's NAME.expected.jsonl
        #[arg(long)]
        update: bool,
    },
    /// Show what a new version would change in a pipeline's real rows; exit with 1 if anything
    Diff(diff::Arguments),
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    #[value(alias = "javascript", alias = "ts", alias = "typescript")]
    Js,
}

pub fn execute(command: Command, stop: &Signal) -> Result<ExitCode> {
    let is_good = match command {
        Command::New { name, lang } => new(&name, lang).map(|()| true)?,
        Command::Build { folder } => build(&folder).map(|()| true)?,
        Command::Inspect { plugin } => inspect::inspect(&plugin).map(|()| true)?,
        Command::Test { tests, update } => test::test(&tests, update, stop)?,
        Command::Diff(arguments) => diff::diff(&arguments, stop)?,
    };
    Ok(if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn new(name: &str, language: Language) -> Result<()> {
    let language = match language {
        Language::Rust => tailrace_project::Language::Rust,
        Language::Python => tailrace_project::Language::Python,
        Language::Js => tailrace_project::Language::JavaScript,
    };
    tailrace_project::create(name, language, Path::new(""))?;
    say(format_args!("created {name}; next: cd {name} && tailrace plugin build && tailrace plugin test"));
    Ok(())
}

fn build(folder: &Path) -> Result<()> {
    let module = tailrace_project::build(folder)?;
    // That proves that it loads, and leaves it compiled for what follows.
    tailrace_wasm::Module::load(&module.to_string_lossy(), Path::new(""))?;
    say(format_args!("built {}", module.strip_prefix(".").unwrap_or(&module).display()));
    Ok(())
}

/// A transform for a mistyped table would seem to change nothing. `names` are those of all tables along the way.
fn check_tables<'a>(transforms: impl IntoIterator<Item = &'a Transform>, names: &[String]) -> Result<()> {
    match transforms.into_iter().find_map(|transform| transform.tables.unmatched(names).next()) {
        Some(pattern) => Err(fatal!("no table of the sample matches {pattern}{}", nearest(pattern, names))),
        None => Ok(()),
    }
}

/// Cuts a value short for a line of a report.
fn brief(text: &str) -> String {
    const LONGEST: usize = 300;
    tailrace_core::one_line(text, LONGEST)
}
