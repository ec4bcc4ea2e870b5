//! A `.venv` in the project holds the SDK's pinned tool and the project's dependencies.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use tailrace_core::{Result, fatal};

use crate::at;
use crate::tool::{command, install_once, run};

const REQUIREMENTS: &str = "sdk/requirements.txt";
const REMEDY: &str = "install Python 3.11 or later with its venv module, and put it on PATH";
const REBUILD: &str = "remove the folder .venv, and build again";

#[derive(Deserialize)]
pub struct Manifest {
    project: Project,
}

#[derive(Deserialize)]
struct Project {
    name: String,
    #[serde(default)]
    dependencies: Vec<String>,
}

/// Writes the component to `output`, and gives the project's name.
pub fn build(folder: &Path, Manifest { project }: Manifest, output: &Path) -> Result<String> {
    let venv = folder.join(".venv");
    let python = venv.join("bin/python");
    let requirements = folder.join(REQUIREMENTS);
    let wanted = fs::read_to_string(&requirements).map_err(at(&requirements))? + &project.dependencies.join("\n");
    install_once(&venv, &wanted, || {
        if !venv.join("bin/pip").exists() {
            let made = run(command("python3", folder).args(["-m", "venv", ".venv"]), REMEDY);
            made.map_err(|_| fatal!("python3 could not make a .venv: {REMEDY}"))?;
        }
        let arguments = ["-m", "pip", "install", "--disable-pip-version-check", "--requirement", REQUIREMENTS];
        run(command(&python, folder).args(arguments).args(&project.dependencies), REBUILD).map(drop)
    })?;
    run(command(&python, folder).arg("sdk/build.py").arg(output), REBUILD)?;
    Ok(project.name)
}
