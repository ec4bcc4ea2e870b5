//! The bank under faults and DDL, followed by two pipelines at once: one direct, and one through Kafka with a process
//! for each stage. An auditor reads each target throughout.
//!
//! A round is every fault and every kind of DDL, shuffled, with short pauses between them, so that most fall on the
//! recovery from the last. It ends when both targets have caught up, so that a pipeline cannot pass by standing still.

mod ddl;
mod faults;
mod worker;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ddl::Ddl;
use faults::Fault;
use worker::{Role, Worker};

use crate::{Auditor, Bank, Kafka, Pipeline, Relay, Route, Signal, ensure, eventually, setting, throughout};

/// The filter keeps every row; a transform there is what makes a stream stage. Small slices let faults fall within
/// copies.
const CONFIG: &str = "
    source.slice_bytes = 500000
    [[transforms]]
    plugin = 'filter'
    at = 'stream'
    tables = ['public.pgbench_tellers', 'public.pgbench_history']
    config = { where = 'tid > 0' }";
const LONGEST_PAUSE_MS: u64 = 1200;
const PAUSE_BETWEEN_READS: Duration = Duration::from_millis(300);
/// A read in which tables are stale proves less, so at least this share must have none.
const LEAST_WHOLE_PERCENT: u64 = 25;

/// Plays rounds for `period` and until there have been `least_faults`, and at least one. Prints what it does.
pub fn soak(period: Duration, least_faults: usize) {
    let seed = setting("TAILRACE_SEED", &fastrand::u64(..).to_string());
    println!("TAILRACE_SEED={seed}");
    let mut soak = Soak::start(seed);
    // A new pipeline takes a server that is away for a mistake in its file.
    soak.until(|soak| soak.workers.iter().try_for_each(Worker::has_committed));
    loop {
        soak.play_round();
        if soak.started.elapsed() >= period && soak.faults.values().sum::<usize>() >= least_faults {
            break soak.finish();
        }
    }
}

struct Soak {
    /// In the order of [`Role::ALL`].
    workers: [Worker; 4],
    targets: [Target; 2],
    postgres_relay: Relay,
    kafka_relay: Relay,
    kafka: Kafka,
    bank: Bank,
    random: fastrand::Rng,
    started: Instant,
    faults: BTreeMap<String, usize>,
    ddl_count: usize,
}

enum Step {
    Fault(Fault),
    Ddl(Ddl),
}

impl Soak {
    fn start(seed: u64) -> Self {
        let (bank, (kafka, kafka_relay)) = (Bank::open(1), Kafka::start_behind_relay());
        let postgres_relay = Relay::to(bank.source.server.port);
        let pipeline = |name| {
            let pipeline = Pipeline::new(&bank.source, Route::Direct).behind(&postgres_relay, &bank.source);
            pipeline.with(&format!("name = '{name}'")).with(CONFIG)
        };
        let (direct, staged) = (Arc::new(pipeline("direct")), Arc::new(pipeline("staged").through(&kafka)));
        staged.command("check", &["--fix"]).succeeds();
        Self {
            workers: Role::ALL.map(|role| Worker::start(role, if role == Role::Direct { &direct } else { &staged })),
            targets: [Target::watch("direct", direct, &bank), Target::watch("through Kafka", staged, &bank)],
            postgres_relay,
            kafka_relay,
            kafka,
            bank,
            random: fastrand::Rng::with_seed(seed),
            started: Instant::now(),
            faults: BTreeMap::new(),
            ddl_count: 0,
        }
    }

    fn play_round(&mut self) {
        let mut steps: Vec<_> = Fault::round().into_iter().map(Step::Fault).chain(Ddl::ALL.map(Step::Ddl)).collect();
        self.random.shuffle(&mut steps);
        for step in steps {
            throughout(Duration::from_millis(self.random.u64(..LONGEST_PAUSE_MS)), || self.supervise());
            self.bank.assert_busy();
            match step {
                Step::Fault(fault) => {
                    self.log(&fault.to_string());
                    self.cause(fault);
                    *self.faults.entry(fault.to_string()).or_default() += 1;
                }
                Step::Ddl(ddl) => {
                    self.ddl_count += 1;
                    let script = ddl.script(self.ddl_count, &self.bank.source, &mut self.random);
                    self.log(&script);
                    // It gives way to any lock, before Postgres would look for a deadlock and might end a transfer.
                    self.until(|soak| soak.bank.source.try_sql(&format!("SET lock_timeout = '200ms'; {script}")));
                }
            }
        }
        self.log("waiting for the targets");
        self.catch_up();
        // The stream is audited undisturbed too.
        (0..3).for_each(|_| self.catch_up());
    }

