//! A cycle: changes gather in memory, spill to staging tables if they outgrow it, and are applied in one transaction
//! with the checkpoint. A copy builds shadow tables, outside any checkpoint, which that transaction swaps in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tailrace_core::{
    BoundaryKind, Changes, Claim, Column, Commit, Event, Finding, Op, Origin, Pace, Result, Sink, Spoiled, State,
    Table, TableName, fatal,
};

use crate::coalesce::{Orphan, coalesce};
use crate::landing::{Family, Landed, free_name};
use crate::ledger::{Ledger, list_tables};
use crate::staging::{Staged, Stager, Wait};
use crate::{Client, Field};

const OWNER: &str = "target";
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
    live: BTreeMap<TableName, Family>,
    pending: BTreeMap<TableName, Pending>,
    /// Every table and view of the target, folded; and those that this pipeline has or has reserved.
    existing: Option<BTreeSet<TableName>>,
    ours: BTreeSet<TableName>,
    bytes: usize,
    refused: Vec<Spoiled>,
}

impl SqlSink {
    pub fn new(client: Box<dyn Client>, options: Options) -> Self {
        let (ledger, (live, pending, existing, ours)) = (Ledger::new(&options.pipeline), Default::default());
        Self { client, options, ledger, live, pending, existing, ours, bytes: 0, refused: Vec::new() }
    }

    /// Whether `tables` could land. Changes nothing.
    pub fn check(mut self, tables: &[Arc<Table>]) -> Result<Vec<Finding>> {
        self.load()?;
        Ok(tables.iter().filter_map(|table| self.name_for(table).err()).map(Finding::problem).collect())
    }

    /// Forgets the checkpoint. The tables stay, and stay the pipeline's, so that a new first load may replace them.
    pub fn forget(mut self) -> Result<()> {
        self.ledger.take_over(&mut *self.client, Claim::fresh())?;
        let state = self.ledger.read(&mut *self.client)?;
        let forgotten =
            state.entries().filter(|(key, _)| !key.starts_with(OWNER)).map(|(key, _)| (key.to_string(), None));
        self.ledger.begin(&mut *self.client)?;
        self.ledger.commit(&mut *self.client, &forgotten.collect())
    }

    fn load(&mut self) -> Result<State> {
        let state = self.ledger.read(&mut *self.client)?;
        let has_checkpoint = state.entries().any(|(key, _)| !key.starts_with(OWNER));
        for family in state.tables::<Family>(OWNER)? {
            match family.tables.iter().find(|table| table.name.schema != self.schema_of(&table.source)) {
                Some(moved) if has_checkpoint => {
                    return Err(fatal!(
                        "the target's `schema` has changed since {} landed as {}; change it back, or start over with \
                         `tailrace drop` and `tailrace run`",
                        moved.source,
                        moved.name
                    ));
                }
                Some(_) => continue,
                None => {
                    self.ours.extend(family.tables.iter().map(|table| self.folded(&table.name)).collect::<Vec<_>>())
                }
            }
            self.live.insert(family.origin.table.clone(), family);
        }
        Ok(state)
    }

