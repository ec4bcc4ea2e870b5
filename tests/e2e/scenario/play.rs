use tailrace_tests::{Database, OpenTransaction, Route, eventually};

use super::kafka_settings::repartition;
use super::parse::{Step, parse};
use super::runner::{Ending, Runner, Way, Weather};
use super::servers::Lease;
use super::{checks, seed};

pub fn play(name: &str, text: &str, way: Way) {
    let (scenario, server) = (parse(text, way.target), Lease::take());
    let source = Database::on(server.0.clone());
    if let Some(oldest) = scenario.oldest_postgres
        && source.finds(&format!("SELECT 1 WHERE current_setting('server_version_num')::int >= {oldest}0000")).is_err()
    {
        return println!("{name} needs Postgres {oldest}");
    }

    let runner = Runner::new(source, way, seed(name, way));
    let mut player = Player { transaction: None, runner, route: way.route, change_began: 0, is_whole: false };
    for (line, step) in scenario.steps {
        // Seen only on a failure, where the last one is the step that failed.
        println!("{name}:{line}");
        player.take(step);
    }
    if way.weather == Weather::Clean && player.is_whole {
        println!("{name}: the final verify");
        player.runner.pipeline.command("verify", &[]).succeeds().prints(&[": equal"]);
    }
}

struct Player {
    transaction: Option<OpenTransaction>,
    runner: Runner,
    route: Route,
    /// Where in the log the last change began.
    change_began: usize,
    /// The last change ended with no failure and no table held.
    is_whole: bool,
}

impl Player {
    fn take(&mut self, step: Step) {
        let runner = &mut self.runner;
        match step {
            Step::Config(toml) => runner.configure(&toml),
            Step::Sql(script) if !runner.is_started => runner.source.sql(&script),
            Step::Sql(script) => self.change(Ending::CaughtUp, |runner| runner.source.sql(&script)),
            Step::Holds { words, sql } => self.change(Ending::Held(&words), |runner| runner.source.sql(&sql)),
            Step::Fails { words, sql } => self.change(Ending::Failed(&words), |runner| runner.source.sql(&sql)),
            Step::Start => {
                assert!(!runner.is_started, "the pipeline has been started already");
                self.change(Ending::CaughtUp, |_| {});
            }
            Step::Stop => runner.stop(),
            Step::Restart => self.change(Ending::CaughtUp, Runner::kill),
            Step::Refresh(table) => _ = runner.pipeline.command("refresh", &["--table", &table]).succeeds(),
            Step::Repartition { table, count } if self.route == Route::Kafka => {
                repartition(&format!("{}.{table}", runner.source.name), count);
            }
            Step::Repartition { .. } => {}
            Step::Begin(script) => self.transaction = Some(runner.source.begin(&script)),
            Step::Commit => {
                let transaction = self.transaction.take().expect("no transaction has begun");
                self.change(Ending::CaughtUp, |_| transaction.commit());
            }
            Step::StartThenCommit => {
                let transaction = self.transaction.take().expect("no transaction has begun");
                self.change(Ending::CaughtUp, |runner| {
                    runner.launch();
                    eventually(|| runner.source.finds("SELECT pid FROM pg_locks WHERE NOT granted"));
                    transaction.commit();
                });
            }
            Step::Expect { query, rows } => runner.expect(|runner| runner.pipeline.query(&query)?.are(&rows)),
            Step::Equal { target, source } => self.equal(&target, &source),
            Step::Mirrors(tables) => {
                let query = checks::contents(&runner.source, &tables);
                self.equal(&query, &query);
            }
            Step::Hides(word) => self.hides(&word),
            Step::NoCopy(tables) => self.no_copy(&tables),
        }
    }

    fn change(&mut self, ending: Ending, make: impl FnOnce(&mut Runner)) {
        self.change_began = self.runner.log().len();
        make(&mut self.runner);
        self.runner.catch_up(ending);
        self.is_whole = matches!(ending, Ending::CaughtUp);
    }

    fn equal(&mut self, target: &str, source: &str) {
        let expected = self.runner.source.rows(source);
        self.runner.expect(|runner| runner.pipeline.query(target)?.are(&expected.lines));
    }

    fn hides(&mut self, word: &str) {
        // Only the reading is retried: a secret that shows for a moment has leaked.
        self.runner.expect(|runner| {
            assert_eq!(checks::tables_with(word, &runner.pipeline)?, [""; 0], "the target has `{word}`");
            Ok(())
        });
        if self.route == Route::Kafka {
            assert_eq!(checks::topics_with(word, &self.runner.source), [""; 0], "Kafka has `{word}`");
        }
        assert!(!self.runner.log().contains(word), "the log has `{word}`");
    }

    fn no_copy(&self, tables: &[String]) {
        let log = self.runner.log();
        let copied = log[self.change_began..].lines().filter_map(|line| Some(line.split_once(" copying public.")?.1));
        let needless: Vec<_> = copied.filter(|name| tables.is_empty() || tables.iter().any(|t| t == name)).collect();
        assert_eq!(needless, [""; 0], "these were copied");
    }
}
