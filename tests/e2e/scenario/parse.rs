//! A step is a word at the start of a line, the rest of that line, and the indented lines below it.

pub struct Scenario {
    pub isolated: bool,
    pub oldest_postgres: u32,
    /// Each with its line number.
    pub steps: Vec<(usize, Step)>,
}

pub enum Step {
    Config(String),
    Sql(String),
    Start,
    Stop,
    Restart,
    Begin(String),
    Commit,
    StartThenCommit,
    Expect { query: String, rows: Vec<String> },
    Equal { target: String, source: String },
    Mirrors(Vec<String>),
    Fails { words: Vec<String>, sql: String },
}

pub fn parse(text: &str) -> Scenario {
    let mut scenario = Scenario { isolated: false, oldest_postgres: 0, steps: Vec::new() };
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).peekable();
    while let Some((number, line)) = lines.next() {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut body = Vec::new();
        while let Some((_, line)) = lines.next_if(|(_, line)| line.starts_with("  ")) {
            body.push(line[2..].to_owned());
        }
        let whole = format!("{rest}\n{}", body.join("\n"));
        let list = || rest.split(", ").map(String::from).collect();
        let step = match word {
            "isolated" => {
                scenario.isolated = true;
                continue;
            }
            "needs-postgres" => {
                scenario.oldest_postgres = rest.parse().unwrap();
                continue;
            }
            "config" => Step::Config(whole),
            "sql" => Step::Sql(whole),
            "start" => Step::Start,
            "stop" => Step::Stop,
            "restart" => Step::Restart,
            "begin" => Step::Begin(whole),
            "commit" => Step::Commit,
            "start-then-commit" => Step::StartThenCommit,
            "expect" => Step::Expect { query: rest.into(), rows: body },
            "equal" if body.is_empty() => Step::Equal { target: rest.into(), source: rest.into() },
            "equal" => Step::Equal { target: rest.into(), source: body.join("\n") },
            "mirrors" => Step::Mirrors(list()),
            "fails" => Step::Fails { words: list(), sql: body.join("\n") },
            _ => panic!("line {number}: there is no step `{word}`"),
        };
        scenario.steps.push((number, step));
    }
    scenario
}
