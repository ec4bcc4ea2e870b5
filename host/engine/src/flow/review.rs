//! What the target rejects, and what the user decides about the cases that are held.

use std::collections::VecDeque;

use tailrace_core::{Changes, Decision, Event, Op, Rejected, Request, Result, Spoiled, fatal};

use super::Flow;
use crate::chain::Outputs;
use crate::lineage::{Lineage, Standing};
use crate::quarantine::change::{Sequel, concat, conform, op, sequence, singly, supersede};
use crate::quarantine::{Case, Gate, Kept, Secrecy};

/// The target is asked again for each superseded change that it rejects. After this many, it gets only the last word.
const MOST_ROUNDS: usize = 16;

/// A case that the target rejected, and is shown again in this cycle.
pub struct Trial {
    case: Case,
    rounds: usize,
}

fn copy_for(case: &Case, why: &str) -> Outputs {
    let cause = format!("the retry of case {} {why}", case.ticket.id);
    Outputs { batches: Vec::new(), spoiled: Some(Spoiled::new(&case.origin, cause)) }
}

const LACKS: &str = "needs values that the quarantine does not keep";
const RETYPED: &str = "has columns whose types have changed";
const TANGLED: &str = "has rows that took each other's keys";

impl Flow<'_> {
    /// Heeds the user's decisions, and returns what the sink gets for them.
    pub fn review(&mut self) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        if self.quarantine.held().next().is_none() {
            return Ok(events);
        }
        for request in self.quarantine.policy.requests.take()? {
            let Request::Review { decision, cases, .. } = request else { continue };
            for ticket in cases {
                let Some(mut case) = self.quarantine.release(&ticket) else { continue };
                case.ticket.retries += 1;
                if decision == Decision::Retry {
                    let outputs = self.retry(case)?;
                    events.extend(self.deliver(outputs)?);
                    continue;
                }
                case.replace_changes([]);
                case.is_discarded = true;
                self.quarantine.put(case);
            }
        }
        Ok(events)
    }

    fn retry(&mut self, mut case: Case) -> Result<Outputs> {
        if !self.lineages.get(&case.origin.table).is_some_and(Lineage::is_sound) {
            self.quarantine.put(case);
            return Ok(Outputs::default());
        }
        if case.kept == Kept::Nothing {
            return Ok(copy_for(&case, LACKS));
        }
        let changes = std::mem::take(&mut case.changes);
        let Some(changes) = self.in_present_shape(&case, &changes)? else { return Ok(copy_for(&case, RETYPED)) };
        if case.gate == Gate::Plugin {
            return self.replay(case, changes);
        }
        self.trials.push(Trial { case, rounds: 0 });
        together(changes)
    }

    fn in_present_shape(&mut self, case: &Case, changes: &[Changes]) -> Result<Option<VecDeque<Changes>>> {
        let mut tables = self.lineages.get(&case.origin.table).map(|now| now.inputs.clone()).unwrap_or_default();
        if case.gate == Gate::Target {
            let inputs = tables.into_iter().map(Changes::empty).collect();
            tables = self.with_chain(&case.origin.table, |chain, memory| chain.shapes(inputs, memory))?;
        }
        // A table that an earlier stage discovered has come with no notice.
        let table = tables.iter().find(|table| table.name == case.table).or(changes.last().map(|last| &last.table));
        Ok(table.and_then(|table| changes.iter().map(|change| conform(change, table)).collect()))
    }

    /// Takes a case through the transforms as far as it gets, and holds the rest again.
    fn replay(&mut self, mut case: Case, mut changes: VecDeque<Changes>) -> Result<Outputs> {
        let (mut outputs, mut is_unborn) = (Outputs::default(), false);
        while let Some(change) = changes.front().cloned() {
            let rejection = match self.run_alone(&change, is_unborn) {
                Ok(_) if case.kept == Kept::Keys && op(&change).is_new_image() => None,
                Ok(made) => {
                    outputs.extend(made);
                    changes.pop_front();
                    is_unborn = false;
                    continue;
                }
                Err(error) if error.sequence().is_some() => Some(error),
                Err(error) => return Err(error),
            };
            is_unborn |= op(&change) == Op::Insert && change.table.identity.is_key();
            match (supersede(&mut changes)?, rejection) {
                (Sequel::Absorbed, _) => {}
                (Sequel::Tangled, _) => return Ok(copy_for(&case, TANGLED)),
                (Sequel::None, None) => return Ok(copy_for(&case, LACKS)),
                (Sequel::None, Some(error)) => {
                    case.cause = self.cause(&change.table, &error)?;
                    case.replace_changes(changes);
                    self.quarantine.put(case);
                    break;
                }
            }
        }
        Ok(outputs)
    }

    /// Keeps changes that the sink has let go of. Returns what it gets in their place.
    pub fn keep(&mut self, Rejected { changes, cause, is_net }: Rejected) -> Result<Vec<Event>> {
        let mut changes = singly(&changes)?;
        let Some(first) = changes.first().cloned() else { return Ok(Vec::new()) };
        let (table, secrecy) = (&first.table, Secrecy::default());
        if self.lineages.get(&table.origin.table).is_some_and(|now| matches!(now.standing, Standing::Spoiled(_))) {
            return Ok(Vec::new());
        }
        let key = secrecy.digest(&secrecy.keys(&first), 0);
        let trial =
            self.trials.iter_mut().find(|trial| trial.case.table == table.name && trial.case.keys.contains(&key));
        let trial = trial.map(|trial| {
            trial.rounds += 1;
            (trial.case.clone(), trial.rounds)
        });
        if trial.is_none() && !self.quarantine.policy.holds {
            let last = &changes[if is_net { changes.len() - 1 } else { 0 }];
            let remedy = "change the target's table, or mend the row and run `tailrace refresh`";
            return Err(fatal!("{cause}; {remedy}").in_row(last, last.len() - 1));
        }
        if let Some((case, rounds)) = trial.as_ref().filter(|_| !is_net) {
            let Some(mut rest) = self.in_present_shape(case, &changes)? else {
                return self.deliver(copy_for(case, RETYPED));
            };
            match supersede(&mut rest)? {
                Sequel::None => changes = rest.into(),
                Sequel::Tangled => return self.deliver(copy_for(case, TANGLED)),
                Sequel::Absorbed => {
                    while *rounds > MOST_ROUNDS && !rest.is_empty() && supersede(&mut rest)? == Sequel::Absorbed {}
                    return self.deliver(together(rest)?);
                }
            }
        }
        if sequence(&first) == 0 && trial.is_none() {
            self.quarantine.forget_handover(&first);
        }
        let ticket = trial.map(|(case, _)| case.ticket);
        for change in changes {
            self.quarantine.hold(Gate::Target, change, &secrecy, &cause, ticket)?;
        }
        Ok(Vec::new())
    }
}

fn together(mut changes: VecDeque<Changes>) -> Result<Outputs> {
    let batch = (!changes.is_empty()).then(|| concat(changes.make_contiguous())).transpose()?;
    Ok(Outputs { batches: batch.into_iter().collect(), spoiled: None })
}
