//! Takes each source table's events through a stage's transforms, or holds them back.

mod review;
mod screening;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use tailrace_core::{
    Boundary, Changes, Column, Event, NewCopy, Notice, Op, Origin, Patterns, Result, Spoiled, State, Table, TableName,
};

use self::review::Trial;
use crate::Transform;
use crate::chain::{Chain, Memory, Outputs};
use crate::lineage::{Lag, Lineage, Lineages, Standing, columns};
use crate::quarantine::{Gate, Policy, Quarantine, Secrecy};
use crate::suspects::suspects;

pub struct Flow<'a> {
    lineages: Lineages<'a>,
    chains: BTreeMap<TableName, Chain<'a>>,
    quarantine: Quarantine<'a>,
    /// For the tables that have had changes held, each in its last shape.
    secrecies: BTreeMap<TableName, (Arc<Table>, Rc<Secrecy>)>,
    trials: Vec<Trial>,
}

impl<'a> Flow<'a> {
    /// Also returns the tables that wait for a copy, some of them because the pipeline's file has changed.
    pub fn resume(
        transforms: &'a [Transform],
        selected: &'a Patterns,
        policy: Policy<'a>,
        state: &State,
    ) -> Result<(Self, Vec<Spoiled>)> {
        let mut flow = Self {
            lineages: Lineages::load(transforms, selected, state)?,
            chains: BTreeMap::new(),
            quarantine: Quarantine::load(policy, state)?,
            secrecies: BTreeMap::new(),
            trials: Vec::new(),
        };
        let mut stale = Vec::new();
        for origin in flow.lineages.current().map(|lineage| lineage.origin.clone()).collect::<Vec<_>>() {
            let Some(lineage) = flow.lineages.get(&origin.table) else { continue };
            stale.extend(match &lineage.standing {
                Standing::Spoiled(spoiled) => Some(spoiled.clone()),
                Standing::Waiting(_) => flow.reconsider(&origin, lineage.inputs.clone())?,
                Standing::Retired => None,
                _ if lineage.memory.suits(transforms) => None,
                _ => flow.spoil(Spoiled::new(&origin, "its transforms have changed")),
            });
        }
        Ok((flow, stale))
    }

    pub fn lags(&self) -> Vec<Lag> {
        self.lineages.current().filter_map(Lineage::lag).collect()
    }

    pub fn copying(&self) -> impl Iterator<Item = &TableName> {
        let copying = self.lineages.current().filter(|lineage| matches!(lineage.standing, Standing::Copying));
        copying.map(|lineage| &lineage.origin.table)
    }

    pub fn hides_key(&self, table: &Table) -> bool {
        self.lineages.get(&table.origin.table).is_some_and(|lineage| lineage.hides_key(table))
    }

    pub fn save(&mut self, boundary: &mut Boundary) -> Result<()> {
        self.lineages.save(boundary);
        self.quarantine.save(boundary)
    }

    /// The sink has committed all that it was given.
    pub fn settle(&mut self) {
        self.trials.clear();
    }

    pub fn rows_held(&self) -> usize {
        self.quarantine.held().count()
    }

    /// What the sink gets for one event of the source.
    pub fn pass(&mut self, event: Event) -> Result<Vec<Event>> {
        if !matches!(event, Event::Notice(Notice::Copy(_))) {
            self.lineages.close_first_load();
        }
        let notice = match event {
            Event::Changes(changes) => return self.transform(changes),
            Event::Boundary(_) => return Ok(vec![event]),
            Event::Notice(Notice::Copy(copy)) => {
                self.plan(&copy.origin, copy.tables)?.map(|tables| Notice::Copy(NewCopy { tables, ..copy }))
            }
            Event::Notice(Notice::Copied(origin)) => self
                .stand(&origin.table, |now| matches!(now.standing, Standing::Copying), Standing::Live)
                .then_some(Notice::Copied(origin)),
            Event::Notice(Notice::Reshaped { origin, tables }) => self.reshape(origin, tables)?,
            Event::Notice(Notice::Spoiled(spoiled)) => self.spoil(spoiled).map(Notice::Spoiled),
            Event::Notice(Notice::Dropped(table)) => {
                self.stand(&table, |_| true, Standing::Retired);
                Some(Notice::Dropped(table))
            }
        };
        Ok(notice.map(Event::Notice).into_iter().collect())
    }

    /// Returns whether there is such a table, and it meets the condition.
    fn stand(&mut self, table: &TableName, condition: impl Fn(&Lineage) -> bool, standing: Standing) -> bool {
        self.lineages.get(table).is_some_and(condition)
            && self.lineages.edit(table, |lineage| (lineage.standing = standing, true)).is_ok()
    }

    /// Returns it if it is news. A target remembers its tables across a `drop`, and the stage does not.
    fn spoil(&mut self, mut spoiled: Spoiled) -> Option<Spoiled> {
        let inputs = &self.lineages.get(&spoiled.origin.table)?.inputs;
        if spoiled.lacks_cells && inputs.iter().any(|table| self.hides_key(table)) {
            spoiled = Spoiled::for_lack_of_cells(&spoiled.origin, "a row");
        }
        self.quarantine.void(|case| case.origin == spoiled.origin);
        let is_news = |lineage: &Lineage| lineage.origin == spoiled.origin && lineage.is_sound();
        self.stand(&spoiled.origin.table, is_news, Standing::Spoiled(spoiled.clone())).then_some(spoiled)
    }

