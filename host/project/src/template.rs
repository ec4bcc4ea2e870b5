//! A new project is a copy of its language's example, with the SDK and the examples' tests inside.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tailrace_core::{Result, fatal};

use crate::{Language, at};

/// Paths within the project, and their text.
type Files = &'static [(&'static str, &'static str)];

include!(concat!(env!("OUT_DIR"), "/templates.rs"));

/// In the checkout, the Rust example has these from the plugins' workspace.
const STANDALONE: &str = r#"
[workspace]

[profile.release]
codegen-units = 1
lto = true
overflow-checks = true
panic = "abort"
strip = true
"#;

/// Makes the project `parent/name`, and gives its path.
pub fn create(name: &str, language: Language, parent: &Path) -> Result<PathBuf> {
    check(name)?;
    let folder = parent.join(name);
    fs::create_dir(&folder).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => fatal!("{} already exists: choose another name, or remove it", folder.display()),
        _ => at(&folder)(error),
    })?;
    if let Err(error) = fill(&folder, name, language) {
        // Half a project would stand in the way of the next try.
        fs::remove_dir_all(&folder).ok();
        return Err(at(&folder)(error));
    }
    Ok(folder)
}

/// Allows what Cargo, pip and npm all do.
fn check(name: &str) -> Result<()> {
    let is_valid = name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && !name.ends_with(['-', '_'])
        && name.chars().all(|each| matches!(each, 'a'..='z' | '0'..='9' | '-' | '_'));
    if !is_valid {
        return Err(fatal!(
            "{name:?} cannot name a plugin: use up to 64 lower-case letters and digits, starting with a letter, with - \
             or _ between words"
        ));
    }
    if name.replace('_', "-") == "tailrace-plugin" {
        return Err(fatal!("{name:?} is the name of the SDK: choose another"));
    }
    Ok(())
}

fn fill(folder: &Path, name: &str, language: Language) -> io::Result<()> {
    let (files, ignored) = match language {
        Language::Rust => (RUST, "target/\n"),
        Language::Python => (PYTHON, ".venv/\n__pycache__/\n"),
        Language::JavaScript => (JAVASCRIPT, "node_modules/\n"),
    };
    for &(place, text) in files {
        let mut text = text.to_owned();
        if !place.starts_with("sdk/") {
            text = text.replace("example-plugin", name);
        }
        if place == Language::Rust.manifest() {
            text = text.replace("\"../../sdk\"", "\"sdk\"") + STANDALONE;
        }
        let path = folder.join(place);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)?;
    }
    fs::write(folder.join(".gitignore"), format!("*.wasm\n{ignored}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_has_its_name_and_its_own_sdk() {
        for language in Language::ALL {
            let parent = tempfile::tempdir().unwrap();
            let folder = create("my-plugin", language, parent.path()).unwrap();
            let read = |place| fs::read_to_string(folder.join(place)).unwrap();
            let manifest = read(language.manifest());
            assert!(manifest.contains("\"my-plugin\"") && !manifest.contains("../"), "{manifest}");
            assert_eq!(manifest.contains("overflow-checks = true"), matches!(language, Language::Rust));
            assert!(read("tests/orders.toml").contains("../my-plugin.wasm"));
            assert!(read("sdk/wit/plugin.wit").contains("world plugin"));
            assert!(!folder.join("sdk/tests").exists());
            assert!(create("my-plugin", language, parent.path()).unwrap_err().to_string().contains("already exists"));
        }
    }

    #[test]
    fn a_bad_name_makes_nothing() {
        let parent = tempfile::tempdir().unwrap();
        for name in ["", "a/b", "Mine", "1st", "a b", "a-", "tailrace_plugin"] {
            assert!(create(name, Language::Rust, parent.path()).is_err(), "{name}");
        }
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
