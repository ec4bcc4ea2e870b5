//! A cycle: changes gather in memory, spill to staging tables if they outgrow it, and are applied in one transaction
//! with the checkpoint. A copy builds shadow tables, outside any checkpoint, which that transaction swaps in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tailrace_core::{
    BoundaryKind, Changes, Claim, Commit, Event, Finding, Op, Origin, Pace, Result, Sink, Spoiled, State, Table,
    TableName, fatal,
};

use crate::Client;
use crate::coalesce::{Orphan, coalesce};
use crate::estate::{self, Estate, is_checkpoint};
use crate::landing::{Family, Landed};
use crate::ledger::Ledger;
use crate::staging::{Staged, Stager, Wait};

const REMEDY: &str = "REPLICA IDENTITY FULL on the table avoids this";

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
    shadows: Option<Family>,
    is_copied: bool,
    /// Each run is of one table in one shape.
    runs: Vec<Vec<Changes>>,
    staged: Vec<Staged>,
}

pub struct SqlSink {
    client: Box<dyn Client>,
    options: Options,
    ledger: Ledger,
    estate: Estate,
    pending: BTreeMap<TableName, Pending>,
    bytes: usize,
    refused: Vec<Spoiled>,
}

impl SqlSink {
    pub fn new(client: Box<dyn Client>, options: Options) -> Self {
        let (ledger, (estate, pending)) = (Ledger::new(&options.pipeline), Default::default());
        Self { client, options, ledger, estate, pending, bytes: 0, refused: Vec::new() }
    }

    /// Whether `tables` could land. Changes nothing.
    pub fn check(mut self, tables: &[Arc<Table>]) -> Result<Vec<Finding>> {
        self.load()?;
        Ok(tables
            .iter()
            .filter_map(|table| self.estate.name_for(table, &mut *self.client).err())
            .map(Finding::problem)
            .collect())
    }

    /// The copy of each source table that the target holds. Changes nothing.
    pub fn copies(mut self) -> Result<Vec<Origin>> {
        self.load()?;
        Ok(self.estate.live.into_values().map(|family| family.origin).collect())
    }

    /// Forgets the checkpoint. The tables stay, and stay the pipeline's, so that a new first load may replace them.
    pub fn forget(mut self) -> Result<()> {
        self.ledger.take_over(&mut *self.client, Claim::fresh())?;
        let state = self.ledger.read(&mut *self.client)?;
        let forgotten = state.entries().filter(|(key, _)| is_checkpoint(key)).map(|(key, _)| (key.to_string(), None));
        self.ledger.begin(&mut *self.client)?;
        self.ledger.commit(&mut *self.client, &forgotten.collect())
    }

    fn load(&mut self) -> Result<State> {
        let state = self.ledger.read(&mut *self.client)?;
        self.estate = Estate::load(&state, self.options.schema.clone(), self.client.dialect())?;
        Ok(state)
    }

    /// The tables that the origin's changes go to.
    fn family(&mut self, origin: &Origin) -> Result<&mut Family> {
        let shadows = self.pending.get_mut(&origin.table).and_then(|pending| pending.shadows.as_mut());
        shadows.or(self.estate.live.get_mut(&origin.table)).filter(|family| family.origin == *origin).ok_or_else(|| {
            fatal!(
                "the target has no copy of {} to change; start over with `tailrace drop` and `tailrace run`",
                origin.table
            )
        })
    }

    fn is_copying(&self, origin: &Origin) -> bool {
        self.pending.get(&origin.table).is_some_and(|pending| pending.shadows.is_some())
    }

