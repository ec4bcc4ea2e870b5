use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock};

use crate::scratch::{Scratch, free_port};
use crate::{Certificates, Process, Signal, ensure, postgres_tool};

const SETTINGS: &[&str] = &[
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "wal_level=logical",
    "max_replication_slots=100",
    "max_wal_senders=100",
    "max_connections=200",
    "max_wal_size=4GB",
    "fsync=off",
    // Not UTC, so that a pipeline that relies on the server's zone fails.
    "timezone=Asia/Kathmandu",
];

/// A server on which the superuser `admin` needs no password, and everyone else SCRAM.
pub struct Postgres {
    pub port: u16,
    _process: Process,
    _folder: Scratch,
}

impl Postgres {
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Postgres>> = LazyLock::new(|| Postgres::start(&[]));
        SHARED.clone()
    }

    /// Each setting is `name=value`.
    pub fn start(settings: &[&str]) -> Arc<Self> {
        Self::launch(settings, "host", &[])
    }

    /// A server that refuses connections without TLS.
    pub fn start_with_tls() -> Arc<Self> {
        let Certificates { server_pem, server_key_pem, .. } = Certificates::shared();
        Self::launch(&["ssl=on"], "hostssl", &[("server.crt", server_pem), ("server.key", server_key_pem)])
    }

    fn launch(settings: &[&str], connection_type: &str, files: &[(&str, &str)]) -> Arc<Self> {
        let folder = Scratch::new("postgres");
        let (user, group) = server_account();
        chown(folder.path(), Some(user), Some(group)).unwrap();
        let server_tool = |name| {
            let mut command = postgres_tool(name);
            command.current_dir(folder.path()).uid(user).gid(group).args(["-D", "data"]);
            command
        };

        let options = ["--username=admin", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
        Process::run(server_tool("initdb").args(options)).succeeds();
        let access =
            format!("host all admin 127.0.0.1/32 trust\n{connection_type} all all 127.0.0.1/32 scram-sha-256\n");
        for (name, content) in files.iter().chain(&[("pg_hba.conf", access.as_str())]) {
            let path = folder.write(&format!("data/{name}"), content);
            fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
            chown(&path, Some(user), Some(group)).unwrap();
        }

        let port = free_port();
        let mut command = server_tool("postgres");
        command.arg(format!("--port={port}")).args(SETTINGS.iter().chain(settings).map(|s| format!("--{s}")));
        // Unlike SIGKILL, SIGQUIT also ends the backends and frees the shared memory.
        let mut process = Process::spawn_with(&mut command, Stdio::null(), Signal::QUIT);
        process.until(|| {
            let probe = Process::run(postgres_tool("pg_isready").args(["-d", &admin_url(port, "postgres")]));
            ensure(probe.status.success(), probe.stdout)
        });
        Arc::new(Self { port, _process: process, _folder: folder })
    }

    pub fn admin_url(&self, database: &str) -> String {
        admin_url(self.port, database)
    }
}

fn admin_url(port: u16, database: &str) -> String {
    format!("postgres://admin@127.0.0.1:{port}/{database}")
}

/// Our own user and group, or those of `nobody` in place of root, as whom Postgres refuses to run.
fn server_account() -> (u32, u32) {
    let account: &[&str] = if rustix::process::geteuid().is_root() { &["nobody"] } else { &[] };
    let id = |kind| Process::run(Command::new("id").arg(kind).args(account)).succeeds().stdout.trim().parse().unwrap();
    (id("-u"), id("-g"))
}
