//! The two transactions that change rows: a cycle's, and a handover's. Each returns a setback if it was rolled back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tailrace_core::{Changes, Commit, Rejected, Result, Sieve, State};

use super::SqlSink;
use crate::Commits;
use crate::catalog::folded;
use crate::culprits::{Culprit, Mark};
use crate::estate::drop_table;
use crate::handover::Handover;
use crate::journal::{Journal, REFUSALS};
use crate::layout::Mode;
use crate::spool::{Batch, Spool};
use crate::statistics::Figures;
use crate::writer::{Halt, Work, Writer};

impl SqlSink {
    pub(super) fn apply_pending(&mut self, mut state: State) -> Result<Option<Commit>> {
        let mut works = Vec::new();
        for batches in self.pending.values().flat_map(|pending| &pending.batches) {
            let table = &batches[0].table;
            let landed = self.estate.family(&table.origin)?.tables.iter().find(|landed| landed.source == table.name);
            works.extend(landed.cloned().map(|landed| Work {
                origin: table.origin.clone(),
                landed,
                batches: batches.clone(),
            }));
        }
        let can_order = self.client.pipeliner().is_some();
        let name = |work: &Work| folded(self.client.dialect(), &work.landed.name);
        works.sort_by_cached_key(|work| self.references.rank(&name(work)));
        // Out of order, a foreign key would refuse rows, or its cascade would delete some that are to stay.
        let parents = works
            .iter()
            .map(name)
            .map(|name| (self.references.descendants(&name).into_iter().cloned().collect::<Vec<_>>(), name));
        let joined: BTreeSet<_> = parents
            .filter(|(children, _)| !children.is_empty())
            .flat_map(|(children, name)| children.into_iter().chain([name]))
            .collect();
        let is_ordered = |work: &Work| {
            let is_live_mirror = work.landed.shadow.is_none() && work.landed.chosen.mode == Mode::Mirror;
            is_live_mirror && (self.options.is_continuous || (can_order && joined.contains(&name(work))))
        };
        let (ordered, works) = works.into_iter().partition(is_ordered);

        let mut journal = (self.options.commits != Commits::Cycle).then(|| Journal::new(self.options.commits));
        self.ledger.begin(&mut *self.client)?;
        if let Some(setback) = self.apply(works, ordered, journal.as_mut())? {
            self.drop_rejected()?;
            return Ok(Some(self.heed_setback(setback)));
        }
        for table in std::mem::take(&mut self.pending).into_values().flat_map(|pending| pending.reshaped) {
            self.estate.edit(&table.origin, &table.name, |landed| landed.wanted = Some(table.columns.clone()))?;
        }
        std::mem::take(&mut self.stored_refusals)
            .iter()
            .for_each(|origin| state.remove(State::table_key(REFUSALS, origin)));
        self.figures.spilt_bytes += std::mem::replace(&mut self.spool, Spool::new(&self.options)).spilt_bytes;

        let (started, state) = (Instant::now(), self.record(state)?);
        let mut journal = journal.filter(|journal| !journal.is_empty());
        self.ledger
            .commit(&mut *self.client, &journal.as_mut().map(|journal| journal.promise(&state)).unwrap_or(state))?;
        self.figures.commit += started.elapsed();
        if let Some(journal) = journal {
            let started = Instant::now();
            for refusal in journal.finish(&mut *self.client, &mut self.ledger, &mut self.figures)? {
                self.stored_refusals.insert(refusal.origin.table.clone());
                self.refuse(refusal);
            }
            self.figures.apply += started.elapsed();
        }
        Ok(None)
    }

    pub(super) fn hand_over(&mut self) -> Result<Option<Commit>> {
        if self.estate.ready(&self.references, &*self.client).is_empty() {
            return Ok(None);
        }
        let (started, before, figures) = (Instant::now(), self.estate.clone(), self.figures);
        self.ledger.begin(&mut *self.client)?;
        let Self { client, ledger, estate, spool, references, .. } = self;
        let (mut works, spent) = Handover { client: &mut **client, ledger, estate, spool, references }.run()?;
        for (table, mut sieve) in self.excused.clone() {
            for work in works.iter_mut().filter(|work| work.landed.source == table) {
                sift(&mut self.spool, &mut work.batches, &mut sieve)?;
            }
        }
        let setback = self.apply(works, Vec::new(), None)?;
        self.spool = Spool::new(&self.options);
        if let Some(setback) = setback {
            self.estate = before;
            self.excused.append(&mut self.rejected);
            return Ok(Some(self.heed_setback(setback)));
        }
        let state = self.record(State::default())?;
        self.ledger.commit(&mut *self.client, &state)?;
        spent.iter().try_for_each(|shadow| drop_table(shadow, &mut *self.client))?;
        self.figures = Figures { apply: figures.apply + started.elapsed(), ..figures };
        Ok(None)
    }

