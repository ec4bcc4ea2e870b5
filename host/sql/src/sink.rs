//! A cycle: changes gather in memory, spill to staging tables if they outgrow it, and are applied in one transaction
//! with the checkpoint. A copy fills shadow tables in the same way, and the cycle that finishes it swaps them in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tailrace_core::{
    Boundary, Changes, Claim, Commit, Error, Event, NewCopy, Next, Notice, Origin, Pace, Result, Sink, Spoiled, State,
    Table, TableName,
};

use crate::Client;
use crate::apply::apply;
use crate::coalesce::Orphan;
use crate::estate::{Estate, is_checkpoint};
use crate::landing::{Family, Landed, Upkeep};
use crate::ledger::Ledger;
use crate::staging::{Staged, Stager, Wait};

#[derive(Clone)]
pub struct Options {
    pub pipeline: String,
    /// Takes the place of each source table's schema.
    pub schema: Option<String>,
    pub interval: Duration,
    pub cycle_bytes: usize,
}

/// What is uncommitted of one source table.
#[derive(Default)]
struct Pending {
    /// Each run is of one table in one shape.
    runs: Vec<Vec<Changes>>,
    staged: Vec<Staged>,
    /// Its tables' last shapes, if there has been DDL.
    reshaped: Vec<Arc<Table>>,
}

pub struct SqlSink {
    client: Box<dyn Client>,
    options: Options,
    ledger: Ledger,
    estate: Estate,
    pending: BTreeMap<TableName, Pending>,
    bytes: usize,
    has_spilt: bool,
    refused: Vec<Spoiled>,
}

impl SqlSink {
    pub fn new(client: Box<dyn Client>, options: Options) -> Self {
        let (ledger, (estate, pending)) = (Ledger::new(&options.pipeline), Default::default());
        Self { client, options, ledger, estate, pending, bytes: 0, has_spilt: false, refused: Vec::new() }
    }

    /// Forgets the checkpoint. The tables stay, and stay the pipeline's, so that a new first load may replace them.
    pub fn forget(mut self) -> Result<()> {
        self.ledger.take_over(&mut *self.client, Claim::fresh())?;
        let state = self.ledger.read(&mut *self.client)?;
        let entries = state.entries().map(|(key, value)| (key.to_string(), value.map(String::from)));
        let (checkpoint, owned): (Vec<_>, Vec<_>) = entries.partition(|(key, _)| is_checkpoint(key));
        let mut forgotten = checkpoint.into_iter().map(|(key, _)| (key, None)).collect();
        self.estate = Estate::load(&State::from_iter(owned), self.options.schema.clone(), self.client.dialect())?;
        self.estate.live.keys().cloned().collect::<Vec<_>>().iter().for_each(|origin| self.estate.retire(origin));
        self.ledger.begin(&mut *self.client)?;
        self.ledger.mark_stale(&mut *self.client, &self.estate.end_cycle(&mut forgotten))?;
        self.ledger.commit(&mut *self.client, &forgotten)?;
        self.ledger.sweep(&mut *self.client, &Default::default())
    }

    /// Runs DDL, and stores the tables as it leaves them. If the target refuses, as when an index
    /// of the user's depends on a column, the origin is to be copied again and this returns false.
    fn alter(&mut self, origin: &Origin, statements: &[String], altered: Vec<Landed>) -> Result<bool> {
        let (before, mut state) =
            (std::mem::replace(&mut self.estate.family(origin)?.tables, altered), State::default());
        self.estate.save(&origin.table, &mut state);
        self.ledger.begin(&mut *self.client)?;
        match statements.iter().try_for_each(|statement| self.client.execute(statement).map(drop)) {
            Err(error) if error.next == Next::Stop && !self.estate.is_copying(origin) => {
                self.client.execute("ROLLBACK")?;
                self.estate.family(origin)?.tables = before;
                self.refuse(Spoiled::new(origin, error.to_string())).map(|()| false)
            }
            executed => executed.and_then(|()| self.ledger.commit(&mut *self.client, &state)).map(|()| true),
        }
    }

    /// Creates or alters the target's table to take rows of `table`. `None` if the origin must be copied again.
    fn land(&mut self, table: &Table) -> Result<Option<Landed>> {
        let known =
            self.estate.family(&table.origin)?.tables.iter().find(|landed| landed.source == table.name).cloned();
        let mut landed = match known {
            Some(landed) => landed,
            None => {
                let name = self.estate.name_for(table, &mut *self.client)?;
                let shadow = self.estate.is_copying(&table.origin).then(|| self.ledger.scratch_table(&name.schema));
                Landed { source: table.name.clone(), name, shadow, columns: Vec::new(), wanted: None }
            }
        };
        let statements = match landed.fit(table, self.estate.predecessor(table), self.client.dialect()) {
            Ok(statements) if statements.is_empty() => return Ok(Some(landed)),
            Ok(statements) => statements,
            Err(cause) => return self.refuse(Spoiled::new(&table.origin, cause)).map(|()| None),
        };
        let others = self.estate.family(&table.origin)?.tables.iter().filter(|other| other.source != landed.source);
        let tables = others.chain([&landed]).cloned().collect();
        Ok(self.alter(&table.origin, &statements, tables)?.then_some(landed))
    }

