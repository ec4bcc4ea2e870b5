use std::fs;

use tailrace_tests::{Database, OpenTransaction, Pipeline, Process, Route, Signal, eventually, repository};

use super::parse::{Step, parse};
use crate::assert_ok;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// `run --once` follows each change, and an expectation must hold at once.
    Once,
    /// One `run` goes on across the changes, and an expectation must come to hold.
    Live,
}

pub fn play(name: &str, route: Route, mode: Mode) {
    let file = format!("tests/scenarios/{name}.scenario");
    let scenario = parse(&fs::read_to_string(repository().join(&file)).unwrap());
    let source = if scenario.isolated { Database::isolated(&[]) } else { Database::shared() };
    let version: u32 = source.value("SELECT current_setting('server_version_num')::int / 10000").parse().unwrap();
    if version < scenario.oldest_postgres {
        return println!("{file} does not apply to Postgres {version}");
    }

    source.sql("CREATE SCHEMA harness; CREATE TABLE harness.marks (id serial PRIMARY KEY)");
    let pipeline = Pipeline::new(&source, route).with("source.tables = ['public.*', 'harness.*']");
    let mut player = Player { state: State::Stopped, transaction: None, route, mode, pipeline, source };
    for (line, step) in scenario.steps {
        // Seen only on a failure, where the last one is the step that failed.
        println!("{file}:{line}");
        player.take(step);
    }
}

enum State {
    Stopped,
    BetweenRuns,
    Running(Box<Process>),
}

struct Player {
    state: State,
    transaction: Option<OpenTransaction>,
    route: Route,
    mode: Mode,
    pipeline: Pipeline,
    source: Database,
}

impl Player {
    fn take(&mut self, step: Step) {
        match step {
            Step::Config(toml) => {
                let mut config: toml::Table = toml.parse().unwrap();
                config.retain(|key, _| key != "kafka" || self.route == Route::Kafka);
                self.pipeline.configure(&config.to_string());
            }
            Step::Sql(script) => {
                self.source.sql(&script);
                self.catch_up();
            }
            Step::Start => {
                assert!(matches!(self.state, State::Stopped), "the pipeline has been started already");
                self.start();
            }
            Step::Stop => self.stop(),
            Step::Restart => {
                // Dropping a process kills it.
                self.state = State::Stopped;
                self.start();
            }
            Step::Begin(script) => self.transaction = Some(self.source.begin(&script)),
            Step::Commit => {
                self.commit();
                self.catch_up();
            }
            Step::StartThenCommit => self.start_then_commit(),
            Step::Expect { query, rows } => self.expect(|pipeline, _| pipeline.query(&query)?.are(&rows)),
            Step::Equal { target, source } => {
                let expected = self.source.rows(&source);
                self.expect(|pipeline, _| pipeline.query(&target)?.are(&expected.lines));
            }
            Step::Mirrors(tables) => self.expect(|pipeline, source| {
                tables.iter().try_for_each(|table| pipeline.mirrors(source, &format!("public.{table}")))
            }),
            Step::Fails { words, sql } => {
                self.source.sql(&sql);
                let run = match std::mem::replace(&mut self.state, State::Stopped) {
                    State::Running(run) => *run,
                    _ => self.launch(),
                };
                run.wait().fails(&words.iter().map(String::as_str).collect::<Vec<_>>());
            }
        }
    }

    fn launch(&self) -> Process {
        self.pipeline.spawn("run", if self.mode == Mode::Once { &["--once"] } else { &[] })
    }

    fn start(&mut self) {
        let run = self.launch();
        self.settle(run);
    }

    fn start_then_commit(&mut self) {
        let mut run = self.launch();
        run.until(|| self.source.finds("SELECT pid FROM pg_locks WHERE NOT granted"));
        self.commit();
        self.settle(run);
    }

    fn settle(&mut self, run: Process) {
        match self.mode {
            Mode::Once => {
                // Seen only on a failure.
                print!("{}", run.wait().succeeds().stderr);
                self.state = State::BetweenRuns;
            }
            Mode::Live => {
                self.state = State::Running(Box::new(run));
                self.catch_up();
            }
        }
    }

    fn catch_up(&mut self) {
        match &mut self.state {
            State::Stopped => {}
            State::BetweenRuns => self.start(),
            // Commits arrive in order, so all before the mark has arrived when it has.
            State::Running(run) => {
                self.source.sql("INSERT INTO harness.marks DEFAULT VALUES");
                let marks = self.source.rows("SELECT id FROM harness.marks");
                run.until(|| self.pipeline.query("SELECT id FROM harness.marks")?.are(&marks.lines));
            }
        }
    }

    fn stop(&mut self) {
        if let State::Running(run) = std::mem::replace(&mut self.state, State::Stopped) {
            print!("{}", run.stop(Signal::TERM).succeeds().stderr);
        }
        let active = "SELECT slot_name FROM pg_replication_slots WHERE active AND database = current_database()";
        eventually(|| self.source.rows(active).are(&[""; 0]));
    }

    fn commit(&mut self) {
        self.transaction.take().expect("no transaction has begun").commit();
    }

    fn expect(&mut self, check: impl Fn(&Pipeline, &Database) -> Result<(), String>) {
        match &mut self.state {
            State::Running(run) => run.until(|| check(&self.pipeline, &self.source)),
            _ => assert_ok(check(&self.pipeline, &self.source)),
        }
    }
}
