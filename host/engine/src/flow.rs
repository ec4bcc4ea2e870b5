//! Takes each source table's events through a stage's transforms, or holds them back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailrace_core::{
    Boundary, Changes, Column, Event, NewCopy, Notice, Op, Origin, Patterns, Result, Spoiled, State, Table, TableName,
    fatal,
};

use crate::Transform;
use crate::chain::Chain;
use crate::lineage::{Lag, Lineage, Lineages, OWNER, Standing, columns};

pub struct Flow<'a> {
    lineages: Lineages<'a>,
    chains: BTreeMap<TableName, Chain<'a>>,
    unsaved: BTreeSet<TableName>,
}

impl<'a> Flow<'a> {
    /// Also returns the tables that wait for a copy, some of them because the pipeline's file has changed.
    pub fn resume(transforms: &'a [Transform], selected: &'a Patterns, state: &State) -> Result<(Self, Vec<Spoiled>)> {
        let lineages = Lineages::load(transforms, selected, state)?;
        let (mut flow, mut stale) = (Self { lineages, chains: BTreeMap::new(), unsaved: BTreeSet::new() }, Vec::new());
        for table in flow.lineages.by_name.keys().cloned().collect::<Vec<_>>() {
            let lineage = &flow.lineages.by_name[&table];
            stale.extend(match &lineage.standing {
                Standing::Spoiled(spoiled) => Some(spoiled.clone()),
                Standing::Waiting(_) => flow.reconsider(&lineage.origin.clone(), lineage.inputs.clone())?,
                Standing::Retired => None,
                _ if lineage.memory.suits(transforms) => None,
                _ => flow.spoil(Spoiled::new(&lineage.origin, "its transforms have changed")),
            });
        }
        Ok((flow, stale))
    }

    pub fn lags(&self) -> Vec<Lag> {
        self.lineages.by_name.values().filter_map(Lineage::lag).collect()
    }

    pub fn copying(&self) -> impl Iterator<Item = &TableName> {
        let copying = self.lineages.by_name.iter().filter(|(_, lineage)| matches!(lineage.standing, Standing::Copying));
        copying.map(|(table, _)| table)
    }

    /// What the sink gets for one event of the source.
    pub fn pass(&mut self, event: Event) -> Result<Vec<Event>> {
        // The copies of the first load all begin before anything else happens.
        self.lineages.stored.loaded |=
            !self.lineages.by_name.is_empty() && !matches!(event, Event::Notice(Notice::Copy(_)));
        let notice = match event {
            Event::Changes(changes) => return self.transform(changes),
            Event::Boundary(_) => return Ok(vec![event]),
            Event::Notice(Notice::Copy(copy)) => self.begin_copy(copy)?.map(Notice::Copy),
            Event::Notice(Notice::Copied(origin)) => {
                let is_whole = matches!(self.find(&origin)?.standing, Standing::Copying);
                is_whole.then(|| self.stand(&origin.table, Standing::Live)).map(|()| Notice::Copied(origin))
            }
            Event::Notice(Notice::Reshaped { origin, tables }) => self.reshape(origin, tables)?,
            Event::Notice(Notice::Spoiled(spoiled)) => self.spoil(spoiled).map(Notice::Spoiled),
            Event::Notice(Notice::Dropped(table)) => {
                self.stand(&table, Standing::Retired);
                Some(Notice::Dropped(table))
            }
        };
        Ok(notice.map(Event::Notice).into_iter().collect())
    }

    /// Adds to the boundary's state what has changed since the last call.
    pub fn save(&mut self, boundary: &mut Boundary) {
        self.lineages.stored.reach = boundary.reach;
        boundary.state.set(OWNER, &self.lineages.stored);
        for table in std::mem::take(&mut self.unsaved) {
            boundary.state.set(State::table_key(OWNER, &table), &self.lineages.by_name[&table]);
        }
    }

    fn find(&mut self, origin: &Origin) -> Result<&mut Lineage> {
        self.lineages.by_name.get_mut(&origin.table).ok_or_else(|| unknown(origin))
    }

    fn stand(&mut self, table: &TableName, standing: Standing) {
        if let Some(lineage) = self.lineages.by_name.get_mut(table) {
            lineage.standing = standing;
            self.unsaved.insert(table.clone());
            self.chains.remove(table);
        }
    }

    fn store(&mut self, lineage: Lineage) {
        self.unsaved.insert(lineage.origin.table.clone());
        self.chains.remove(&lineage.origin.table);
        self.lineages.by_name.insert(lineage.origin.table.clone(), lineage);
    }

    /// Returns it if it is news. A target remembers its tables across a `drop`, and the stage does not.
    fn spoil(&mut self, spoiled: Spoiled) -> Option<Spoiled> {
        let lineage =
            self.lineages.by_name.get(&spoiled.origin.table).filter(|lineage| lineage.origin == spoiled.origin)?;
        matches!(lineage.standing, Standing::Copying | Standing::Live).then(|| {
            self.stand(&spoiled.origin.table, Standing::Spoiled(spoiled.clone()));
            spoiled
        })
    }