    fn schema_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        self.options.schema.as_deref().unwrap_or(&table.schema)
    }

    fn folded(&self, name: &TableName) -> TableName {
        TableName::new(self.client.dialect().fold(&name.schema), self.client.dialect().fold(&name.name))
    }

    /// The name that the table has in the target, or a new one that is reserved for it.
    fn name_for(&mut self, table: &Table) -> Result<TableName> {
        let known = self.live.get(&table.origin.table).into_iter().flat_map(|family| &family.tables);
        if let Some(landed) = known.into_iter().find(|landed| landed.source == table.name) {
            return Ok(landed.name.clone());
        }
        let schema = self.schema_of(&table.name);
        let name = TableName::new(
            schema,
            free_name(&table.name.name, |name| self.ours.contains(&self.folded(&TableName::new(schema, name)))),
        );
        if self.existing.is_none() {
            self.existing = Some(list_tables(&mut *self.client)?.iter().map(|name| self.folded(name)).collect());
        }
        if self.existing.as_ref().is_some_and(|existing| existing.contains(&self.folded(&name))) {
            return Err(fatal!(
                "the target already has {name}, which the pipeline {} did not make; drop or rename it, or give the \
                 target another `schema`",
                self.options.pipeline
            ));
        }
        self.ours.insert(self.folded(&name));
        Ok(name)
    }

    /// The tables that the origin's changes go to.
    fn family(&mut self, origin: &Origin) -> Result<&mut Family> {
        let shadows = self.pending.get_mut(&origin.table).and_then(|pending| pending.shadows.as_mut());
        shadows.or(self.live.get_mut(&origin.table)).filter(|family| family.origin == *origin).ok_or_else(|| {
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
                let name = self.name_for(table)?;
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
            state.set(State::table_key(OWNER, &table.origin.table), family);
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
        let live = self.live.get(origin).map_or(&[][..], |family| &family.tables);
        for shadow in pending.shadows.iter().flat_map(|family| &family.tables) {
            self.client.execute(&format!("DROP TABLE {}", self.client.dialect().table(shadow.place())))?;
            if !live.iter().any(|landed| landed.name == shadow.name) {
                let folded = self.folded(&shadow.name);
                self.ours.remove(&folded);
            }
        }
        Ok(())
    }

    /// Moves all changes from memory to the target: into shadows, or into staging tables.
    fn stage(&mut self, wait: Wait) -> Result<()> {
        self.bytes = 0;
        let runs: Vec<_> = self.pending.values_mut().flat_map(|pending| std::mem::take(&mut pending.runs)).collect();
        let mut runs = runs.into_iter();
        while let Some(run) = runs.next() {
            let (table, origin) = (&run[0].table, &run[0].table.origin);
            if !self.pending.contains_key(&origin.table) {
                continue;
            }
            let Some(landed) = self.land(table)? else { continue };
            let pending = self.pending.entry(origin.table.clone()).or_default();
            if pending.shadows.is_some() && run.iter().flat_map(|batch| &batch.ops).all(|&op| op == Op::Read) {
                let mut chunks =
                    run.iter().map(|batch| Ok(batch.columns.iter().map(|cells| cells.values.clone()).collect()));
                self.client.load(landed.place(), &landed.fields(table), &mut chunks)?;
                continue;
            }
            let mut siblings =
                runs.as_slice().iter().map(|later| &later[0].table).take_while(|later| later.origin == *origin);
            let is_wider = |(field, column): (&Field, &Column)| field.ty != column.ty;
            let is_recast = siblings.any(|later| later.name == table.name)
                || landed.fields(table).iter().zip(&table.columns).any(is_wider);
            let wait = if wait == Wait::None && is_recast { Wait::Short } else { wait };
            match coalesce(&run) {
                Ok(net) => pending
                    .staged
                    .push(Stager { client: &mut *self.client, ledger: &mut self.ledger, wait, run: &run }.stage(net)?),
                Err(Orphan((batch, row))) => {
                    self.refuse(
                        origin,
                        format!("an update to {} left out a large value; {REMEDY}", run[batch].describe(row)),
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Applies all that is staged, in the open transaction, unless an update needs a row that the target lacks.
    fn apply(&mut self) -> Result<Option<Spoiled>> {
        for (origin, pending) in &self.pending {
            let tables =
                pending.shadows.as_ref().or(self.live.get(origin)).into_iter().flat_map(|family| &family.tables);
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

    /// Puts a finished copy in the place of the origin's tables, in the open transaction.
    fn swap(&mut self, mut family: Family, state: &mut State) -> Result<()> {
        for old in self.live.remove(&family.origin.table).into_iter().flat_map(|family| family.tables) {
            self.client.execute(&format!("DROP TABLE IF EXISTS {}", self.client.dialect().table(&old.name)))?;
            let folded = self.folded(&old.name);
            self.ours.remove(&folded);
        }
        for landed in &mut family.tables {
            let dialect = self.client.dialect();
            let rename = format!(
                "ALTER TABLE {} RENAME TO {}",
                dialect.table(landed.place()),
                dialect.identifier(&landed.name.name)
            );
            self.client.execute(&rename)?;
            self.ours.insert(self.folded(&landed.name));
            landed.shadow = None;
        }
        state.set(State::table_key(OWNER, &family.origin.table), &family);
        self.live.insert(family.origin.table.clone(), family);
        Ok(())
    }
}

impl Sink for SqlSink {
    fn open(&mut self, claim: Claim) -> Result<State> {
        self.ledger.take_over(&mut *self.client, claim)?;
        self.load()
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
                Some(family) if pending.is_copied => self.swap(family, &mut state)?,
                Some(_) => _ = self.pending.insert(origin, Pending { shadows: pending.shadows, ..Pending::default() }),
                None => {}
            }
        }
        self.ledger.commit(&mut *self.client, &state)?;
        self.existing = None;
        staged.into_iter().try_for_each(|staged| staged.discard(&mut *self.client))?;
        self.client.give_way(Duration::ZERO).map(|()| Commit::Done)
    }

    fn rest(&mut self, quiet: Duration) -> Result<()> {
        self.client.give_way(quiet)
    }
}