    fn heed_setback(&mut self, setback: Commit) -> Commit {
        if let Commit::Refused(spoiled) = &setback {
            self.discard(&spoiled.origin.table, &spoiled.cause);
        }
        setback
    }

    /// Adds what has become of the tables to `state`, and lists the stale ones, in the open transaction.
    pub(super) fn record(&mut self, mut state: State) -> Result<State> {
        let staleness = self.estate.end_cycle(&mut state, &mut *self.client)?;
        self.ledger.mark_stale(&mut *self.client, &staleness).map(|()| state)
    }

    /// Applies `works` set-wise and `ordered` change by change, in the open transaction, or rolls it back.
    fn apply(
        &mut self,
        mut works: Vec<Work>,
        mut ordered: Vec<Work>,
        journal: Option<&mut Journal>,
    ) -> Result<Option<Commit>> {
        let (mut figures, mark) = (self.figures, Mark::set(&mut *self.client)?);
        let Self { client, ledger, options, spool, .. } = self;
        let mut writer = Writer { client: &mut **client, ledger, options, spool, figures: &mut figures, journal };
        let failure =
            works.iter_mut().enumerate().find_map(|(place, work)| writer.apply(work).err().map(|halt| (place, halt)));
        let outcome = match failure {
            None => writer.apply_in_order(&ordered).and_then(|culprits| match culprits.is_empty() {
                true => writer.check_deferred(mark, &mut works, &mut ordered),
                false => Ok(culprits),
            }),
            Some((place, Halt::Failed(error))) if error.is_rejection => {
                mark.undo(writer.client)?;
                writer.journal = None;
                Some(writer.find_culprits(&mut works[..=place])?)
                    .filter(|culprits| !culprits.is_empty())
                    .ok_or(Halt::Failed(error))
            }
            Some((_, halt)) => Err(halt),
        };
        let setback = match outcome {
            Ok(culprits) if culprits.is_empty() => {
                self.figures = figures;
                for Work { origin, landed, .. } in works.iter().filter(|work| work.landed.layout().mode != Mode::Mirror)
                {
                    self.estate.edit(origin, &landed.source, |stored| stored.clock = landed.clock)?;
                }
                return Ok(None);
            }
            Ok(culprits) => Commit::Rejected(self.excuse(works, ordered, culprits)?),
            Err(Halt::Lacks(spoiled)) => Commit::Refused(*spoiled),
            Err(Halt::Failed(error)) => return Err(error),
        };
        self.client.execute("ROLLBACK").map(|_| Some(setback))
    }

    /// Returns the culprits' changes, and notes their keys.
    fn excuse(&mut self, works: Vec<Work>, ordered: Vec<Work>, culprits: Vec<Culprit>) -> Result<Vec<Rejected>> {
        let (mut sieves, mut rejected) = (BTreeMap::<_, Sieve>::new(), Vec::new());
        for (Culprit { table, key, since, cause }, case) in culprits.into_iter().zip(0..) {
            let is_net =
                works.iter().any(|work| work.landed.source == table && work.landed.layout().mode == Mode::Mirror);
            sieves.entry(table).or_default().hold(key, case, since);
            rejected.push(Rejected { changes: Vec::new(), cause, is_net });
        }
        self.rejected.extend(sieves.clone());
        for mut work in works.into_iter().chain(ordered) {
            let Some(sieve) = sieves.get_mut(&work.landed.source) else { continue };
            for (case, changes) in sift(&mut self.spool, &mut work.batches, sieve)? {
                rejected[case as usize].changes.push(changes);
            }
        }
        rejected.retain(|rejected| !rejected.changes.is_empty());
        Ok(rejected)
    }

    /// Lets go of the changes that have just been rejected. The stage may write others for the same keys.
    fn drop_rejected(&mut self) -> Result<()> {
        for (table, mut sieve) in std::mem::take(&mut self.rejected) {
            for pending in self.pending.values_mut() {
                for batches in pending.batches.iter_mut().filter(|batches| batches[0].table.name == table) {
                    sift(&mut self.spool, batches, &mut sieve)?;
                }
                pending.batches.retain(|batches| !batches.is_empty());
            }
        }
        Ok(())
    }
}

/// Leaves `batches` with the changes that pass, and returns the others with their cases.
fn sift(spool: &mut Spool, batches: &mut Vec<Batch>, sieve: &mut Sieve) -> Result<Vec<(u64, Changes)>> {
    let mut held = Vec::new();
    for batch in std::mem::take(batches) {
        let sifted = sieve.sift(&spool.load(&batch)?)?;
        held.retain(|_| !sifted.is_cleared);
        if sifted.held.is_empty() && !sifted.is_cleared {
            batches.push(batch);
            continue;
        }
        held.extend(sifted.held);
        batches.extend((!sifted.passed.is_empty()).then(|| spool.push(sifted.passed)).transpose()?);
    }
    Ok(held)
}
