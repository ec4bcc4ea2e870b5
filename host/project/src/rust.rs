//! Cargo builds a core module, which the host makes a component of when it loads it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::Deserialize;
use tailrace_core::{Result, fatal};

use crate::at;
use crate::tool::{command, run};

const TARGET: &str = "wasm32-unknown-unknown";
const REMEDY: &str = "install Rust (https://rustup.rs), and put it on PATH";

#[derive(Deserialize)]
pub struct Manifest {
    package: Package,
}

#[derive(Deserialize)]
struct Package {
    name: String,
}

/// One of Cargo's messages.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

/// Writes the module to `output`, and gives the project's name.
pub fn build(folder: &Path, manifest: Manifest, output: &Path) -> Result<String> {
    if lacks_target(folder) {
        return Err(fatal!("this Rust has no {TARGET} target: run `rustup target add {TARGET}`"));
    }
    let arguments = ["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"];
    let messages = run(command("cargo", folder).args(arguments).stdout(Stdio::piped()), REMEDY)?;
    let module = String::from_utf8_lossy(&messages)
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path.parent() == Some(folder))
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .ok_or_else(|| fatal!("cargo built no module: put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml"))?;
    fs::copy(&module, output).map_err(at(&module))?;
    Ok(manifest.package.name)
}

/// Where rustc cannot tell, Cargo will have more to say.
fn lacks_target(folder: &Path) -> bool {
    let mut rustc = command(std::env::var_os("RUSTC").unwrap_or("rustc".into()), folder);
    run(rustc.args(["--print", "target-libdir", "--target", TARGET]).stdout(Stdio::piped()), REMEDY)
        .is_ok_and(|libraries| !Path::new(String::from_utf8_lossy(&libraries).trim_end()).is_dir())
}
