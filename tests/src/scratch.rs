//! Folders and ports for servers, and cleaning up after a process that had no chance to.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;

/// A shell that runs a script if this process ends before dropping it.
///
/// Destructors do not run for statics, on Ctrl-C or on `kill -9`, but in each case the system closes the pipe that
/// the shell is reading. It has a process group of its own, so that Ctrl-C does not reach it.
pub struct LastWill(Child);

impl LastWill {
    pub fn new(script: &str, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "sh"]).arg(argument).process_group(0);
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for LastWill {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder.
pub struct Scratch {
    folder: TempDir,
    _will: LastWill,
}

impl Scratch {
    pub fn new(purpose: &str) -> Self {
        let folder = TempDir::with_prefix(format!("tailrace-{purpose}-")).unwrap();
        // Postgres may run as another user.
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        // The pause is for the processes that write here, which are being killed at the same moment.
        Self { _will: LastWill::new(r#"sleep 1; rm -rf "$1""#, folder.path()), folder }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }
}

/// A free port from below the ephemeral range, where no outgoing connection takes it before its server does.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(10_000..30_000)));
    loop {
        let port = NEXT.fetch_add(1, Ordering::Relaxed);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}
