//! What a reader does when its selection of tables has changed.

use std::collections::BTreeSet;

use tailrace_core::{BoundaryKind, Demand, Notice, Reach, Request, Result, Spoiled, State, TableName};

use super::{KafkaSource, OWNER, Reader};
use crate::Selection;
use crate::catalog::Catalog;

const SELECTION: &str = "selection";

pub fn stored_selection(state: &State) -> Result<Selection> {
    Ok(state.get(SELECTION)?.unwrap_or_default())
}

impl Reader<'_> {
    /// Lets go of the tables that are no longer selected, and asks for those that were passed over.
    pub(super) fn reselect(&mut self, earlier: &Selection) -> Result<()> {
        let selection = &self.source.selection;
        if earlier == selection {
            return Ok(());
        }
        self.unsaved.set(SELECTION, selection);
        if self.position.is_none() {
            return Ok(());
        }
        let known: BTreeSet<_> = self.followed.keys().cloned().chain(self.awaited.tables()).collect();
        for table in known.into_iter().filter(|table| !selection.takes(table)) {
            let (copy, is_unfinished) = (self.followed.remove(&table), self.awaited.remove(&table, &mut self.unsaved));
            self.unsaved.remove(State::table_key(OWNER, &table));
            if let Some(copy) = copy.filter(|_| is_unfinished) {
                self.feed
                    .notify(Notice::Spoiled(Spoiled::new(&copy.origin, "it left the pipeline during its copy")))?;
            }
            self.feed.notify(Notice::Dropped(table))?;
        }
        let added = self.await_all(|table| !earlier.takes(table))?;
        if !added.is_empty() {
            log::info!("{}: asking for a copy of {}", self.source.stage, added.join(", "));
            self.source.requests.ask(&Request::refresh(added, "a pipeline that reads Kafka has taken it up"))?;
        }
        self.boundary(BoundaryKind::Checkpoint, Reach::default(), true, Demand::Soon)
    }

    /// Returns the selected tables of the log that meet the condition.
    pub(super) fn await_all(&mut self, condition: impl Fn(&TableName) -> bool) -> Result<Vec<String>> {
        let KafkaSource { cluster, stage, log, selection, .. } = self.source;
        let mut tables = Catalog::read(cluster, stage, log)?.tables;
        tables.retain(|table, _| selection.takes(table) && condition(table));
        tables.keys().for_each(|table| self.awaited.add(table, &mut self.unsaved));
        Ok(tables.keys().map(TableName::to_string).collect())
    }
}