    fn transform(&mut self, changes: Changes) -> Result<Vec<Event>> {
        let (origin, transforms) = (changes.table.origin.clone(), self.lineages.transforms);
        let lineage = self.lineages.by_name.get_mut(&origin.table).ok_or_else(|| unknown(&origin))?;
        let is_sound = matches!(lineage.standing, Standing::Copying | Standing::Live);
        // A spoiled copy's rows are still shown, so that the next one starts with all that they have to discover.
        if !is_sound && !(matches!(lineage.standing, Standing::Spoiled(_)) && changes.ops.first() == Some(&Op::Read)) {
            return Ok(Vec::new());
        }
        let chain = self.chains.entry(origin.table.clone()).or_insert_with(|| Chain::new(transforms));
        let outputs = chain.run(vec![changes], &mut lineage.memory)?;
        if lineage.memory.take_changed() {
            self.unsaved.insert(origin.table);
        }
        Ok(match outputs.spoiled {
            Some(spoiled) => {
                self.spoil(spoiled).map(|spoiled| Event::Notice(Notice::Spoiled(spoiled))).into_iter().collect()
            }
            None => {
                outputs.batches.into_iter().filter(|batch| is_sound && !batch.is_empty()).map(Event::Changes).collect()
            }
        })
    }

    /// The lineage of a new copy, and its tables after the transforms unless it has to wait.
    fn plan(&self, origin: &Origin, inputs: Vec<Arc<Table>>) -> Result<(Lineage, Option<Vec<Arc<Table>>>)> {
        let mut lineage = self.lineages.successor(origin, inputs);
        let outputs = Chain::new(self.lineages.transforms).plan(&lineage.inputs, &mut lineage.memory)?.tables();
        let Some(reason) = self.lineages.reason_to_wait(&lineage, &outputs) else {
            return Ok((lineage, Some(outputs)));
        };
        log::warn!("{reason}");
        let mut passed = BTreeSet::new();
        lineage.passed.retain(|column| passed.insert(column.name.clone()));
        Ok((Lineage { standing: Standing::Waiting(reason), ..lineage }, None))
    }

    fn begin_copy(&mut self, copy: NewCopy) -> Result<Option<NewCopy>> {
        let (mut lineage, outputs) = self.plan(&copy.origin, copy.tables)?;
        if let Some(outputs) = &outputs {
            lineage.passed = columns(outputs).cloned().collect();
        }
        self.store(lineage);
        Ok(outputs.map(|tables| NewCopy { tables, ..copy }))
    }

    /// For a table that waits. Returns a request for its copy if it need wait no longer.
    fn reconsider(&mut self, origin: &Origin, inputs: Vec<Arc<Table>>) -> Result<Option<Spoiled>> {
        let (lineage, outputs) = self.plan(origin, inputs)?;
        self.store(lineage);
        Ok(outputs.and_then(|_| self.spoil(Spoiled::new(origin, "it has been waiting"))))
    }

    fn reshape(&mut self, origin: Origin, inputs: Vec<Arc<Table>>) -> Result<Option<Notice>> {
        let (mut chain, lineage) = (Chain::new(self.lineages.transforms), self.find(&origin)?);
        match lineage.standing {
            Standing::Waiting(_) => return Ok(self.reconsider(&origin, inputs)?.map(Notice::Spoiled)),
            Standing::Spoiled(_) | Standing::Retired => return Ok(None),
            Standing::Copying | Standing::Live => {}
        }
        let outputs = chain.plan(&inputs, &mut lineage.memory)?;
        let (tables, before) = (outputs.tables(), std::mem::replace(&mut lineage.inputs, inputs));

        let lineage = &self.lineages.by_name[&origin.table];
        let was_kept_back = |new: &Column| {
            new.id.is_some()
                && columns(&before).any(|old| old.id == new.id)
                && lineage.passed.iter().all(|old| old.id != new.id)
        };
        let is_unmade = |old: &Column| old.id.is_none() && columns(&tables).all(|new| new.name != old.name);
        let is_same_work = !columns(&tables).any(was_kept_back) && !lineage.passed.iter().any(is_unmade);
        if outputs.spoiled.is_some() || !is_same_work || self.lineages.reason_to_wait(lineage, &tables).is_some() {
            let spoiled = Spoiled::new(&origin, "its columns have changed in a way that concerns a transform");
            return Ok(self.spoil(spoiled).map(Notice::Spoiled));
        }
        self.find(&origin)?.passed = columns(&tables).cloned().collect();
        self.unsaved.insert(origin.table.clone());
        self.chains.insert(origin.table.clone(), chain);
        Ok(Some(Notice::Reshaped { origin, tables }))
    }
}

fn unknown(origin: &Origin) -> tailrace_core::Error {
    fatal!("changes to {} came before its first load; start over with `tailrace drop` and `tailrace run`", origin.table)
}
