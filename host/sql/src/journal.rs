//! Commits a cycle in several transactions, and still exactly once.
//!
//! A restart may not replay the same changes as one cycle, so it cannot skip what was applied. Instead the first
//! transaction stores all that the cycle will do: its staging tables, its steps and its checkpoint. Each later one runs
//! some steps and deletes their entry, and the last stores the checkpoint. Whoever opens the target finishes the rest.

use serde::{Deserialize, Serialize};
use tailrace_core::{Next, Result, Spoiled, State, TableName};

use crate::estate::drop_table;
use crate::ledger::Ledger;
use crate::statistics::Figures;
use crate::step::Step;
use crate::{Client, Commits};

const STEPS: &str = "journal";
const END: &str = "journal_end";
/// The tables whose steps failed after the checkpoint was settled. Each is stored until the stage has heard of it.
pub const REFUSALS: &str = "refusal";

pub struct Journal {
    commits: Commits,
    entries: Vec<Entry>,
    end: End,
}

/// One transaction.
#[derive(Serialize, Deserialize)]
struct Entry {
    number: usize,
    steps: Vec<Step>,
    /// What to say if the target lacks a row.
    refusal: Spoiled,
}

#[derive(Default, Serialize, Deserialize)]
struct End {
    state: Vec<(String, Option<String>)>,
    staging: Vec<TableName>,
}

fn key(entry: &Entry) -> String {
    format!("{STEPS}/{:09}", entry.number)
}

impl Journal {
    pub fn new(commits: Commits) -> Self {
        Self { commits, entries: Vec::new(), end: End::default() }
    }

    /// The one that an earlier writer left unfinished.
    pub fn stored(state: &State) -> Result<Option<Self>> {
        let entries = state.tables(STEPS)?;
        Ok(state.get(END)?.map(|end| Self { commits: Commits::Statement, entries, end }))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn note<'a>(&mut self, refusal: Spoiled, steps: Vec<Step>, staging: impl Iterator<Item = &'a TableName>) {
        self.end.staging.extend(staging.cloned());
        for step in steps {
            match self
                .entries
                .last_mut()
                .filter(|last| self.commits == Commits::Table && last.refusal.origin == refusal.origin)
            {
                Some(last) => last.steps.push(step),
                None => {
                    self.entries.push(Entry { number: self.entries.len(), steps: vec![step], refusal: refusal.clone() })
                }
            }
        }
    }

    /// What the first transaction stores in place of `state`.
    pub fn promise(&mut self, state: &State) -> State {
        self.end.state = state.entries().map(|(key, value)| (key.into(), value.map(Into::into))).collect();
        let mut promise = State::default();
        self.entries.iter().for_each(|entry| promise.set(key(entry), entry));
        promise.set(END, &self.end);
        promise
    }

    /// Returns the tables that need a new copy, because the rest of their steps cannot run.
    pub fn finish(self, client: &mut dyn Client, ledger: &mut Ledger, figures: &mut Figures) -> Result<Vec<Spoiled>> {
        let mut refused = Vec::<Spoiled>::new();
        for entry in &self.entries {
            let (origin, mut done) = (&entry.refusal.origin, State::default());
            if refused.iter().any(|refused| refused.origin == *origin) {
                continue;
            }
            ledger.begin(client)?;
            let refusal = match entry
                .steps
                .iter()
                .try_fold(true, |goes_on, step| if goes_on { step.run(client, figures) } else { Ok(false) })
            {
                Err(error) if error.next == Next::Stop => Some(Spoiled::new(origin, error.to_string())),
                outcome => (!outcome?).then(|| entry.refusal.clone()),
            };
            done.remove(key(entry));
            if let Some(refusal) = refusal {
                client.execute("ROLLBACK")?;
                ledger.begin(client)?;
                ledger.mark_stale(client, &[(origin.table.clone(), Some(refusal.cause.clone()))].into())?;
                self.entries
                    .iter()
                    .filter(|other| other.refusal.origin == *origin)
                    .for_each(|other| done.remove(key(other)));
                done.set(State::table_key(REFUSALS, &origin.table), &refusal);
                refused.push(refusal);
            }
            ledger.commit(client, &done)?;
        }
        let mut state = State::from_iter(self.end.state);
        state.remove(END);
        ledger.begin(client)?;
        self.end.staging.iter().try_for_each(|table| drop_table(table, client))?;
        ledger.commit(client, &state).map(|()| refused)
    }
}