    fn transform(&mut self, changes: Changes) -> Result<Vec<Event>> {
        match self.lineages.get(&changes.table.origin.table).map(|lineage| &lineage.standing) {
            None | Some(Standing::Copying | Standing::Live) => self.screen(changes).and_then(|made| self.deliver(made)),
            // A spoiled copy's rows are still shown, so that the next one starts with all that they have to discover.
            Some(Standing::Spoiled(_)) if changes.ops.first() == Some(&Op::Read) => match self.run(changes) {
                Err(error) if error.sequence().is_none() || !self.quarantine.policy.holds => Err(error),
                _ => Ok(Vec::new()),
            },
            Some(_) => Ok(Vec::new()),
        }
    }

    fn with_chain<T>(
        &mut self,
        origin: &TableName,
        act: impl FnOnce(&mut Chain, &mut Memory) -> Result<T>,
    ) -> Result<T> {
        let chain = self.chains.entry(origin.clone()).or_insert_with(|| Chain::new(self.lineages.transforms));
        self.lineages.edit(origin, |lineage| (act(chain, &mut lineage.memory), lineage.memory.take_changed()))?
    }

    fn run(&mut self, changes: Changes) -> Result<Outputs> {
        self.with_chain(&changes.table.origin.table.clone(), |chain, memory| chain.run(vec![changes], memory))
    }

    /// What the sink gets of the transforms' outputs.
    fn deliver(&mut self, Outputs { batches, mut spoiled }: Outputs) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        for batch in batches.into_iter().filter(|batch| !batch.is_empty()) {
            match self.quarantine.sift(Gate::Target, batch, &Secrecy::default())? {
                Ok(passed) => events.extend((!passed.is_empty()).then_some(Event::Changes(passed))),
                Err(cause) => spoiled = spoiled.or(Some(cause)),
            }
        }
        Ok(match spoiled {
            Some(spoiled) => self.spoil(spoiled).map(Notice::Spoiled).map(Event::Notice).into_iter().collect(),
            None => events,
        })
    }

    /// Begins the lineage of a copy, and returns its tables after the transforms unless it has to wait.
    fn plan(&mut self, origin: &Origin, inputs: Vec<Arc<Table>>) -> Result<Option<Vec<Arc<Table>>>> {
        let (mut lineage, mut chain) = (self.lineages.successor(origin, inputs), Chain::new(self.lineages.transforms));
        let outputs = chain.plan(&lineage.inputs, &mut lineage.memory)?.tables();
        lineage.suspects = suspects(&self.lineages, &lineage, &outputs);
        match lineage.suspects.first().map(|suspect| suspect.message(&origin.table)) {
            Some(message) => {
                log::warn!("{message}");
                lineage.standing = Standing::Waiting(message);
            }
            None => lineage.passed = columns(&outputs).cloned().collect(),
        }
        let outputs = lineage.is_sound().then_some(outputs);
        self.quarantine.void(|case| case.origin.table == origin.table);
        self.lineages.store(lineage);
        self.chains.insert(origin.table.clone(), chain);
        Ok(outputs)
    }

    /// For a table that waits. Returns a request for its copy if it need wait no longer.
    fn reconsider(&mut self, origin: &Origin, inputs: Vec<Arc<Table>>) -> Result<Option<Spoiled>> {
        Ok(self.plan(origin, inputs)?.and_then(|_| self.spoil(Spoiled::new(origin, "it has been waiting"))))
    }

    fn reshape(&mut self, origin: Origin, inputs: Vec<Arc<Table>>) -> Result<Option<Notice>> {
        match self.lineages.get(&origin.table) {
            Some(Lineage { standing: Standing::Waiting(_), .. }) => {
                return Ok(self.reconsider(&origin, inputs)?.map(Notice::Spoiled));
            }
            Some(lineage) if !lineage.is_sound() => return Ok(None),
            _ => {}
        }
        let mut chain = Chain::new(self.lineages.transforms);
        let (outputs, before) = self.lineages.edit(&origin.table, |lineage| {
            ((chain.plan(&inputs, &mut lineage.memory), std::mem::replace(&mut lineage.inputs, inputs)), true)
        })?;
        let (tables, is_sound) = outputs.map(|outputs| (outputs.tables(), outputs.spoiled.is_none()))?;
        let goes_on =
            |lineage| is_same_work(lineage, &before, &tables) && suspects(&self.lineages, lineage, &tables).is_empty();
        if !is_sound || !self.lineages.get(&origin.table).is_some_and(goes_on) {
            let spoiled = Spoiled::new(&origin, "its columns have changed in a way that concerns a transform");
            return Ok(self.spoil(spoiled).map(Notice::Spoiled));
        }
        self.lineages.edit(&origin.table, |lineage| (lineage.passed = columns(&tables).cloned().collect(), true))?;
        self.chains.insert(origin.table.clone(), chain);
        Ok(Some(Notice::Reshaped { origin, tables }))
    }
}

/// Whether the rows so far, which came from tables like `before`, have all that `outputs` would have given them.
fn is_same_work(lineage: &Lineage, before: &[Arc<Table>], outputs: &[Arc<Table>]) -> bool {
    let was_kept_back = |new: &Column| {
        new.id.is_some()
            && columns(before).any(|old| old.id == new.id)
            && lineage.passed.iter().all(|old| old.id != new.id)
    };
    let is_unmade = |old: &Column| old.id.is_none() && columns(outputs).all(|new| new.name != old.name);
    !columns(outputs).any(was_kept_back) && !lineage.passed.iter().any(is_unmade)
}
