//! Embeds what `plugin new` copies. The SDKs are on no registry, so each project gets its own copy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The constant, the example and the SDK of each language.
const TEMPLATES: [(&str, &str, &str); 3] =
    [("RUST", "rust", "sdk"), ("PYTHON", "python", "sdk-python"), ("JAVASCRIPT", "js", "sdk-js")];

fn main() -> io::Result<()> {
    let plugins = Path::new("../../plugins").canonicalize()?;
    let mut code = String::new();
    for (constant, example, sdk) in TEMPLATES {
        let mut files = BTreeMap::new();
        for (folder, prefix) in [(&*format!("examples/{example}"), ""), ("examples/tests", "tests/"), (sdk, "sdk/")] {
            println!("cargo::rerun-if-changed={}", plugins.join(folder).display());
            collect(&plugins.join(folder), prefix, &mut files)?;
        }
        code += &format!("const {constant}: Files = &[\n");
        for (name, path) in files {
            code += &format!("    ({name:?}, include_str!({path:?})),\n");
        }
        code += "];\n";
    }
    fs::write(Path::new(&env::var("OUT_DIR").map_err(io::Error::other)?).join("templates.rs"), code)
}

/// Follows links, as each SDK has one to the contract.
fn collect(folder: &Path, prefix: &str, files: &mut BTreeMap<String, PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let place = format!("{prefix}{name}");
        if is_left_by_a_tool(&name) || ["sdk", "sdk/tests"].contains(&&*place) {
            continue;
        }
        if entry.path().is_dir() {
            collect(&entry.path(), &format!("{place}/"), files)?;
        } else {
            files.insert(place, entry.path());
        }
    }
    Ok(())
}

fn is_left_by_a_tool(name: &str) -> bool {
    name.starts_with('.')
        || name.ends_with(".wasm")
        || ["target", "node_modules", "__pycache__", "Cargo.lock"].contains(&name)
}
