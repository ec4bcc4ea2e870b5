use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use crate::scratch::{Scratch, free_port};
use crate::{Certificates, Meter, Process, Signal, ensure, postgres_tool};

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
    options: Vec<String>,
    /// The user and group that it runs as.
    account: (u32, u32),
    process: Mutex<Option<Process>>,
    folder: Scratch,
}

/// As `pg_ctl` names them.
#[derive(Clone, Copy, Debug)]
pub enum Shutdown {
    Fast,
    /// With no checkpoint, so that the next start recovers as from a crash.
    Immediate,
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
        let server = Self::without_data(settings);
        let options = ["--username=admin", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
        Process::run(server.tool("initdb").args(options)).succeeds();
        let access = format!(
            "host all,replication admin 127.0.0.1/32 trust\n{connection_type} all all 127.0.0.1/32 scram-sha-256\n"
        );
        for (name, content) in files.iter().chain(&[("pg_hba.conf", access.as_str())]) {
            let path = server.folder.write(&format!("data/{name}"), content);
            fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
            chown(&path, Some(server.account.0), Some(server.account.1)).unwrap();
        }
        server.start_again();
        Arc::new(server)
    }

    /// A hot standby that sends feedback, and follows this server through the physical slot `standby`.
    pub fn start_standby(&self, settings: &[&str]) -> Arc<Self> {
        let standby = Self::without_data(&[&["hot_standby_feedback=on"], settings].concat());
        let options = ["--write-recovery-conf", "--create-slot", "--slot=standby", "--checkpoint=fast", "--no-sync"];
        Process::run(standby.tool("pg_basebackup").args(options).args(["-d", &self.admin_url("postgres")])).succeeds();
        standby.start_again();
        Arc::new(standby)
    }

    fn without_data(settings: &[&str]) -> Self {
        let (folder, account) = (Scratch::new("postgres"), server_account());
        chown(folder.path(), Some(account.0), Some(account.1)).unwrap();
        let options = SETTINGS.iter().chain(settings).map(|setting| format!("--{setting}")).collect();
        Self { port: free_port(), options, account, process: Mutex::default(), folder }
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = postgres_tool(name);
        command.current_dir(self.folder.path()).uid(self.account.0).gid(self.account.1).args(["-D", "data"]);
        command
    }

    #[track_caller]
    pub fn stop(&self, shutdown: Shutdown) {
        let process = self.process.lock().unwrap().take().expect("the server is running");
        process.stop(match shutdown {
            Shutdown::Fast => Signal::INT,
            Shutdown::Immediate => Signal::QUIT,
        });
    }

    /// Makes a snapshot of the stopped server's disk, or with one made, goes back to it.
    pub fn snapshot_or_restore(&self) {
        let script = "if [ -e snapshot ]; then rm -r data && mv snapshot data; else cp -pR data snapshot; fi";
        Process::run(Command::new("sh").args(["-c", script]).current_dir(self.folder.path())).succeeds();
    }

    /// On the same port, after [`Self::stop`].
    pub fn start_again(&self) {
        let mut command = self.tool("postgres");
        command.arg(format!("--port={}", self.port)).args(&self.options);
        // Unlike SIGKILL, SIGQUIT also ends the backends and frees the shared memory.
        let mut process = Process::spawn_with(&mut command, Stdio::null(), Signal::QUIT);
        process.until(|| {
            let probe = Process::run(postgres_tool("pg_isready").args(["-d", &self.admin_url("postgres")]));
            ensure(probe.status.success(), probe.stdout)
        });
        *self.process.lock().unwrap() = Some(process);
    }

    /// The major version of every server that is started here.
    pub fn version() -> u32 {
        let banner = Process::run(postgres_tool("postgres").arg("--version")).succeeds().stdout;
        banner.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok()).unwrap()
    }

    pub fn meter(&self) -> Meter {
        self.process.lock().unwrap().as_ref().expect("the server is running").meter()
    }

    pub fn admin_url(&self, database: &str) -> String {
        format!("postgres://admin@127.0.0.1:{}/{database}", self.port)
    }
}

/// Our own user and group, or those of `nobody` in place of root, as whom Postgres refuses to run.
fn server_account() -> (u32, u32) {
    let account: &[&str] = if rustix::process::geteuid().is_root() { &["nobody"] } else { &[] };
    let id = |kind| Process::run(Command::new("id").arg(kind).args(account)).succeeds().stdout.trim().parse().unwrap();
    (id("-u"), id("-g"))
}