    /// Waits for a read of each target that has no stale table, and every transfer made so far.
    fn catch_up(&mut self) {
        let made = self.bank.transfers_made();
        self.until(|soak| {
            soak.targets.iter().try_for_each(|target| {
                let seen = target.findings().transfers;
                ensure(seen >= made, format!("{}: {seen} of {made} transfers were read whole", target.name))
            })
        });
    }

    fn finish(mut self) {
        // Taken now: the reads of a bank that is closed would flatter the share of whole ones.
        let (elapsed, findings) = (self.started.elapsed(), self.targets.each_ref().map(Target::findings));
        self.log("comparing the targets with the source");
        self.bank.stop_transfers();
        self.catch_up();
        self.until(|soak| soak.targets.iter().try_for_each(|target| soak.bank.is_mirrored_by(&target.pipeline)));
        for target in &self.targets {
            let verdict = target.pipeline.command("verify", &[]).succeeds();
            self.bank.tables().iter().fold(verdict, |verdict, table| verdict.prints(&[&format!("{table}: equal")]));
        }
        self.supervise();

        let (faults, transfers) = (self.faults.values().sum::<usize>(), self.bank.transfers_made());
        println!("\n{faults} faults, {} DDL scripts and {transfers} transfers in {elapsed:.0?}", self.ddl_count);
        self.faults.iter().for_each(|(kind, count)| println!("{count:>6}  {kind}"));
        for (Target { name, .. }, Auditor { reads, whole_reads, commits, .. }) in self.targets.iter().zip(findings) {
            println!("{name}: {reads} reads balanced; {whole_reads} had no stale table, and saw {commits} commits");
            assert!(whole_reads * 100 >= reads * LEAST_WHOLE_PERCENT, "too few reads had no stale table");
        }
        self.workers.into_iter().for_each(|worker| _ = worker.stop(Signal::TERM).succeeds());
        println!("Both targets equal the source.");
    }

    /// Panics if a worker has ended by itself, or an auditor has found something.
    fn supervise(&mut self) {
        self.workers.iter_mut().for_each(Worker::assert_running);
        self.targets.iter().for_each(Target::assert_sound);
    }

    #[track_caller]
    fn until(&mut self, mut attempt: impl FnMut(&Self) -> Result<(), String>) {
        eventually(|| {
            self.supervise();
            attempt(self)
        });
    }

    fn log(&self, what: &str) {
        println!("{:>7.1} s  {what}", self.started.elapsed().as_secs_f64());
    }
}

/// A pipeline's target, with an auditor on a thread, since a frozen worker may keep a read waiting.
struct Target {
    name: &'static str,
    pipeline: Arc<Pipeline>,
    /// Taking it ends the thread.
    findings: Arc<Mutex<Option<Auditor>>>,
    thread: JoinHandle<()>,
}

impl Target {
    fn watch(name: &'static str, pipeline: Arc<Pipeline>, bank: &Bank) -> Self {
        let mut auditor = bank.auditor();
        let findings = Arc::new(Mutex::new(Some(auditor)));
        let (audited, published) = (pipeline.clone(), findings.clone());
        let thread = thread::spawn(move || {
            while published.lock().unwrap().as_mut().map(|findings| *findings = auditor).is_some() {
                thread::sleep(PAUSE_BETWEEN_READS);
                _ = auditor.audit(&audited);
            }
        });
        Self { name, pipeline, findings, thread }
    }

    fn findings(&self) -> Auditor {
        self.findings.lock().unwrap().unwrap()
    }

    fn assert_sound(&self) {
        assert!(!self.thread.is_finished(), "{}: the audit failed, as printed above", self.name);
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.findings.lock().unwrap().take();
    }
}