    /// Drops and renames the columns that committed DDL has left to be.
    fn tidy(&mut self) -> Result<()> {
        let untidy =
            self.estate.live.values().filter(|family| family.tables.iter().any(|table| table.wanted.is_some()));
        for Family { origin, mut tables, .. } in
            untidy.filter(|family| family.upkeep == Upkeep::Kept).cloned().collect::<Vec<_>>()
        {
            let statements: Vec<_> = tables.iter_mut().flat_map(|landed| landed.tidy(self.client.dialect())).collect();
            self.alter(&origin, &statements, tables)?;
        }
        Ok(())
    }

    fn refuse(&mut self, spoiled: Spoiled) -> Result<()> {
        self.discard(&spoiled.origin.table, &spoiled.cause)?;
        self.refused.push(spoiled);
        Ok(())
    }

    fn is_refused(&self, origin: &Origin) -> bool {
        self.refused.iter().any(|refused| refused.origin == *origin)
    }

    fn discard(&mut self, origin: &TableName, cause: &str) -> Result<()> {
        self.estate.let_go(origin, cause, self.client.dialect());
        let pending = self.pending.remove(origin).unwrap_or_default();
        pending.staged.into_iter().try_for_each(|staged| staged.discard(&mut *self.client))
    }

    fn take(&mut self, changes: Changes) -> Result<()> {
        // Spilling before, not after, spares a cycle that is about to be committed. One that has spilt has lost that
        // chance, and may as well hold less.
        let (size, has_spilt) = (self.options.cycle_bytes, self.has_spilt);
        if self.bytes >= if has_spilt { size / 2 } else { size.saturating_add(size / 4) } {
            self.has_spilt = true;
            self.stage(Wait::Long)?;
            self.client.give_way(Duration::ZERO)?;
        }
        if self.is_refused(&changes.table.origin) {
            return Ok(());
        }
        self.bytes += changes.bytes();
        let runs = &mut self.pending.entry(changes.table.origin.table.clone()).or_default().runs;
        match runs.iter_mut().rfind(|run| run[0].table.name == changes.table.name) {
            Some(run) if run[0].table == changes.table => run.push(changes),
            _ => runs.push(vec![changes]),
        }
        Ok(())
    }

    fn heed(&mut self, notice: Notice) -> Result<()> {
        match notice {
            Notice::Copy(NewCopy { origin, tables, is_skipped, .. }) => {
                self.discard(&origin.table, "it is being copied again")?;
                self.refused.retain(|refused| refused.origin.table != origin.table);
                if is_skipped && self.estate.adopt(&origin) {
                    return self.heed(Notice::Reshaped { origin, tables });
                }
                self.estate.begin_copy(origin, &mut *self.client)?;
                tables.iter().try_for_each(|table| self.land(table).map(drop))?;
            }
            Notice::Copied(origin) => self.estate.finish_copy(&origin),
            Notice::Reshaped { origin, .. } if self.is_refused(&origin) => {}
            Notice::Reshaped { origin, tables } => self.pending.entry(origin.table).or_default().reshaped = tables,
            Notice::Spoiled(spoiled) => self.discard(&spoiled.origin.table, &spoiled.cause)?,
            Notice::Dropped(table) => self.estate.retire(&table),
        }
        Ok(())
    }

    /// Moves all changes from memory to where the target can reach them.
    fn stage(&mut self, wait: Wait) -> Result<()> {
        self.bytes = 0;
        let runs: Vec<_> = self.pending.values_mut().flat_map(|pending| std::mem::take(&mut pending.runs)).collect();
        let mut runs = runs.into_iter();
        while let Some(run) = runs.next() {
            let table = &run[0].table;
            let mut siblings =
                runs.as_slice().iter().map(|later| &later[0].table).take_while(|later| later.origin == table.origin);
            // A run before it may have had the origin refused.
            let Some(pending) = self.pending.get(&table.origin.table) else { continue };
            let is_reshaped = !pending.reshaped.is_empty() || siblings.any(|later| later.name == table.name);
            self.stage_run(&run, if is_reshaped { wait.max(Wait::Short) } else { wait })?;
        }
        Ok(())
    }

