//! What a log holds now, kept with its writer's state for readers that have not followed it from the start.

use std::collections::BTreeMap;
use std::sync::Arc;

use tailrace_core::{Notice, Result, State, Table, TableName};

use crate::{Cluster, Log, stored_state};

const TABLES: &str = "catalog";
const RECIPE: &str = "recipe";

#[derive(Default)]
pub struct Catalog {
    /// By origin and name.
    pub tables: BTreeMap<TableName, BTreeMap<TableName, Arc<Table>>>,
    /// That of the last writer.
    pub recipe: Option<u32>,
    unsaved: State,
}

/// One for each table, since an origin may have more tables than fit in a message.
fn key(table: &Table) -> String {
    format!("{} {}", State::table_key(TABLES, &table.origin.table), table.name.quoted())
}

impl Catalog {
    pub fn read(cluster: &Cluster, stage: &str, log: &Log) -> Result<Self> {
        Self::load(&stored_state(cluster, stage, log)?)
    }

    pub fn load(state: &State) -> Result<Self> {
        let mut this = Self { recipe: state.get(RECIPE)?.flatten(), ..Self::default() };
        for table in state.tables::<Arc<Table>>(TABLES)? {
            this.tables.entry(table.origin.table.clone()).or_default().insert(table.name.clone(), table);
        }
        Ok(this)
    }

    pub fn set_recipe(&mut self, recipe: Option<u32>) {
        self.recipe = recipe;
        self.unsaved.set(RECIPE, &recipe);
    }

    pub fn enter(&mut self, table: &Arc<Table>) {
        let tables = self.tables.entry(table.origin.table.clone()).or_default();
        if tables.insert(table.name.clone(), table.clone()).as_ref() != Some(table) {
            self.unsaved.set(key(table), table);
        }
    }

    pub fn heed(&mut self, notice: &Notice) {
        let gone = match notice {
            Notice::Copy(copy) => &copy.origin.table,
            Notice::Dropped(table) => table,
            Notice::Reshaped { tables, .. } => return tables.iter().for_each(|table| self.enter(table)),
            Notice::Copied(_) | Notice::Spoiled(_) => return,
        };
        self.tables.remove(gone).unwrap_or_default().values().for_each(|table| self.unsaved.remove(key(table)));
    }

    pub fn take_unsaved(&mut self) -> State {
        std::mem::take(&mut self.unsaved)
    }
}
