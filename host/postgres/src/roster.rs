//! Which tables the pipeline takes. The file's patterns decide, except for tables that are new or were renamed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tailrace_core::{Patterns, Result, State, TableName};

use crate::Config;
use crate::catalog::Catalog;

const KEY: &str = "roster";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// The patterns that the rest was decided under.
    tables: Patterns,
    exclude: Patterns,
    /// A name stays here when its table goes, since another may be swapped in.
    names: BTreeSet<TableName>,
    /// The OIDs of the tables that are taken.
    taken: BTreeSet<u32>,
    /// The name under which each table was excluded, by OID.
    excluded: BTreeMap<u32, TableName>,
    /// Those that `exclude` writes out, and that have existed.
    excluded_names: BTreeSet<TableName>,
}

impl Roster {
    pub fn load(state: &State) -> Result<Self> {
        Ok(state.get(KEY)?.unwrap_or_default())
    }

    pub fn save(&self, state: &mut State) {
        state.set(KEY, self);
    }

    /// The names that the pipeline has known, which its file may still mention.
    pub fn known_names(&self) -> impl Iterator<Item = &TableName> {
        self.names.iter().chain(&self.excluded_names)
    }

    pub fn is_for_other(&self, config: &Config) -> bool {
        !self.tables.is_empty() && (&self.tables, &self.exclude) != (&config.tables, &config.exclude)
    }

    pub fn takes(&self, config: &Config, oid: u32, name: &TableName) -> bool {
        let is_expected = self.names.contains(name) || config.tables.names(name);
        let is_new = || !self.taken.contains(&oid) && self.tables.matches(name) && !self.exclude.matches(name);
        config.selects(name)
            && (is_expected || (self.excluded_as(config, oid).is_none() && !(config.ignores_new_tables && is_new())))
    }

    pub fn excluded_as(&self, config: &Config, oid: u32) -> Option<&TableName> {
        self.excluded.get(&oid).filter(|name| config.exclude.matches(name))
    }

    pub fn after(&self, config: &Config, Catalog { candidates, partitions, .. }: &Catalog) -> Self {
        let mut next = Self { tables: config.tables.clone(), exclude: config.exclude.clone(), ..Self::default() };

        next.names.extend(self.names.iter().filter(|name| config.selects(name)).cloned());
        let written_out =
            self.excluded_names.iter().chain(candidates.values()).filter(|name| config.exclude.names(name));
        next.excluded_names.extend(written_out.cloned());
        for (&oid, name) in candidates {
            if self.takes(config, oid, name) {
                next.names.insert(name.clone());
                next.taken.insert(oid);
            } else if let Some(name) = self.excluded_as(config, oid).or(config.exclude.matches(name).then_some(name)) {
                next.excluded.insert(oid, name.clone());
            }
        }
        // A partition that is detached becomes a table of its own.
        for (partition, root) in partitions {
            next.excluded.extend(next.excluded.get(root).cloned().map(|name| (*partition, name)));
        }
        next
    }
}
