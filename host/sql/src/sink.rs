//! A cycle: changes gather in a spool, and are applied in one transaction with the checkpoint. A copy fills shadow
//! tables in the same way, and is handed over in a second transaction at the checkpoint that finishes it.

mod shaping;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tailrace_core::{
    Boundary, Changes, Claim, Commit, Effort, Error, Event, NewCopy, Next, Notice, Origin, Pace, Result, Sieve, Sink,
    Spoiled, State, Table, TableName,
};

use crate::catalog::References;
use crate::estate::{Estate, is_checkpoint};
use crate::journal::{Journal, REFUSALS};
use crate::landing::Family;
use crate::ledger::Ledger;
use crate::sink::shaping::Found;
use crate::spool::{Batch, Spool};
use crate::statistics::{Figures, Statistics};
use crate::{Client, Options};

/// After this long without a change, the statistics that are left are stored, and then the target is left alone.
const LULL: Duration = Duration::from_millis(500);

/// What is uncommitted of one source table.
#[derive(Default)]
struct Pending {
    /// Those of each of its tables.
    batches: Vec<Vec<Batch>>,
    /// Its tables' last shapes, if there has been DDL.
    reshaped: Vec<Arc<Table>>,
}

pub struct SqlSink {
    client: Box<dyn Client>,
    options: Arc<Options>,
    ledger: Ledger,
    estate: Estate,
    references: References,
    spool: Spool,
    pending: BTreeMap<TableName, Pending>,
    /// The copies to give up, of which the stage has yet to hear; and the origins for which a journal has stored that.
    refused: Vec<Spoiled>,
    stored_refusals: BTreeSet<TableName>,
    /// The keys that the last attempt found at fault, by table.
    rejected: Vec<(TableName, Sieve)>,
    /// The keys whose rows the stage has taken back from this cycle's handover.
    excused: Vec<(TableName, Sieve)>,
    figures: Figures,
    statistics: Statistics,
}

impl SqlSink {
    pub fn new(client: Box<dyn Client>, options: Options) -> Self {
        let options = Arc::new(options);
        let (ledger, estate, spool) =
            (Ledger::new(&options.pipeline), Estate::new(options.clone()), Spool::new(&options));
        let (references, pending, refused, stored_refusals, rejected, excused, figures, statistics) =
            Default::default();
        Self {
            client,
            options,
            ledger,
            estate,
            references,
            spool,
            pending,
            refused,
            stored_refusals,
            rejected,
            excused,
            figures,
            statistics,
        }
    }

    /// Forgets the checkpoint. The tables stay, and stay the pipeline's, so that a new first load may replace them.
    pub fn forget(mut self) -> Result<()> {
        let state = self.take_over(Claim::fresh())?;
        let entries = state.entries().map(|(key, value)| (key.to_string(), value.map(String::from)));
        let (checkpoint, owned): (Vec<_>, Vec<_>) = entries.partition(|(key, _)| is_checkpoint(key));
        self.estate = Estate::load(&State::from_iter(owned), self.options.clone(), self.client.dialect())?;
        self.estate.live.keys().cloned().collect::<Vec<_>>().iter().for_each(|origin| self.estate.retire(origin));
        self.ledger.begin(&mut *self.client)?;
        let state = self.record(checkpoint.into_iter().map(|(key, _)| (key, None)).collect())?;
        self.ledger.commit(&mut *self.client, &state)?;
        self.ledger.sweep(&mut *self.client, &Default::default())
    }

    /// Returns the state of the last cycle, which it finishes if need be.
    fn take_over(&mut self, claim: Claim) -> Result<State> {
        self.ledger.take_over(&mut *self.client, claim)?;
        let state = self.ledger.read(&mut *self.client)?;
        let Some(journal) = Journal::stored(&state)? else { return Ok(state) };
        journal.finish(&mut *self.client, &mut self.ledger, &mut Figures::default())?;
        self.ledger.read(&mut *self.client)
    }

    fn refuse(&mut self, spoiled: Spoiled) {
        self.discard(&spoiled.origin.table, &spoiled.cause);
        self.refused.push(spoiled);
    }

    fn is_refused(&self, origin: &Origin) -> bool {
        self.refused.iter().any(|refused| refused.origin == *origin)
    }

    fn discard(&mut self, origin: &TableName, cause: &str) {
        self.estate.let_go(origin, cause, self.client.dialect());
        self.pending.remove(origin);
        let relatives = self.estate.relatives(origin, &self.references, &*self.client).into_iter();
        for relative in relatives.map(|family| family.origin.clone()).collect::<Vec<_>>() {
            if self.estate.is_kept(&relative.table) && !self.estate.is_copying(&relative.table) {
                self.refuse(Spoiled::new(
                    &relative,
                    format!("a foreign key of the target joins it to {origin}, which is stale"),
                ));
            }
        }
    }

    fn take(&mut self, changes: Changes) -> Result<()> {
        let table = changes.table.clone();
        if self.is_refused(&table.origin) || changes.is_empty() {
            return Ok(());
        }
        self.figures.changes += changes.count() as u64;
        self.figures.bytes += changes.bytes() as u64;
        self.statistics.count_keys(&changes);
        if let Some(copy) = self.estate.copies.get_mut(&table.origin.table) {
            copy.latest = changes.stamps.iter().map(|stamp| stamp.committed_at).fold(copy.latest, i64::max);
        }
        let (batch, tables) =
            (self.spool.push(changes)?, &mut self.pending.entry(table.origin.table.clone()).or_default().batches);
        match tables.iter_mut().find(|batches| batches[0].table.name == table.name) {
            Some(batches) => batches.push(batch),
            None => tables.push(vec![batch]),
        }
        // A long transaction must not keep readers out before its turn has come.
        self.client.give_way(Duration::ZERO)
    }

