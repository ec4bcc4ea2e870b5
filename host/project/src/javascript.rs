//! npm installs the pinned tools with the project's dependencies, and the SDK's script runs them.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use tailrace_core::Result;

use crate::at;
use crate::tool::{command, install_once, run};

const REMEDY: &str = "install Node.js 20.19 or later with npm, and put it on PATH";

#[derive(Deserialize)]
struct Manifest {
    name: String,
}

/// Writes the component to `output`, and gives the project's name.
pub fn build(folder: &Path, manifest: &Path, output: &Path) -> Result<String> {
    let text = fs::read_to_string(manifest).map_err(at(manifest))?;
    let Manifest { name } = serde_json::from_str(&text).map_err(at(manifest))?;
    install_once(&folder.join("node_modules"), &text, || {
        // The tools are development dependencies, which npm leaves out where NODE_ENV is "production".
        run(command("npm", folder).args(["install", "--include=dev", "--no-audit", "--no-fund"]), REMEDY).map(drop)
    })?;
    run(command("node", folder).arg("sdk/build.js").arg(output), REMEDY)?;
    Ok(name)
}
