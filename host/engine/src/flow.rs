//! Follows each source table through a stage: which copy is current, whether it is spoiled, and what its transforms
//! have learnt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{
    BoundaryKind, Changes, Column, Event, Origin, Patterns, Result, Spoiled, State, Table, TableName, fatal,
};

use crate::Transform;
use crate::chain::{Chain, Memory};
use crate::leaks::Arrival;

const OWNER: &str = "stage";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// The first load is over, so a table that appears now is one that the user may not have thought of.
    loaded: bool,
}

#[derive(Serialize, Deserialize)]
struct Lineage {
    origin: Origin,
    copying: bool,
    spoiled: Option<String>,
    /// The names of the columns that the copy began with, after the transforms.
    passed: BTreeSet<String>,
    memory: Memory,
}

pub struct Flow<'a> {
    transforms: &'a [Transform],
    selected: &'a Patterns,
    lineages: BTreeMap<TableName, (Lineage, Chain<'a>)>,
    unsaved: BTreeSet<TableName>,
    loaded: bool,
    /// Spoiled while the stage was down; the sink has yet to hear of it.
    untold: Vec<Spoiled>,
}

impl<'a> Flow<'a> {
    pub fn resume(transforms: &'a [Transform], selected: &'a Patterns, state: &State) -> Result<Self> {
        let stored = state.get(OWNER)?.unwrap_or(Stored { format: FORMAT, loaded: false });
        if stored.format != FORMAT {
            return Err(fatal!("the checkpoint has format {}, from a later Tailrace; upgrade this one", stored.format));
        }
        let (lineages, unsaved, untold) = Default::default();
        let mut flow = Self { transforms, selected, lineages, unsaved, loaded: stored.loaded, untold };
        for mut lineage in state.tables::<Lineage>(OWNER)? {
            if !lineage.memory.is_retired() && !lineage.memory.suits(transforms) {
                let cause = "its transforms have changed".to_string();
                flow.untold.push(Spoiled { origin: lineage.origin.clone(), cause: cause.clone() });
                flow.unsaved.insert(lineage.origin.table.clone());
                lineage = Lineage { copying: false, spoiled: Some(cause), ..lineage };
            }
            flow.lineages.insert(lineage.origin.table.clone(), (lineage, Chain::new(transforms)));
        }
        Ok(flow)
    }

    pub fn stale(&self) -> Vec<Spoiled> {
        let spoiled = |(lineage, _): &(Lineage, _)| {
            Some(Spoiled { origin: lineage.origin.clone(), cause: lineage.spoiled.clone()? })
                .filter(|_| !lineage.memory.is_retired())
        };
        self.lineages.values().filter_map(spoiled).collect()
    }

    /// What the sink gets for one event of the source.
    pub fn pass(&mut self, event: Event) -> Result<Vec<Event>> {
        let mut events: Vec<_> = self.untold.drain(..).map(Event::Spoiled).collect();
        match event {
            Event::Changes(changes) => events.extend(self.transform(changes)?),
            Event::Copy { origin, tables, estimated_rows } => {
                events.push(Event::Copy { tables: self.begin_copy(&origin, tables)?, origin, estimated_rows });
            }
            Event::Copied(origin) => {
                let lineage = self.edit(&origin)?;
                lineage.copying = false;
                events.extend(lineage.spoiled.is_none().then_some(Event::Copied(origin)));
            }
            Event::Spoiled(spoiled) => events.extend(self.spoil(spoiled)?),
            Event::Dropped(table) => {
                // The rest is kept: a renamed table must not escape its exclusions.
                if let Some((lineage, _)) = self.lineages.get_mut(&table) {
                    (lineage.copying, lineage.spoiled) = (false, None);
                    lineage.memory.retire();
                    self.unsaved.insert(table.clone());
                }
                events.push(Event::Dropped(table));
            }
            Event::Boundary(_) => events.push(event),
        }
        Ok(events)
    }