    /// Creates or alters the target's table to take rows of `table`. `None` if the origin must be copied again.
    fn land(&mut self, table: &Table) -> Result<Option<Landed>> {
        let is_copying = self.is_copying(&table.origin);
        let known = self.family(&table.origin)?.tables.iter().find(|landed| landed.source == table.name).cloned();
        let mut landed = match known {
            Some(landed) => landed,
            None => {
                let name = self.estate.name_for(table, &mut *self.client)?;
                let shadow = is_copying.then(|| self.ledger.scratch_table(&name.schema));
                Landed { source: table.name.clone(), name, shadow, columns: Vec::new() }
            }
        };
        let statements = match landed.fit(table, self.client.dialect()) {
            Ok(statements) if statements.is_empty() => return Ok(Some(landed)),
            Ok(statements) => statements,
            Err(cause) => return self.refuse(&table.origin, cause).map(|()| None),
        };
        let family = self.family(&table.origin)?;
        family.tables.retain(|other| other.source != landed.source);
        family.tables.push(landed.clone());
        let mut state = State::default();
        if !is_copying {
            estate::save(family, &mut state);
        }
        self.ledger.begin(&mut *self.client)?;
        statements.iter().try_for_each(|statement| self.client.execute(statement).map(drop))?;
        self.ledger.commit(&mut *self.client, &state).map(|()| Some(landed))
    }

    fn refuse(&mut self, origin: &Origin, cause: String) -> Result<()> {
        self.refused.push(Spoiled { origin: origin.clone(), cause });
        self.discard(&origin.table)
    }

    fn discard(&mut self, origin: &TableName) -> Result<()> {
        let pending = self.pending.remove(origin).unwrap_or_default();
        pending.staged.into_iter().try_for_each(|staged| staged.discard(&mut *self.client))?;
        pending.shadows.map_or(Ok(()), |copy| self.estate.abandon(copy, &mut *self.client))
    }

    /// Moves all changes from memory to the target: into shadows, or into staging tables.
    fn stage(&mut self, wait: Wait) -> Result<()> {
        self.bytes = 0;
        let runs: Vec<_> = self.pending.values_mut().flat_map(|pending| std::mem::take(&mut pending.runs)).collect();
        let mut runs = runs.into_iter();
        while let Some(run) = runs.next() {
            let table = &run[0].table;
            let mut siblings =
                runs.as_slice().iter().map(|later| &later[0].table).take_while(|later| later.origin == table.origin);
            let is_reshaped = siblings.any(|later| later.name == table.name);
            // A run before it may have had the origin refused.
            if self.pending.contains_key(&table.origin.table) {
                self.stage_run(&run, if is_reshaped { wait.max(Wait::Short) } else { wait })?;
            }
        }
        Ok(())
    }

    fn stage_run(&mut self, run: &[Changes], wait: Wait) -> Result<()> {
        let table = &run[0].table;
        let Some(landed) = self.land(table)? else { return Ok(()) };
        let fields = landed.fields(table);
        let is_recast = fields.iter().zip(&table.columns).any(|(field, column)| field.ty != column.ty);
        if landed.shadow.is_some() && !is_recast && run.iter().flat_map(|batch| &batch.ops).all(|&op| op == Op::Read) {
            let arrays = |batch: &Changes| Ok(batch.columns.iter().map(|cells| cells.values.clone()).collect());
            return self.client.load(landed.place(), &fields, &mut run.iter().map(arrays));
        }
        let net = match coalesce(run) {
            Ok(net) => net,
            Err(Orphan((batch, row))) => {
                let cause = format!("an update to {} left out a large value; {REMEDY}", run[batch].describe(row));
                return self.refuse(&table.origin, cause);
            }
        };
        let wait = if is_recast { wait.max(Wait::Short) } else { wait };
        let staged = Stager { client: &mut *self.client, ledger: &mut self.ledger, wait, run }.stage(net)?;
        self.pending.entry(table.origin.table.clone()).or_default().staged.push(staged);
        Ok(())
    }

