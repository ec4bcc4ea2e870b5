//! Takes a batch through the transforms around the changes that are held, or that a plugin rejects.

use std::rc::Rc;
use std::sync::Arc;

use tailrace_core::{Changes, Error, Identity, Op, Result, Table, TableName};

use super::Flow;
use crate::chain::Outputs;
use crate::lineage::Standing;
use crate::quarantine::change::{slice, spans, with_old_key, without_old};
use crate::quarantine::{Gate, Secrecy};

impl Flow<'_> {
    pub(super) fn screen(&mut self, changes: Changes) -> Result<Outputs> {
        let table = changes.table.clone();
        if !self.quarantine.policy.holds && !self.quarantine.watches(Gate::Plugin, &table) {
            return self.run(changes);
        }
        // The next part is the last.
        let (mut parts, mut outputs) = (vec![changes], Outputs::default());
        while let Some(mut part) = parts.pop().filter(|_| outputs.spoiled.is_none()) {
            // What passes may be sifted again, which a truncate must not be.
            if let Some(row) = part.ops.iter().position(|&op| op == Op::Truncate).filter(|_| part.len() > 1) {
                parts.extend(apart(&part, row)?);
                continue;
            }
            if self.quarantine.watches(Gate::Plugin, &table) {
                let secrecy = self.secrecy(&table)?;
                match self.quarantine.sift(Gate::Plugin, part, &secrecy)? {
                    Ok(passed) => part = passed,
                    Err(spoiled) => return Ok(Outputs { spoiled: Some(spoiled), ..outputs }),
                }
            }
            let made = match part.count() {
                0 => continue,
                1 => self.run_alone(&part, false),
                _ => self.run(part.clone()),
            };
            match made.map_err(|error| (error.sequence(), error)) {
                Ok(made) => outputs.extend(made),
                Err((Some(sequence), _)) if part.count() > 1 => {
                    let row = part.stamps.iter().position(|stamp| stamp.sequence == sequence);
                    parts.extend(apart(&part, row.unwrap_or_default())?);
                }
                Err((Some(_), error)) if self.quarantine.policy.holds && self.would_erase(&table) => {
                    return Err(error.within(
                        "a new copy cannot quarantine this row, since the target would take it for deleted; mend the row \
                         or the plugin, and run `tailrace refresh`",
                    ));
                }
                Err((Some(_), error)) if self.quarantine.policy.holds => {
                    let (cause, secrecy) = (self.cause(&table, &error)?, self.secrecy(&table)?);
                    self.quarantine.hold(Gate::Plugin, part, &secrecy, &cause, None)?;
                }
                Err((_, error)) => return Err(error),
            }
        }
        Ok(outputs)
    }

    /// Whether a row that is missing from the table's present copy would cost the target what only it has.
    fn would_erase(&self, table: &Table) -> bool {
        self.lineages.get(&table.origin.table).is_some_and(|lineage| {
            let is_irreplaceable = |name: &TableName| self.quarantine.policy.irreplaceable.contains(&name.to_string());
            lineage.is_repeat
                && matches!(lineage.standing, Standing::Copying)
                && lineage.memory.names.iter().any(is_irreplaceable)
        })
    }

    /// Runs one change. A plugin that rejects the old image has not rejected the row, which may just have been mended.
    /// `is_unborn` says that the target never had the old row.
    pub(super) fn run_alone(&mut self, change: &Changes, mut is_unborn: bool) -> Result<Outputs> {
        let is_rejected = |made: &Result<Outputs>| made.as_ref().is_err_and(|error| error.sequence().is_some());
        let mut made = self.run(change.clone());
        if is_rejected(&made)
            && let Some(cut) = with_old_key(change)?
        {
            made = self.run(cut);
        }
        if is_rejected(&made) && change.table.identity == Identity::Multiset {
            let secrecy = self.secrecy(&change.table)?;
            is_unborn |= self.quarantine.has_discarded(Gate::Plugin, change, &secrecy);
        }
        match is_rejected(&made) && is_unborn {
            true => without_old(change)?.map_or(made, |rest| self.run(rest)),
            false => made,
        }
    }

    /// What may be stored of the error with which the table's chain has just failed.
    pub(super) fn cause(&mut self, table: &Arc<Table>, error: &Error) -> Result<String> {
        let index = self.chains.get(&table.origin.table).map_or(0, |chain| chain.failed);
        let plugin = &self.lineages.transforms[index].plugin;
        Ok(match plugin.may_quote_values() && self.secrecy(table)?.is_seen_by(index) {
            true => format!("plugin {} failed, in words that may quote an excluded value", plugin.name()),
            false => error.without_row(),
        })
    }

    fn secrecy(&mut self, table: &Arc<Table>) -> Result<Rc<Secrecy>> {
        if let Some((_, secrecy)) = self.secrecies.get(&table.name).filter(|(shape, _)| shape == table) {
            return Ok(secrecy.clone());
        }
        let later = (self.quarantine.policy.later)();
        let secrecy = self.with_chain(&table.origin.table, |chain, memory| Secrecy::of(table, chain, memory, later))?;
        let secrecy = Rc::new(secrecy);
        self.secrecies.insert(table.name.clone(), (table.clone(), secrecy.clone()));
        Ok(secrecy)
    }
}

/// The change at `row` alone and the others in halves, last first. With halves, a batch in which every row fails takes
/// n log n time.
fn apart(changes: &Changes, row: usize) -> Result<Vec<Changes>> {
    let starts: Vec<_> = spans(changes).map(|rows| rows.start).chain([changes.len()]).collect();
    let (place, count) = (starts.partition_point(|&start| start <= row) - 1, starts.len() - 1);
    let cuts = [0, place / 2, place, place + 1, (place + 1).midpoint(count), count].map(|cut| starts[cut]);
    cuts.windows(2).rev().filter(|cut| cut[0] < cut[1]).map(|cut| slice(changes, cut[0]..cut[1])).collect()
}
