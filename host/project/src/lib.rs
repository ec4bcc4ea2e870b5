//! The project of a plugin: [`create`] makes one that needs no checkout of Tailrace, and [`build`] makes its module
//! with the tools of its language.

mod javascript;
mod python;
mod rust;
mod template;
mod tool;

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::de::DeserializeOwned;
use tailrace_core::{Error, Result, fatal};
pub use template::create;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
}

impl Language {
    const ALL: [Self; 3] = [Self::Rust, Self::Python, Self::JavaScript];

    fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::JavaScript => "package.json",
        }
    }
}

/// Builds the project in `folder`, and gives the path of its `NAME.wasm`. The tools' output goes to stderr.
pub fn build(folder: &Path) -> Result<PathBuf> {
    let Some(language) = Language::ALL.into_iter().find(|language| folder.join(language.manifest()).is_file()) else {
        return Err(fatal!(
            "{} has no Cargo.toml, pyproject.toml or package.json: name the folder of a plugin, or make one with \
             `tailrace plugin new`",
            folder.display()
        ));
    };
    // The tools run inside the folder.
    let root = folder.canonicalize().map_err(at(folder))?;
    let manifest = root.join(language.manifest());
    // Built aside and then renamed, so that a pipeline never loads half a module, and a failure keeps the last one.
    let scratch = tempfile::Builder::new().prefix(".build").tempdir_in(&root).map_err(at(folder))?;
    let built = scratch.path().join("plugin.wasm");
    let name = match language {
        Language::Rust => rust::build(&root, read_toml(&manifest)?, &built)?,
        Language::Python => python::build(&root, read_toml(&manifest)?, &built)?,
        Language::JavaScript => javascript::build(&root, &manifest, &built)?,
    };
    // An npm name may have a scope.
    let module = folder.join(format!("{}.wasm", name.rsplit('/').next().unwrap_or_default()));
    fs::rename(&built, &module).map_err(at(&module))?;
    Ok(module)
}

fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    toml::from_str(&fs::read_to_string(path).map_err(at(path))?).map_err(at(path))
}

/// Names the file that an error is about.
fn at<E: fmt::Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| fatal!("{}: {error}", path.display())
}
