//! Running a language's tools.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};

use tailrace_core::{Result, fatal};

use crate::at;

/// A command that runs in `folder`, with all its output on stderr.
pub fn command(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).stdin(Stdio::null()).stdout(io::stderr()).stderr(Stdio::inherit());
    command
}

/// Gives the command's stdout, if that is piped. `remedy` is for a program that is not there.
pub fn run(command: &mut Command, remedy: &str) -> Result<Vec<u8>> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    match command.output() {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(fatal!("{program} failed ({}): its messages above say why", output.status)),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(fatal!("{program} was not found: {remedy}")),
        Err(error) => Err(fatal!("{program} cannot run ({error}): {remedy}")),
    }
}

/// Runs `install`, unless it has last succeeded for the same `wanted`. `packages` is the folder that it fills.
pub fn install_once(packages: &Path, wanted: &str, install: impl FnOnce() -> Result<()>) -> Result<()> {
    let stamp = packages.join(".tailrace-installed");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    install()?;
    fs::write(&stamp, wanted).map_err(at(&stamp))
}
