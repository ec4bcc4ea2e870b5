//! Where the programs are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The Makefile's cache folder, by its rule, so that a bare `cargo test` finds it too.
fn cache() -> PathBuf {
    let folder = |name| env::var_os(name).map(PathBuf::from);
    folder("TAILRACE_CACHE").unwrap_or_else(|| {
        let caches = if rustix::process::geteuid().is_root() {
            "/var/cache".into()
        } else {
            folder("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap().join(".cache"))
        };
        caches.join("tailrace")
    })
}

pub fn tools() -> PathBuf {
    cache().join("tools/bin")
}

/// A program from the cache's tools, or else from `PATH`.
pub fn tool(name: &str) -> Command {
    let installed = tools().join(name);
    Command::new(if installed.exists() { installed } else { name.into() })
}

/// As [`tool`], unless `TAILRACE_POSTGRES_BIN` names the folder of another Postgres. The user's `PG*` variables are
/// left out.
pub fn postgres_tool(name: &str) -> Command {
    let mut command = match env::var_os("TAILRACE_POSTGRES_BIN") {
        Some(folder) => Command::new(Path::new(&folder).join(name)),
        None => tool(name),
    };
    forget_postgres_variables(&mut command);
    command.env("LC_ALL", "C").env("PGCLIENTENCODING", "UTF8");
    command
}

/// What a Java server is tuned for.
#[derive(Clone, Copy)]
pub enum Jvm {
    QuickStart,
    Throughput,
    /// As Kafka's own start script has it, for a broker.
    ShortPauses,
}

impl Jvm {
    pub(crate) fn command(self) -> Command {
        let flags = match self {
            Self::QuickStart => "-Xmx1g -XX:+UseSerialGC",
            Self::Throughput => "-Xmx2g -XX:+UseParallelGC",
            Self::ShortPauses => {
                "-Xms1g -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 \
                 -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15"
            }
        };
        let mut command = tool("java");
        command.args(flags.split(' ')).arg("-XX:-UsePerfData");
        command
    }
}

pub fn jars(server: &str) -> PathBuf {
    let folder = cache().join("jars").join(server);
    let goal = if server == "connect" { "connect-jars" } else { "jars" };
    assert!(folder.exists(), "{} is missing: run `make {goal}`", folder.display());
    folder
}

pub fn dlt_python() -> Command {
    let python = cache().join("dlt/bin/python");
    assert!(python.exists(), "{} is missing: run `make dlt`", python.display());
    Command::new(python)
}

/// The binary of the profile that this program was built in, unless `TAILRACE_BIN` names another.
pub fn tailrace() -> Command {
    let binary = env::var_os("TAILRACE_BIN").map(PathBuf::from).unwrap_or_else(|| {
        let this = env::current_exe().unwrap();
        this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().join("tailrace")
    });
    assert!(binary.exists(), "{} is missing: `make` builds it", binary.display());
    let mut command = Command::new(binary.canonicalize().unwrap());
    forget_postgres_variables(&mut command);
    command
}

fn forget_postgres_variables(command: &mut Command) {
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        command.env_remove(name);
    }
}