    /// Applies all that is staged, in the open transaction, unless an update needs a row that the target lacks.
    fn apply(&mut self) -> Result<Option<Spoiled>> {
        for (origin, pending) in &self.pending {
            let tables =
                pending.shadows.as_ref().or(self.estate.live.get(origin)).into_iter().flat_map(|family| &family.tables);
            for landed in tables {
                for staged in pending.staged.iter().filter(|staged| staged.table.name == landed.source) {
                    if !staged.apply(&mut *self.client, landed)? {
                        let cause = format!(
                            "an update left out a large value of a row that is new to {}; {REMEDY}",
                            landed.name
                        );
                        return Ok(Some(Spoiled { origin: staged.table.origin.clone(), cause }));
                    }
                }
            }
        }
        Ok(None)
    }
}

impl Sink for SqlSink {
    fn open(&mut self, claim: Claim) -> Result<State> {
        self.ledger.take_over(&mut *self.client, claim)?;
        let state = self.load()?;
        let dropped = |(origin, name)| Spoiled { origin, cause: format!("{name} is gone from the target") };
        self.refused = self.estate.missing(&mut *self.client)?.into_iter().map(dropped).collect();
        Ok(state)
    }

    fn pace(&self) -> Pace {
        Pace { interval: self.options.interval, cycle_bytes: self.options.cycle_bytes, is_log: false }
    }

    fn write(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Changes(changes) if self.refused.iter().any(|refused| refused.origin == changes.table.origin) => {}
            Event::Changes(changes) => {
                // Spilling before, not after, spares a cycle that is about to be committed.
                if self.bytes >= self.options.cycle_bytes.saturating_add(self.options.cycle_bytes / 4) {
                    self.stage(Wait::Long)?;
                    self.client.give_way(Duration::ZERO)?;
                    return self.write(Event::Changes(changes));
                }
                self.bytes += changes.bytes();
                let runs = &mut self.pending.entry(changes.table.origin.table.clone()).or_default().runs;
                match runs.iter_mut().rfind(|run| run[0].table.name == changes.table.name) {
                    Some(run) if run[0].table == changes.table => run.push(changes),
                    _ => runs.push(vec![changes]),
                }
            }
            Event::Copy { origin, tables, .. } => {
                self.discard(&origin.table)?;
                self.refused.retain(|refused| refused.origin.table != origin.table);
                let pending = self.pending.entry(origin.table.clone()).or_default();
                pending.shadows = Some(Family { origin, tables: Vec::new() });
                tables.iter().try_for_each(|table| self.land(table).map(drop))?;
            }
            Event::Copied(origin) => {
                _ = self.pending.entry(origin.table).and_modify(|pending| pending.is_copied = true)
            }
            Event::Spoiled(spoiled) => self.discard(&spoiled.origin.table)?,
            Event::Dropped(_) | Event::Boundary(_) => {}
        }
        Ok(())
    }

    fn commit(&mut self, _: BoundaryKind, state: &State) -> Result<Commit> {
        self.stage(Wait::None)?;
        if let Some(refused) = self.refused.pop() {
            return Ok(Commit::Refused(refused));
        }
        self.ledger.begin(&mut *self.client)?;
        if let Some(spoiled) = self.apply()? {
            self.client.execute("ROLLBACK")?;
            return self.discard(&spoiled.origin.table).map(|()| Commit::Refused(spoiled));
        }
        let (mut state, mut staged) = (state.clone(), Vec::new());
        for (origin, pending) in std::mem::take(&mut self.pending) {
            staged.extend(pending.staged);
            match pending.shadows {
                Some(family) if pending.is_copied => self.estate.swap(family, &mut state, &mut *self.client)?,
                Some(_) => _ = self.pending.insert(origin, Pending { shadows: pending.shadows, ..Pending::default() }),
                None => {}
            }
        }
        self.ledger.commit(&mut *self.client, &state)?;
        self.estate.end_cycle();
        staged.into_iter().try_for_each(|staged| staged.discard(&mut *self.client))?;
        self.client.give_way(Duration::ZERO).map(|()| Commit::Done)
    }

    fn rest(&mut self, quiet: Duration) -> Result<()> {
        self.client.give_way(quiet)
    }
}
