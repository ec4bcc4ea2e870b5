//! Keeps the pipeline up with the source, in one of the sixteen ways.

use std::thread::sleep;
use std::time::{Duration, Instant};

use tailrace_tests::{Database, Outcome, Pipeline, Process, Route, Signal, Target, ensure, eventually};

use super::kafka_settings::FORMATS;
use super::killer::Killer;
use crate::assert_ok;

/// About how long a running pipeline works on a scenario's change.
const STREAMING: Duration = Duration::from_millis(60);

#[derive(Clone, Copy)]
pub struct Way {
    pub route: Route,
    pub mode: Mode,
    pub weather: Weather,
    pub target: Target,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// `run --once` follows each change, and an expectation must hold at once.
    Once,
    /// One `run` in the smallest cycles goes on across the changes, and an expectation must come to hold.
    Live,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Weather {
    Clean,
    Killed,
}

/// What comes of a change. Each list has the words that the pipeline must say.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    CaughtUp,
    Held(&'a [String]),
    Failed(&'a [String]),
}

pub struct Runner {
    process: Option<Process>,
    /// Also between two runs with `--once`.
    pub is_started: bool,
    way: Way,
    killer: Option<Killer>,
    /// The place in `FORMATS` of the last start.
    format: usize,
    /// How long the last run took to catch up.
    usual_run: Duration,
    launched: Instant,
    /// Of the processes that have ended.
    past_log: String,
    /// How much of the process's log `watch` has seen.
    log_seen: usize,
    /// A live run has caught up when the last mark has arrived, because commits arrive in order.
    marks: u32,
    marks_arrived: u32,
    pub pipeline: Pipeline,
    pub source: Database,
}

impl Runner {
    pub fn new(source: Database, way: Way, seed: u64) -> Self {
        let runner = Self {
            process: None,
            is_started: false,
            way,
            killer: (way.weather == Weather::Killed).then(|| Killer::new(seed)),
            format: seed as usize % FORMATS.len(),
            usual_run: Duration::from_millis(if way.route == Route::Kafka { 1000 } else { 300 }),
            launched: Instant::now(),
            past_log: String::new(),
            log_seen: 0,
            marks: 0,
            marks_arrived: 0,
            pipeline: Pipeline::new(&source, way.route).on(way.target, &source),
            source,
        };
        if way.mode == Mode::Live {
            runner.source.sql("CREATE SCHEMA harness; CREATE TABLE harness.marks (id int PRIMARY KEY)");
            runner.configure(
                "source = { tables = ['public.*'], slice_bytes = 1 }
                 target = { cycle_bytes = 1, interval = '0s' }",
            );
        }
        runner
    }

    pub fn configure(&self, toml: &str) {
        assert!(!self.is_started, "a kill would put this into effect at a random moment; `stop` first");
        let mut config: toml::Table = toml.parse().unwrap();
        config.retain(|key, _| key != "kafka" || self.way.route == Route::Kafka);
        let tables = config.get_mut("source").and_then(|source| source.get_mut("tables")?.as_array_mut());
        if let (Some(tables), Mode::Live) = (tables, self.way.mode) {
            tables.push("harness.*".into());
        }
        self.pipeline.configure(&config.to_string());
    }

    /// All that the pipeline has logged.
    pub fn log(&self) -> String {
        self.past_log.clone() + &self.process.as_ref().map(Process::stderr).unwrap_or_default()
    }

    pub fn launch(&mut self) {
        if self.way.route == Route::Kafka {
            self.format = (self.format + 1) % FORMATS.len();
            self.pipeline.configure(FORMATS[self.format]);
        }
        self.process = Some(self.pipeline.spawn("run", if self.way.mode == Mode::Once { &["--once"] } else { &[] }));
        (self.is_started, self.launched, self.log_seen) = (true, Instant::now(), 0);
    }

    /// Has the pipeline work through all that the source has committed, starting it if need be.
    pub fn catch_up(&mut self, ending: Ending) {
        let is_cold = self.process.is_none();
        self.mark();
        if is_cold {
            self.launch();
        }
        if let Some(killer) = &mut self.killer {
            killer.aim(if is_cold { self.usual_run } else { STREAMING });
        }
        match (self.way.mode, ending) {
            (Mode::Live, Ending::CaughtUp) => self.until(|_| Ok(())),
            (Mode::Live, Ending::Held(words)) => self.until(|runner| {
                let log = runner.process.as_ref().unwrap().stderr();
                words.iter().try_for_each(|word| ensure(log.contains(word), format!("`{word}` was not logged")))
            }),
            (Mode::Once, Ending::CaughtUp) => _ = self.outcome().succeeds(),
            (_, Ending::Held(words) | Ending::Failed(words)) => {
                self.outcome().fails(&words.iter().map(String::as_str).collect::<Vec<_>>());
                self.is_started = matches!(ending, Ending::Held(_));
            }
        }
        if is_cold {
            self.usual_run = self.launched.elapsed().min(Duration::from_secs(2));
        }
    }

    /// Must hold now or, against a live run, come to hold.
    pub fn expect(&mut self, check: impl Fn(&Self) -> Result<(), String>) {
        if self.process.is_some() { self.until(check) } else { assert_ok(check(self)) }
    }

    pub fn kill(&mut self) {
        // Dropping a process kills it.
        if let Some(process) = self.process.take() {
            self.note(&(process.stderr() + "--- kill -9\n"));
        }
    }

    pub fn stop(&mut self) {
        if let Some(process) = self.process.take() {
            self.note(&process.stop(Signal::TERM).succeeds().stderr);
        }
        self.is_started = false;
        let active = "SELECT slot_name FROM pg_replication_slots WHERE active AND database = current_database()";
        eventually(|| self.source.rows(active).are(&[""; 0]));
    }

    fn note(&mut self, log: &str) {
        // Seen only on a failure.
        print!("{log}");
        self.past_log += log;
    }

    fn mark(&mut self) {
        if self.way.mode == Mode::Live {
            self.marks += 1;
            self.source.admin(&format!(
                "BEGIN; DELETE FROM harness.marks; INSERT INTO harness.marks VALUES ({}); COMMIT",
                self.marks
            ));
        }
    }

    fn outcome(&mut self) -> Outcome {
        let outcome = self.watch(|runner, _| {
            let outcome = runner.process.as_mut().unwrap().ends_within(Duration::from_millis(1));
            outcome.ok_or("the pipeline is still running".into())
        });
        self.process = None;
        self.note(&outcome.stderr);
        outcome
    }

    /// A query costs a process, and has the pipeline close the target. So it is repeated when the log has grown and
    /// fallen quiet, and otherwise seldom.
    fn until(&mut self, check: impl Fn(&Self) -> Result<(), String>) {
        let (soon, seldom) = (Duration::from_millis(20), Duration::from_millis(700));
        let mut due = Instant::now() + if self.marks_arrived < self.marks { seldom } else { Duration::ZERO };
        let mut result = Err("the pipeline has not caught up".to_owned());
        self.watch(|runner, news| {
            runner.process.as_mut().unwrap().assert_running();
            if news.contains(" committed ") {
                due = Instant::now() + soon;
            }
            if Instant::now() >= due && !runner.killer.as_ref().is_some_and(Killer::is_aiming) {
                result = runner.has_caught_up().and_then(|()| check(runner));
                due = Instant::now() + seldom;
            }
            result.clone()
        });
    }

    fn has_caught_up(&mut self) -> Result<(), String> {
        if self.marks_arrived < self.marks {
            let arrived = self.pipeline.query("SELECT id FROM harness.marks")?;
            // With `snapshot = false`, a mark from before the first load never arrives.
            if arrived.lines.is_empty() {
                self.mark();
            }
            arrived.are(&[self.marks.to_string()])?;
            self.marks_arrived = self.marks;
        }
        Ok(())
    }

    /// Retries `look`, which gets what the process has newly logged, and meanwhile does the killing.
    fn watch<T>(&mut self, mut look: impl FnMut(&mut Self, &str) -> Result<T, String>) -> T {
        // The pauses of `eventually` soon grow too long to time a kill.
        eventually(|| {
            let began = Instant::now();
            loop {
                let log = self.process.as_ref().unwrap().stderr();
                let news = log.get(std::mem::replace(&mut self.log_seen, log.len())..).unwrap_or_default();
                let result = look(self, news);
                if result.is_ok() || began.elapsed() > Duration::from_secs(10) {
                    return result;
                }
                if self.killer.as_mut().is_some_and(|killer| killer.strikes(news)) {
                    self.kill();
                    self.mark();
                    self.launch();
                }
                sleep(Duration::from_millis(8));
            }
        })
    }
}
