//! Which of a log's tables a reader takes, which of them it still waits for, and the log as another pipeline's source.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tailrace_core::{Admin, Audit, Finding, Patterns, Report, Result, State, TableName, fatal, nearest};

use crate::catalog::Catalog;
use crate::{Cluster, Log};

const AWAITED: &str = "awaited";
/// How long a run that ends waits for a copy of which it hears nothing.
const PATIENCE: Duration = Duration::from_secs(20);

/// By the names of the source's tables. What a transform has made of one goes with it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub tables: Patterns,
    pub exclude: Patterns,
}

impl Default for Selection {
    fn default() -> Self {
        Self { tables: vec!["*".to_string()].into(), exclude: Patterns::default() }
    }
}

impl Selection {
    pub(crate) fn takes(&self, table: &TableName) -> bool {
        self.tables.matches(table) && !self.exclude.matches(table)
    }
}

/// Has a run that ends wait for the copies that a writer elsewhere owes it.
#[derive(Default)]
pub struct Vigil {
    /// A table whose copy did not come.
    pub overdue: Mutex<Option<TableName>>,
}

/// The tables of which a reader has no whole copy.
pub(crate) struct Awaited {
    tables: BTreeSet<TableName>,
    heard: Instant,
}

impl Awaited {
    pub fn load(state: &State) -> Result<Self> {
        Ok(Self { tables: state.tables(AWAITED)?.into_iter().collect(), heard: Instant::now() })
    }

    pub fn add(&mut self, table: &TableName, unsaved: &mut State) {
        self.tables.insert(table.clone());
        unsaved.set(State::table_key(AWAITED, table), table);
        self.hear_of(table);
    }

    /// Returns whether it was awaited.
    pub fn remove(&mut self, table: &TableName, unsaved: &mut State) -> bool {
        self.hear_of(table);
        self.tables.remove(table).then(|| unsaved.remove(State::table_key(AWAITED, table))).is_some()
    }

    pub fn hear_of(&mut self, table: &TableName) {
        if self.tables.contains(table) {
            self.heard = Instant::now();
        }
    }

    pub fn tables(&self) -> Vec<TableName> {
        self.tables.iter().cloned().collect()
    }

    /// Whether there is nothing more to wait for, or no hope of it.
    pub fn ends(&self, vigil: &Vigil) -> bool {
        let ends = self.tables.is_empty() || self.heard.elapsed() > PATIENCE;
        if ends {
            *vigil.overdue.lock().unwrap() = self.tables.first().cloned();
        }
        ends
    }
}

/// Another pipeline's log, as the commands see it.
pub struct Subscription {
    pub cluster: Arc<Cluster>,
    pub log: Log,
    pub selection: Selection,
}

impl Admin for Subscription {
    fn check(&mut self, state: &State) -> Result<Report> {
        let (catalog, owner) = (Catalog::read(&self.cluster, "sink", &self.log)?, &self.cluster.config.owner);
        let has_begun = *state != State::default();
        if catalog.tables.is_empty() && !has_begun {
            return Err(fatal!(
                "the topics {}.* hold no table; run the pipeline {owner} first, or correct the source's `pipeline` and \
                 `stage`",
                self.log.name()
            ));
        }
        let Selection { tables, exclude } = &self.selection;
        let known: Vec<_> = catalog.tables.keys().map(TableName::to_string).collect();
        let exclusions = exclude.unmatched(&known).filter(|pattern| !pattern.contains(['*', '?']));
        let unmatched = tables.unmatched(&known).map(|it| ("tables", it)).chain(exclusions.map(|it| ("exclude", it)));
        // Under the same selection, the table was there when the pipeline began.
        let is_proven = has_begun && !self.is_outdated_in(state)?;
        let finding = |(key, pattern)| {
            let message =
                format!("no table of {owner} matches {pattern} in the source's `{key}`{}", nearest(pattern, &known));
            if is_proven { Finding::warning(message) } else { Finding::problem(message) }
        };
        let mut findings: Vec<_> = unmatched.map(finding).collect();
        let taken = catalog.tables.iter().filter(|(origin, _)| self.selection.takes(origin));
        let tables: Vec<_> = taken.flat_map(|(_, tables)| tables.values().cloned()).collect();
        if findings.is_empty() && tables.is_empty() {
            findings.push(Finding::problem("the source's `tables` and `exclude` leave no table to read"));
        }
        Ok(Report { findings, has_begun, tables, ..Report::default() })
    }

    fn fix(&mut self, _: &str) -> Result<()> {
        Err(fatal!("a pipeline does not change the topics that it reads"))
    }

    fn audit(&mut self, _: &State, _: &dyn Fn(&TableName) -> bool) -> Result<Box<dyn Audit>> {
        Err(fatal!(
            "this needs the source database, and the pipeline reads only the topics of {}",
            self.cluster.config.owner
        ))
    }

    fn is_capturing(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn is_outdated_in(&self, state: &State) -> Result<bool> {
        Ok(crate::source::stored_selection(state)? != self.selection)
    }

    fn possessions(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn remove(&mut self) -> Result<()> {
        Ok(())
    }
}
