use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use tailrace_core::{Decision, Patterns, Request, Result, Signal, State, calendar, fatal};
use tailrace_engine::{Case, Gate, Kept, Rehearsal};

use super::say;
use crate::onlooker::Onlooker;
use crate::pipeline::Pipeline;
use crate::spec::StageName;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Command {
    /// Show the rows that are held, and why
    List {
        #[command(flatten)]
        choice: Choice,
        /// Print a JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Replay their changes in order; exit with 1 if a row is still held
    Retry(Choice),
    /// Drop their changes; the target goes without them
    Discard(Choice),
}

#[derive(Args)]
pub struct Choice {
    file: PathBuf,
    /// As schema.table, with * and ?; may be repeated [default: all]
    #[arg(long)]
    table: Vec<String>,
    /// A case, as `list` numbers it; may be repeated [default: all]
    #[arg(long)]
    id: Vec<u64>,
}

pub fn execute(command: Command, stop: &Signal) -> Result<ExitCode> {
    let (Command::List { choice, .. } | Command::Retry(choice) | Command::Discard(choice)) = &command;
    let pipeline = Pipeline::load(&choice.file, stop)?;
    let cluster = pipeline.cluster()?;
    let states = || -> Result<States> {
        pipeline.stages().into_iter().map(|stage| Ok((stage, pipeline.state(stage, cluster.as_deref())?))).collect()
    };
    let chosen = choice.among(cases(&states()?)?)?;
    match command {
        Command::List { json: true, .. } => chosen.iter().for_each(|(stage, case)| say(as_json(*stage, case))),
        _ if chosen.is_empty() => say("no rows are held"),
        Command::List { .. } => chosen.iter().for_each(|(_, case)| say(describe(case))),
        Command::Retry(_) => return decide(&pipeline, Decision::Retry, &chosen, &states),
        Command::Discard(_) => return decide(&pipeline, Decision::Discard, &chosen, &states),
    }
    Ok(ExitCode::SUCCESS)
}

type States = Vec<(StageName, State)>;
type Cases = Vec<(StageName, Case)>;

fn cases(states: &States) -> Result<Cases> {
    let mut cases = Vec::new();
    for (stage, state) in states {
        cases.extend(tailrace_engine::cases(state)?.into_iter().map(|case| (*stage, case)));
    }
    cases.sort_by_key(|(_, case)| case.ticket.id);
    Ok(cases)
}

impl Choice {
    fn among(&self, mut cases: Cases) -> Result<Cases> {
        let tables = Patterns::from(self.table.clone());
        cases.retain(|(_, case)| {
            (tables.is_empty() || tables.matches(&case.table) || tables.matches(&case.origin.table))
                && (self.id.is_empty() || self.id.contains(&case.ticket.id))
        });
        match self.id.iter().find(|&&id| cases.iter().all(|(_, case)| case.ticket.id != id)) {
            Some(id) => Err(fatal!("there is no case {id}; `tailrace quarantine list` shows those that are held")),
            None => Ok(cases),
        }
    }
}

fn describe(case: &Case) -> String {
    let Case { ticket, row, count, cause, .. } = case;
    let (plural, since) = (if *count == 1 { "" } else { "s" }, calendar::instant_text(ticket.since));
    let copy = if case.kept == Kept::Enough { "" } else { "\n  a retry may copy the table again" };
    format!("case {}: {row}, {count} change{plural} since {since}\n  {cause}{copy}", ticket.id)
}

fn as_json(stage: StageName, case: &Case) -> serde_json::Value {
    json!({
        "id": case.ticket.id,
        "stage": stage.as_str(),
        "rejected_by": if case.gate == Gate::Plugin { "plugin" } else { "target" },
        "source_table": case.origin.table.to_string(),
        "table": case.table.to_string(),
        "row": case.row,
        "changes": case.count,
        "since": calendar::instant_text(case.ticket.since),
        "retries": case.ticket.retries,
        "cause": case.cause,
        "may_need_copy": case.kept != Kept::Enough,
    })
}

fn decide(
    pipeline: &Pipeline,
    decision: Decision,
    chosen: &Cases,
    states: &dyn Fn() -> Result<States>,
) -> Result<ExitCode> {
    let (onlooker, tickets) = (Onlooker::new(pipeline)?, Vec::from_iter(chosen.iter().map(|(_, case)| case.ticket)));
    let before = cases(&states()?)?;
    onlooker.ask(&Request::Review { id: calendar::now(), decision, cases: tickets.clone() })?;
    onlooker.ask(&Request::Barrier(0))?;
    onlooker.run_unless_running()?;
    let (now, stages) = loop {
        let target = pipeline.inspector()?;
        let is_handed_over =
            chosen.iter().all(|(_, case)| target.as_ref().is_none_or(|target| !target.is_copying(&case.origin.table)));
        drop(target);
        let states = states()?;
        let stages = states.iter().map(|(_, state)| Rehearsal::new(&[], pipeline.selected(), state));
        let (now, stages) = (cases(&states)?, stages.collect::<Result<Vec<_>>>()?);
        let is_copied = |(_, case): &(_, Case)| {
            let copies: Vec<_> = stages.iter().filter_map(|stage| stage.copy_of(&case.origin.table)).collect();
            copies.iter().all(|(origin, is_under_way)| *origin == copies[0].0 && !is_under_way)
        };
        let is_heeded = now.iter().all(|(_, case)| !tickets.contains(&case.ticket));
        if is_heeded && (decision == Decision::Discard || (is_handed_over && chosen.iter().all(is_copied))) {
            break (now, stages);
        }
        onlooker.check_progress().map_err(|error| error.within("the request is stored, but not yet met"))?;
        pipeline.stop.sleep(LOOK_INTERVAL)?;
        // A stage looks at its requests when it commits.
        onlooker.ask(&Request::Barrier(0))?;
    };

    let mut is_clear = true;
    for (_, Case { ticket, row, origin, .. }) in chosen {
        let is_new_copy = stages.iter().filter_map(|stage| stage.copy_of(&origin.table)).any(|(now, _)| now != origin);
        let outcome = match now.iter().find(|(_, case)| case.ticket.id == ticket.id) {
            Some((_, case)) => {
                is_clear = false;
                format!("is still held: {}", case.cause)
            }
            None if decision == Decision::Discard => "was discarded".into(),
            None if is_new_copy => "was superseded by a new copy of the table".into(),
            None => "went through".into(),
        };
        say(format_args!("case {}: {row} {outcome}", ticket.id));
    }
    // A new copy, or a step further on, may have been rejected in turn.
    let is_sequel = |case: &Case| {
        before.iter().all(|(_, old)| old.ticket.id != case.ticket.id)
            && chosen.iter().any(|(_, old)| old.origin.table == case.origin.table)
    };
    for (_, case) in now.iter().filter(|(_, case)| decision == Decision::Retry && is_sequel(case)) {
        is_clear = false;
        say(format_args!("now held: {}", describe(case)));
    }
    Ok(if is_clear { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
