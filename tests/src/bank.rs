//! pgbench's bank. Each transfer adds one amount to an account, a teller, a branch and the history, so the four sums
//! agree at every commit of the source, and at no point within one. The balances are overwritten and the history is
//! appended to, so the sums also part after a whole transfer that is lost or doubled.

use crate::{Database, Pipeline, Process, ensure, eventually, postgres_tool};

/// Each table and its money, in the order in which a transfer locks them.
pub(crate) const BOOKS: [(&str, &str); 4] = [
    ("pgbench_accounts", "abalance"),
    ("pgbench_tellers", "tbalance"),
    ("pgbench_branches", "bbalance"),
    ("pgbench_history", "delta"),
];
const ACCOUNTS_OF_A_BRANCH: u64 = 100_000;

pub struct Bank {
    transfers: Option<Process>,
    branches: u64,
    pub source: Database,
}

impl Bank {
    /// On a server of its own, and busy from the start.
    pub fn open(branches: u64) -> Self {
        let mut bank = Self { transfers: None, branches, source: Database::isolated(&[]) };
        bank.pgbench(&format!("--initialize --scale={branches} --quiet")).wait().succeeds();
        // It has no key.
        bank.source.sql("ALTER TABLE pgbench_history REPLICA IDENTITY FULL");
        bank.start_transfers();
        bank
    }

    /// Also after a restart of the server, which ends them.
    pub fn start_transfers(&mut self) {
        let made = self.transfers_made();
        let mut transfers = self.pgbench("--no-vacuum --client=4 --rate=200 --time=1000000");
        transfers.until(|| ensure(self.transfers_made() > made, "no transfer was made"));
        self.transfers = Some(transfers);
    }

    /// Returns when the last one has ended.
    pub fn stop_transfers(&mut self) {
        self.transfers.take().expect("the bank is busy").assert_running();
        let clients = "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'";
        eventually(|| self.source.rows(clients).are(&[""; 0]));
    }

    #[track_caller]
    pub fn assert_busy(&mut self) {
        self.transfers.as_mut().expect("the bank is busy").assert_running();
    }

    pub fn transfers_made(&self) -> u64 {
        self.source.value("SELECT count(*) FROM pgbench_history").parse().unwrap()
    }

    /// Whether the target has the columns and rows of every table of the source.
    pub fn is_mirrored_by(&self, pipeline: &Pipeline) -> Result<(), String> {
        self.tables().iter().try_for_each(|table| pipeline.mirrors_by_checksum(&self.source, table))
    }

    pub(crate) fn tables(&self) -> Vec<String> {
        self.source.rows("SELECT 'public.' || tablename FROM pg_tables WHERE schemaname = 'public'").lines
    }

    pub fn auditor(&self) -> Auditor {
        Auditor { accounts: self.branches * ACCOUNTS_OF_A_BRANCH, ..Auditor::default() }
    }

    fn pgbench(&self, options: &str) -> Process {
        Process::spawn(postgres_tool("pgbench").args(options.split(' ')).arg(self.source.url()))
    }
}

/// Reads one target again and again, and panics at a read that is no commit of the source.
#[derive(Clone, Copy, Default)]
pub struct Auditor {
    accounts: u64,
    pub reads: u64,
    /// The reads in which none of the bank's tables was stale.
    pub whole_reads: u64,
    /// The different commits that those saw.
    pub commits: u64,
    /// As of the last of those.
    pub transfers: u64,
}

impl Auditor {
    /// A read may fail only until the first load has arrived.
    pub fn audit(&mut self, pipeline: &Pipeline) -> Result<(), String> {
        // One query, so that the list of stale tables is of the same commit as the rows.
        let books = BOOKS.map(|(table, money)| {
            format!(
                "SELECT '{table}' AS book, count(*) AS entries, coalesce(sum({money}), 0) AS money FROM public.{table}
                 HAVING 'public.{table}' NOT IN (SELECT source_table FROM _tailrace.stale)"
            )
        });
        let read = pipeline.query(&books.join(" UNION ALL "));
        let rows = read.inspect_err(|complaint| assert!(self.reads == 0, "{complaint}"))?;
        let current: Vec<Vec<&str>> = rows.lines.iter().map(|line| line.split(" | ").collect()).collect();
        let entries = |table| current.iter().find(|book| book[0] == table).map(|book| book[1].parse::<u64>().unwrap());

        assert!(current.iter().all(|book| book[2] == current[0][2]), "the books do not balance: {rows:?}");
        assert!(entries("pgbench_accounts").is_none_or(|n| n == self.accounts), "accounts came or went: {rows:?}");
        let transfers = entries("pgbench_history").unwrap_or(self.transfers);
        assert!(transfers >= self.transfers, "the target went back from {} transfers: {rows:?}", self.transfers);

        self.reads += 1;
        if current.len() == BOOKS.len() {
            self.whole_reads += 1;
            self.commits += u64::from(transfers > self.transfers);
            self.transfers = transfers;
        }
        Ok(())
    }
}