    fn stage_run(&mut self, run: &[Changes], wait: Wait) -> Result<()> {
        let table = &run[0].table;
        let Some(landed) = self.land(table)? else { return Ok(()) };
        let is_recast = landed.fields(table).iter().zip(&table.columns).any(|(field, column)| field.ty != column.ty);
        let wait = if is_recast { wait.max(Wait::Short) } else { wait };
        match (Stager { client: &mut *self.client, ledger: &mut self.ledger, wait, run }).stage()? {
            Ok(staged) => self.pending.entry(table.origin.table.clone()).or_default().staged.push(staged),
            Err(Orphan((batch, row))) => {
                self.refuse(Spoiled::for_lack_of_cells(&table.origin, &run[batch].describe(row)))?
            }
        }
        Ok(())
    }

    /// Applies all that is staged, in the open transaction, unless an update needs a row that the target lacks.
    fn apply(&mut self) -> Result<Option<Spoiled>> {
        for staged in self.pending.values().map(|pending| &pending.staged) {
            let Some(origin) = staged.first().map(|run| &run.table.origin) else { continue };
            for landed in &self.estate.family(origin)?.tables {
                let runs: Vec<_> = staged.iter().filter(|run| run.table.name == landed.source).collect();
                if !apply(&runs, &mut *self.client, landed)? {
                    return Ok(Some(Spoiled::for_lack_of_cells(
                        origin,
                        &format!("a row that is new to {}", landed.name),
                    )));
                }
            }
        }
        Ok(None)
    }

    fn end_cycle(&mut self, mut state: State) -> Result<Commit> {
        self.stage(Wait::None)?;
        self.has_spilt = false;
        for table in self.pending.values().flat_map(|pending| pending.reshaped.clone()).collect::<Vec<_>>() {
            if !self.is_refused(&table.origin) {
                self.land(&table)?;
            }
        }
        if let Some(refused) = self.refused.pop() {
            return Ok(Commit::Refused(refused));
        }
        self.ledger.begin(&mut *self.client)?;
        // Swaps come first: DuckDB cannot recover a transaction that deletes from a table and then renames it.
        let before = self.estate.has_copy_to_end().then(|| self.estate.clone());
        self.estate.end_copies(&mut state, &mut *self.client)?;
        if let Some(spoiled) = self.apply()? {
            self.client.execute("ROLLBACK")?;
            before.into_iter().for_each(|before| self.estate = before);
            return self.discard(&spoiled.origin.table, &spoiled.cause).map(|()| Commit::Refused(spoiled));
        }
        let mut staged = Vec::new();
        for pending in std::mem::take(&mut self.pending).into_values() {
            staged.extend(pending.staged);
            for table in pending.reshaped {
                let mut tables = self.estate.family(&table.origin)?.tables.iter_mut();
                tables
                    .find(|landed| landed.source == table.name)
                    .into_iter()
                    .for_each(|landed| landed.wanted = Some(table.columns.clone()));
                self.estate.save(&table.origin.table, &mut state);
            }
        }
        let staleness = self.estate.end_cycle(&mut state);
        self.ledger.mark_stale(&mut *self.client, &staleness)?;
        self.ledger.commit(&mut *self.client, &state)?;
        staged.into_iter().try_for_each(|staged| staged.discard(&mut *self.client))?;
        self.tidy()?;
        self.client.give_way(Duration::ZERO)?;
        // Committing the same state once more does no harm.
        Ok(self.refused.pop().map_or(Commit::Done, Commit::Refused))
    }

    /// A new start finds what someone else has done to the target, and heals it.
    fn explain(&mut self, error: Error) -> Error {
        if error.next != Next::Stop {
            return error;
        }
        _ = self.client.execute("ROLLBACK");
        let stored = self.ledger.read(&mut *self.client).and_then(|state| {
            Estate::load(&state, self.options.schema.clone(), self.client.dialect())?.damaged(&mut *self.client)
        });
        let is_tampered =
            stored.is_ok_and(|damaged| !damaged.is_empty()) || self.ledger.is_overtaken(&mut *self.client);
        if is_tampered { Error::new(Next::Retry, error.to_string()) } else { error }
    }
}

impl Sink for SqlSink {
    fn open(&mut self, claim: Claim) -> Result<State> {
        self.ledger.take_over(&mut *self.client, claim)?;
        let state = self.ledger.read(&mut *self.client)?;
        self.estate = Estate::load(&state, self.options.schema.clone(), self.client.dialect())?;
        self.ledger.sweep(&mut *self.client, &self.estate.shadows())?;
        self.estate.damaged(&mut *self.client)?.into_iter().try_for_each(|spoiled| self.refuse(spoiled))?;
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

    fn commit(&mut self, boundary: &Boundary) -> Result<Commit> {
        self.end_cycle(boundary.state.clone()).map_err(|error| self.explain(error))
    }

    fn rest(&mut self, quiet: Duration) -> Result<()> {
        self.client.give_way(quiet)
    }
}
