//! A source database, reached through `psql`.

use std::io::{PipeWriter, Seek, Write};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Outcome, PASSWORD, Postgres, Process, Rows, Signal, ensure, postgres_tool};

/// A database, and a role of the same name with no more rights than a managed service gives.
pub struct Database {
    pub name: String,
    pub server: Arc<Postgres>,
}

impl Database {
    /// On the shared server.
    pub fn shared() -> Self {
        Self::on(Postgres::shared())
    }

    /// On a server of its own: for changed settings, for much WAL, which every slot of a server has to read, and for
    /// long transactions, which every new slot has to wait for.
    pub fn isolated(settings: &[&str]) -> Self {
        Self::on(Postgres::start(settings))
    }

    pub fn on(server: Arc<Postgres>) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let name = format!("db{:03}", COUNT.fetch_add(1, Ordering::Relaxed));
        let script = format!(
            "CREATE ROLE {name} LOGIN REPLICATION PASSWORD '{PASSWORD}';
             CREATE DATABASE {name};
             GRANT CREATE ON DATABASE {name} TO {name};
             \\connect {name}
             GRANT CREATE ON SCHEMA public TO {name};"
        );
        run_script(&server.admin_url("postgres"), &script).succeeds();
        Self { name, server }
    }

    pub fn url(&self) -> String {
        self.url_at(self.server.port)
    }

    /// Through a relay's port.
    pub fn url_at(&self, port: u16) -> String {
        format!("postgres://{0}:{PASSWORD}@127.0.0.1:{port}/{0}", self.name)
    }

    /// This database on a new standby of its server.
    pub fn standby(&self, settings: &[&str]) -> Self {
        Self { name: self.name.clone(), server: self.server.start_standby(settings) }
    }

    /// Runs a script as the database's role.
    #[track_caller]
    pub fn sql(&self, script: &str) {
        self.script(script).succeeds();
    }

    /// As [`Self::sql`], however it ends.
    #[track_caller]
    pub fn script(&self, script: &str) -> Outcome {
        run_script(&self.url(), script)
    }

    /// As [`Self::sql`], for a script that may fail.
    pub fn try_sql(&self, script: &str) -> Result<(), String> {
        let outcome = self.script(script);
        ensure(outcome.status.success(), outcome.stderr)
    }

    /// Starts a statement as the database's role. The server goes on with it even after the process has ended.
    pub fn spawn(&self, statement: &str) -> Process {
        Process::spawn(psql(&self.url()).args(["--command", statement]))
    }

    /// Runs a script as a superuser.
    #[track_caller]
    pub fn admin(&self, script: &str) {
        run_script(&self.server.admin_url(&self.name), script).succeeds();
    }

    /// Asks as a superuser, who sees everything.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Rows {
        let script = format!("SET TimeZone = 'UTC'; COPY ({query}) TO STDOUT (FORMAT csv, HEADER)");
        Rows::from_csv(&run_script(&self.server.admin_url(&self.name), &script).succeeds().stdout)
    }

    #[track_caller]
    pub fn value(&self, query: &str) -> String {
        let [value] = self.rows(query).lines.try_into().unwrap_or_else(|rows| panic!("{query} gave {rows:?}"));
        value
    }

    /// Whether a query finds a row.
    #[track_caller]
    pub fn finds(&self, query: &str) -> Result<(), String> {
        ensure(!self.rows(query).lines.is_empty(), format!("no rows from {query}"))
    }

    /// The quoted names of a table's columns, in their order.
    pub fn columns(&self, table: &str) -> Vec<String> {
        let names = self.value(&format!(
            r#"SELECT string_agg('"' || replace(attname, '"', '""') || '"', '/' ORDER BY attnum) FROM pg_attribute
               WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped"#
        ));
        names.split('/').map(String::from).collect()
    }

    pub fn slots(&self) -> Vec<String> {
        self.rows("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()").lines
    }

    pub fn publications(&self) -> Vec<String> {
        self.rows("SELECT pubname FROM pg_publication").lines
    }

    /// Runs a script in a transaction that stays open.
    pub fn begin(&self, script: &str) -> OpenTransaction {
        let (reader, mut input) = std::io::pipe().unwrap();
        let mut session = Process::spawn_with(&mut psql(&self.url()), reader, Signal::KILL);
        writeln!(input, "BEGIN; {script};\n\\warn holding").unwrap();
        session.until_it_logs("holding");
        OpenTransaction { session, input }
    }
}

impl Drop for Database {
    /// A slot left on the shared server would keep its WAL for the rest of the run.
    fn drop(&mut self) {
        let script = "SELECT pg_terminate_backend(active_pid, 1000), pg_drop_replication_slot(slot_name)
                      FROM pg_replication_slots WHERE database = current_database()";
        run_script(&self.server.admin_url(&self.name), script);
    }
}

pub struct OpenTransaction {
    session: Process,
    input: PipeWriter,
}

impl OpenTransaction {
    pub fn commit(mut self) {
        writeln!(self.input, "COMMIT;\n\\quit").unwrap();
        self.session.wait().succeeds();
    }
}

fn psql(url: &str) -> Command {
    let mut command = postgres_tool("psql");
    command.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", url]);
    command
}

#[track_caller]
fn run_script(url: &str, script: &str) -> Outcome {
    let mut input = tempfile::tempfile().unwrap();
    writeln!(input, "{script}").unwrap();
    input.rewind().unwrap();
    Process::spawn_with(&mut psql(url), input, Signal::KILL).wait()
}