    /// Adds to `state` what has changed since the last call.
    pub fn save(&mut self, kind: BoundaryKind, state: &mut State) {
        if !self.loaded {
            self.loaded = kind == BoundaryKind::Checkpoint && !self.lineages.is_empty();
            state.set(OWNER, &Stored { format: FORMAT, loaded: self.loaded });
        }
        for table in std::mem::take(&mut self.unsaved) {
            state.set(State::table_key(OWNER, &table), &self.lineages[&table].0);
        }
    }

    fn edit(&mut self, origin: &Origin) -> Result<&mut Lineage> {
        self.unsaved.insert(origin.table.clone());
        Ok(&mut find(&mut self.lineages, origin)?.0)
    }

    fn spoil(&mut self, spoiled: Spoiled) -> Result<Option<Event>> {
        // A target remembers its tables across a `drop`, and the stage does not.
        if !self.lineages.get(&spoiled.origin.table).is_some_and(|(lineage, _)| lineage.origin == spoiled.origin) {
            return Ok(None);
        }
        let lineage = self.edit(&spoiled.origin)?;
        let is_news = lineage.spoiled.replace(spoiled.cause.clone()).is_none();
        Ok(is_news.then_some(Event::Spoiled(spoiled)))
    }

    fn transform(&mut self, changes: Changes) -> Result<Vec<Event>> {
        let input = changes.table.clone();
        let (lineage, chain) = find(&mut self.lineages, &input.origin)?;
        // A spoiled copy still runs to its end, so that the next one starts with all that there is to discover.
        if lineage.spoiled.is_some() && !lineage.copying {
            return Ok(Vec::new());
        }
        let outputs = chain.run(changes, &mut lineage.memory)?;
        if lineage.memory.take_changed() {
            self.unsaved.insert(input.origin.table.clone());
        }
        match outputs.spoiled {
            Some(cause) => Ok(self.spoil(Spoiled { origin: input.origin.clone(), cause })?.into_iter().collect()),
            None if lineage.spoiled.is_some() => Ok(Vec::new()),
            None => Ok(outputs.batches.into_iter().filter(|batch| !batch.is_empty()).map(Event::Changes).collect()),
        }
    }

    fn begin_copy(&mut self, origin: &Origin, inputs: Vec<Arc<Table>>) -> Result<Vec<Arc<Table>>> {
        let earlier = self.lineages.get(&origin.table).map(|(lineage, _)| lineage);
        let memory = earlier.map(|earlier| &earlier.memory).filter(|memory| memory.suits(self.transforms));
        let (mut memory, mut chain) =
            (memory.map(Memory::for_new_copy).unwrap_or_default(), Chain::new(self.transforms));
        let mut outputs = Vec::new();
        for input in &inputs {
            outputs.extend(
                chain.run(Changes::empty(input.clone()), &mut memory)?.batches.into_iter().map(|batch| batch.table),
            );
        }

        let arrival = Arrival { transforms: self.transforms, inputs: &inputs, outputs: &outputs };
        let is_unforeseen = self.loaded
            && earlier.is_none_or(|earlier| earlier.origin.id != origin.id)
            && !self.selected.names(&origin.table);
        for (other, _) in self.lineages.values() {
            let withheld = other.memory.withheld(self.transforms);
            if other.origin.id == origin.id {
                arrival.refuse_renamed(&other.origin.table, withheld)?;
            } else if is_unforeseen {
                let is_news = |column: &&Column| earlier.is_none_or(|earlier| !earlier.passed.contains(&column.name));
                arrival.refuse_namesakes(&other.origin.table, withheld.filter(is_news))?;
            }
        }

        let passed = outputs.iter().flat_map(|table| &table.columns).map(|column| column.name.clone()).collect();
        let lineage = Lineage { origin: origin.clone(), copying: true, spoiled: None, passed, memory };
        self.lineages.insert(origin.table.clone(), (lineage, chain));
        self.unsaved.insert(origin.table.clone());
        Ok(outputs)
    }
}

fn find<'m, T>(lineages: &'m mut BTreeMap<TableName, T>, origin: &Origin) -> Result<&'m mut T> {
    lineages.get_mut(&origin.table).ok_or_else(|| {
        fatal!(
            "changes to {} came before its first load; start over with `tailrace drop` and `tailrace run`",
            origin.table
        )
    })
}
