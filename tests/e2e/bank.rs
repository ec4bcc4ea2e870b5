//! pgbench's bank, busy while the pipeline starts. Each transfer adds one amount to an account, a teller, a branch and
//! the history, so the four sums agree at every commit of the source, and at no point within one.

use std::time::Duration;

use tailrace_tests::{Database, Pipeline, Process, Route, Signal, ensure, eventually, postgres_tool, throughout};

use crate::{assert_ok, on_both_routes};

const TABLES: [&str; 4] = ["pgbench_accounts", "pgbench_tellers", "pgbench_branches", "pgbench_history"];
const KILLS_OF_EACH_STAGE: usize = 4;

struct Bank {
    load: Process,
    loaded: bool,
    pipeline: Pipeline,
    source: Database,
}

impl Bank {
    fn open(route: Route) -> Self {
        let source = Database::isolated(&[]);
        let pgbench =
            |options: &str| Process::spawn(postgres_tool("pgbench").args(options.split(' ')).arg(source.url()));
        pgbench("--initialize --scale=10 --quiet").wait().succeeds();
        let pipeline = Pipeline::new(&source, route);
        // The history has no key.
        pipeline.command("check", &["--fix"]).succeeds();
        let mut load = pgbench("--no-vacuum --client=4 --rate=200 --time=3600");
        load.until(|| source.finds("SELECT aid FROM pgbench_history LIMIT 1"));
        Self { load, loaded: false, pipeline, source }
    }

    /// Reads the target, and returns how many transfers it has. Only before the first load is done may that fail.
    fn audit(&mut self) -> Result<u64, String> {
        self.load.assert_running();
        let read = self.pipeline.query(
            "SELECT (SELECT count(*) FROM public.pgbench_accounts) AS accounts,
                    (SELECT count(*) FROM public.pgbench_history) AS transfers,
                    (SELECT sum(abalance) FROM public.pgbench_accounts) AS in_accounts,
                    (SELECT sum(tbalance) FROM public.pgbench_tellers) AS in_tellers,
                    (SELECT sum(bbalance) FROM public.pgbench_branches) AS in_branches,
                    (SELECT sum(delta) FROM public.pgbench_history) AS in_history",
        );
        let rows = read.inspect_err(|complaint| assert!(!self.loaded, "{complaint}"))?;
        let cells: Vec<&str> = rows.lines[0].split(" | ").collect();
        let (accounts, transfers, sums) = (cells[0], cells[1], &cells[2..]);
        ensure(self.loaded || !sums.contains(&"NULL"), "a table is still empty")?;
        self.loaded = true;
        assert!(
            accounts == "1000000" && sums.iter().all(|sum| *sum == sums[0]),
            "not a commit of the source: {rows:?}"
        );
        Ok(transfers.parse().unwrap())
    }

    /// Audits until the target has a transfer that was made after this call.
    fn audit_until_it_moves(&mut self, stages: &mut [Process]) {
        let made: u64 = self.source.value("SELECT count(*) FROM pgbench_history").parse().unwrap();
        eventually(|| {
            stages.iter_mut().for_each(Process::assert_running);
            ensure(self.audit()? > made, "the target is behind")
        });
    }

    fn close(self, stages: &mut [Process]) {
        let Self { load, pipeline, source, .. } = self;
        load.stop(Signal::KILL);
        eventually(|| source.rows("SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'").are(&[""; 0]));
        let transfers = source.rows("SELECT count(*) FROM pgbench_history");
        eventually(|| {
            stages.iter_mut().for_each(Process::assert_running);
            pipeline.query("SELECT count(*) FROM public.pgbench_history")?.are(&transfers.lines)
        });
        for table in TABLES {
            assert_ok(pipeline.mirrors_by_checksum(&source, &format!("public.{table}")));
        }
    }
}

on_both_routes!(every_read_balances);
fn every_read_balances(route: Route) {
    let mut bank = Bank::open(route);
    let mut stages = [bank.pipeline.start()];
    for _ in 0..10 {
        bank.audit_until_it_moves(&mut stages);
    }
    bank.close(&mut stages);
}

on_both_routes!(kills_lose_and_double_nothing);
fn kills_lose_and_double_nothing(route: Route) {
    let seed = std::env::var("TAILRACE_SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("TAILRACE_SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);

    let mut bank = Bank::open(route);
    let arguments: &[&[&str]] = match route {
        Route::Direct => &[&[]],
        Route::Kafka => {
            // A transform there is what makes a stream stage.
            bank.pipeline.configure(
                "[[transforms]]
                 plugin = 'filter'
                 at = 'stream'
                 tables = ['public.pgbench_tellers', 'public.pgbench_history']
                 config = { where = 'tid > 0' }",
            );
            bank.pipeline.command("check", &["--fix"]).succeeds();
            &[&["--stage", "capture"], &["--stage", "stream"], &["--stage", "sink"]]
        }
    };
    let mut stages: Vec<_> = arguments.iter().map(|arguments| bank.pipeline.spawn("run", arguments)).collect();

    // The first round falls on the first load, and the others on the stream.
    for (kills, longest_pause_ms) in [(2, 4000), (KILLS_OF_EACH_STAGE, 1500), (KILLS_OF_EACH_STAGE, 500)] {
        let mut victims: Vec<usize> = (0..stages.len() * kills).map(|kill| kill % stages.len()).collect();
        random.shuffle(&mut victims);
        for victim in victims {
            throughout(Duration::from_millis(random.u64(..longest_pause_ms)), || _ = bank.audit());
            let killed = stages.remove(victim).stop(Signal::KILL);
            println!("--- killed run {}\n{}", arguments[victim].join(" "), killed.stderr);
            stages.insert(victim, bank.pipeline.spawn("run", arguments[victim]));
        }
        bank.audit_until_it_moves(&mut stages);
    }
    bank.close(&mut stages);
}