    fn heed(&mut self, notice: Notice) -> Result<()> {
        match notice {
            Notice::Copy(NewCopy { origin, tables, is_skipped, .. }) => {
                self.refused.retain(|refused| refused.origin.table != origin.table);
                self.discard(&origin.table, "it is being copied again");
                if is_skipped && self.estate.adopt(&origin) {
                    return self.heed(Notice::Reshaped { origin, tables });
                }
                // An empty copy would take all rows from a table that someone else has filled.
                match is_skipped && tables.iter().any(|table| self.options.layout(table).is_foreign()) {
                    true => self.estate.succeed(Family::new(origin), self.client.dialect()),
                    false => self.estate.begin_copy(origin, &mut *self.client)?,
                }
                tables.iter().try_for_each(|table| self.land(table, Found::Stay))?;
            }
            Notice::Copied(origin) => self.estate.finish_copy(&origin),
            Notice::Reshaped { origin, .. } if self.is_refused(&origin) => {}
            Notice::Reshaped { origin, tables } => self.pending.entry(origin.table).or_default().reshaped = tables,
            Notice::Spoiled(spoiled) => self.discard(&spoiled.origin.table, &spoiled.cause),
            Notice::Dropped(table) => self.estate.retire(&table),
        }
        Ok(())
    }

    /// Committing the same state once more does no harm, so whatever this returns, it may be called again.
    fn end_cycle(&mut self, state: &State) -> Result<Commit> {
        self.land_pending()?;
        if let Some(refused) = self.refused.pop() {
            return Ok(Commit::Refused(refused));
        }
        if let Some(setback) = self.apply_pending(state.clone())? {
            return Ok(setback);
        }
        self.tidy()?;
        if let Some(setback) = self.hand_over()?.or_else(|| self.refused.pop().map(Commit::Refused)) {
            return Ok(setback);
        }
        self.excused.clear();
        let figures = std::mem::take(&mut self.figures);
        if figures.changes > 0 {
            self.statistics.add_cycle(figures);
        }
        if self.statistics.is_due() {
            self.statistics.store(&mut *self.client, &mut self.ledger)?;
        }
        self.client.give_way(Duration::ZERO).map(|()| Commit::Done(figures.to_string()))
    }

    /// A new start finds what someone else has done to the target, and heals it.
    fn explain(&mut self, error: Error) -> Error {
        if error.next != Next::Stop {
            return error;
        }
        _ = self.client.execute("ROLLBACK");
        let stored = self.ledger.read(&mut *self.client).and_then(|state| {
            Estate::load(&state, self.options.clone(), self.client.dialect())?.damaged(&mut *self.client)
        });
        let is_news = |damage: &Spoiled| {
            self.estate.is_kept(&damage.origin.table)
                || self.estate.copies.get(&damage.origin.table).is_some_and(|copy| copy.origin == damage.origin)
        };
        let is_tampered =
            stored.is_ok_and(|damaged| damaged.iter().any(is_news)) || self.ledger.is_overtaken(&mut *self.client);
        if is_tampered { Error::new(Next::Retry, error.to_string()) } else { error }
    }
}

impl Sink for SqlSink {
    fn open(&mut self, claim: Claim) -> Result<State> {
        let state = self.take_over(claim)?;
        self.estate = Estate::load(&state, self.options.clone(), self.client.dialect())?;
        self.ledger.sweep(&mut *self.client, &self.estate.shadows())?;
        self.references = References::read(&mut *self.client)?;
        let stored: Vec<Spoiled> = state.tables(REFUSALS)?;
        self.stored_refusals = stored.iter().map(|refusal| refusal.origin.table.clone()).collect();
        self.estate.damaged(&mut *self.client)?.into_iter().chain(stored).for_each(|spoiled| self.refuse(spoiled));
        // The source may have nothing to send for long. A setback comes again at the next commit.
        if self.refused.is_empty() {
            self.tidy().and_then(|()| self.hand_over())?;
            (self.excused, self.figures) = Default::default();
        }
        Ok(state)
    }

    fn pace(&self) -> Pace {
        Pace { interval: self.options.interval, cycle_bytes: self.options.cycle_bytes, is_log: false }
    }

    fn write(&mut self, event: Event) -> Result<()> {
        let written = match event {
            Event::Changes(changes) => self.take(changes),
            Event::Notice(notice) => self.heed(notice),
            Event::Boundary(_) => Ok(()),
        };
        written.map_err(|error| self.explain(error))
    }

    fn commit(&mut self, boundary: &Boundary, effort: Effort) -> Result<Commit> {
        self.figures.effort = effort;
        self.end_cycle(&boundary.state).map_err(|error| self.explain(error))
    }

    fn rest(&mut self, quiet: Duration) -> Result<()> {
        if quiet >= LULL {
            self.statistics.store(&mut *self.client, &mut self.ledger)?;
        }
        self.client.give_way(quiet)
    }
}
