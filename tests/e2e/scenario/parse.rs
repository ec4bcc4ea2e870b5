//! A step is a word at the start of a line, the rest of that line, and the indented lines below it.

use tailrace_tests::Target;

pub struct Scenario {
    pub oldest_postgres: Option<u32>,
    /// Each with its line number.
    pub steps: Vec<(usize, Step)>,
}

pub enum Step {
    Config(String),
    Sql(String),
    Start,
    Stop,
    Restart,
    Refresh(String),
    Repartition { table: String, count: usize },
    Begin(String),
    Commit,
    StartThenCommit,
    Expect { query: String, rows: Vec<String> },
    Equal { target: String, source: String },
    Mirrors(Vec<String>),
    Hides(String),
    NoCopy(Vec<String>),
    Holds { words: Vec<String>, sql: String },
    Fails { words: Vec<String>, sql: String },
}

/// Leaves out the steps that name another target.
pub fn parse(text: &str, target: Target) -> Scenario {
    let mut scenario = Scenario { oldest_postgres: None, steps: Vec::new() };
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).peekable();
    while let Some((number, line)) = lines.next() {
        let (only, line) = match line.split_once(": ") {
            Some(("duckdb", line)) => (Target::Duckdb, line),
            Some(("postgres", line)) => (Target::Postgres, line),
            _ => (target, line),
        };
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut body = Vec::new();
        while let Some((_, line)) = lines.next_if(|(_, line)| line.starts_with("  ")) {
            body.push(line[2..].to_owned());
        }
        let whole = format!("{rest}\n{}", body.join("\n"));
        let list = || rest.split_terminator(", ").map(String::from).collect();
        let step = match word {
            _ if only != target => continue,
            "needs-postgres" => {
                scenario.oldest_postgres = Some(rest.parse().unwrap());
                continue;
            }
            "config" => Step::Config(whole),
            "sql" => Step::Sql(whole),
            "start" => Step::Start,
            "stop" => Step::Stop,
            "restart" => Step::Restart,
            "refresh" => Step::Refresh(rest.into()),
            "repartition" => {
                let (table, count) = rest.split_once(' ').unwrap();
                Step::Repartition { table: table.into(), count: count.parse().unwrap() }
            }
            "begin" => Step::Begin(whole),
            "commit" => Step::Commit,
            "start-then-commit" => Step::StartThenCommit,
            "expect" => Step::Expect { query: rest.into(), rows: body },
            "equal" if body.is_empty() => Step::Equal { target: rest.into(), source: rest.into() },
            "equal" => Step::Equal { target: rest.into(), source: body.join("\n") },
            "mirrors" => Step::Mirrors(list()),
            "hides" => Step::Hides(rest.into()),
            "no-copy" => Step::NoCopy(list()),
            "holds" => Step::Holds { words: list(), sql: body.join("\n") },
            "fails" => Step::Fails { words: list(), sql: body.join("\n") },
            _ => panic!("line {number}: there is no step `{word}`"),
        };
        scenario.steps.push((number, step));
    }
    scenario
}
