//! What the direct route is held against: `pg_recvlogical`, and the server's decoding alone, which is the limit.

use tailrace_tests::{Process, postgres_tool};

use crate::figures::Run;
use crate::site::Site;

/// A slot, and a publication of the same name.
pub struct Baselines<'a>(&'a Site<'a>);

impl<'a> Baselines<'a> {
    /// Before any follower starts, as the log then describes each table again.
    pub fn publish(site: &Site) {
        site.source.admin("CREATE PUBLICATION baseline FOR TABLES IN SCHEMA public");
    }

    /// Before the backlog is written.
    pub fn prepare(site: &'a Site<'a>) -> Self {
        site.source.admin("SELECT pg_create_logical_replication_slot('baseline', 'pgoutput')");
        Self(site)
    }

    /// Each from its start to its exit.
    pub fn time(&self, changes: u64) -> [(&'static str, Run); 2] {
        let (site, source) = (self.0, &self.0.source);
        let end = source.value("SELECT pg_current_wal_lsn()");

        let stopwatch = site.stopwatch();
        let count = source.spawn(&format!(
            "SET work_mem = '2GB';
             COPY (SELECT count(*) FILTER (WHERE get_byte(data, 0) IN (ascii('I'), ascii('U'), ascii('D')))
                   FROM pg_logical_slot_peek_binary_changes('baseline', '{end}', NULL,
                       'proto_version', '1', 'publication_names', 'baseline', 'binary', 'true')) TO STDOUT"
        ));
        let count = count.wait().succeeds();
        let decoding = stopwatch.stop_at_exit(changes, &count);
        assert_eq!(count.stdout.trim(), (changes + 1).to_string(), "the slot has the backlog and its mark");

        let mut command = postgres_tool("pg_recvlogical");
        command.args(["--dbname", &source.url(), "--slot", "baseline", "--endpos", &end, "--file", "/dev/null"]);
        command.args(["--start", "--no-loop", "-o", "proto_version=1", "-o", "publication_names=baseline"]);
        let stopwatch = site.stopwatch();
        let receiving = stopwatch.stop_at_exit(changes, &Process::run(command.args(["-o", "binary=true"])).succeeds());
        [("pg_recvlogical", receiving), ("Decoding alone", decoding)]
    }
}

impl Drop for Baselines<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.source.admin("SELECT pg_drop_replication_slot('baseline')");
        }
    }
}
