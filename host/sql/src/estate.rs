//! The tables that a pipeline owns in the target. It writes, swaps and drops no others.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_core::{Origin, Result, State, Table, TableName, fatal};

use crate::landing::{Family, Landed, free_name};
use crate::ledger::list_tables;
use crate::{Client, Dialect};

const OWNER: &str = "target";

#[derive(Default)]
pub struct Estate {
    /// Takes the place of each source table's schema.
    schema: Option<String>,
    /// By origin.
    pub live: BTreeMap<TableName, Family>,
    /// The names of those tables and of the copies in progress, folded.
    reserved: BTreeSet<TableName>,
    /// Every table and view of the target, folded, as of this cycle.
    existing: Option<BTreeSet<TableName>>,
}

fn folded(dialect: &dyn Dialect, name: &TableName) -> TableName {
    TableName::new(dialect.fold(&name.schema), dialect.fold(&name.name))
}

/// Whether the entry is part of the checkpoint, and not of the record of what the pipeline owns.
pub fn is_checkpoint(key: &str) -> bool {
    !key.starts_with(OWNER)
}

pub fn save(family: &Family, state: &mut State) {
    state.set(State::table_key(OWNER, &family.origin.table), family);
}

impl Estate {
    pub fn load(state: &State, schema: Option<String>, dialect: &dyn Dialect) -> Result<Self> {
        let mut estate = Self { schema, ..Self::default() };
        for family in state.tables::<Family>(OWNER)? {
            match family.tables.iter().find(|table| table.name.schema != estate.schema_of(&table.source)) {
                None => estate.settle(family, dialect),
                Some(Landed { source, name, .. }) if state.entries().any(|(key, _)| is_checkpoint(key)) => {
                    return Err(fatal!(
                        "the target's `schema` has changed since {source} landed as {name}; change it back, or start \
                         over with `tailrace drop` and `tailrace run`"
                    ));
                }
                Some(_) => {}
            }
        }
        Ok(estate)
    }

    fn settle(&mut self, family: Family, dialect: &dyn Dialect) {
        self.reserved.extend(family.tables.iter().map(|table| folded(dialect, &table.name)));
        self.live.insert(family.origin.table.clone(), family);
    }

    fn schema_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        self.schema.as_deref().unwrap_or(&table.schema)
    }

    fn tables_of(&self, origin: &TableName) -> &[Landed] {
        self.live.get(origin).map_or(&[], |family| &family.tables)
    }

    fn exists(&mut self, name: &TableName, client: &mut dyn Client) -> Result<bool> {
        if self.existing.is_none() {
            self.existing = Some(list_tables(client)?.iter().map(|name| folded(client.dialect(), name)).collect());
        }
        Ok(self.existing.as_ref().is_some_and(|existing| existing.contains(&folded(client.dialect(), name))))
    }

    pub fn end_cycle(&mut self) {
        self.existing = None;
    }

    /// The tables that someone else has dropped.
    pub fn missing(&mut self, client: &mut dyn Client) -> Result<Vec<(Origin, TableName)>> {
        let tables = self
            .live
            .values()
            .flat_map(|family| family.tables.iter().map(|table| (family.origin.clone(), table.name.clone())));
        let mut missing = Vec::new();
        for (origin, name) in tables.collect::<Vec<_>>() {
            if !self.exists(&name, client)? {
                missing.push((origin, name));
            }
        }
        Ok(missing)
    }

    /// The name that the table has in the target, or a new one that is now reserved for it.
    pub fn name_for(&mut self, table: &Table, client: &mut dyn Client) -> Result<TableName> {
        if let Some(landed) = self.tables_of(&table.origin.table).iter().find(|landed| landed.source == table.name) {
            return Ok(landed.name.clone());
        }
        let in_schema = |name: &str| TableName::new(self.schema_of(&table.name), name);
        let is_taken = |name: &str| self.reserved.contains(&folded(client.dialect(), &in_schema(name)));
        let name = in_schema(&free_name(&table.name.name, is_taken));
        if self.exists(&name, client)? {
            return Err(fatal!(
                "the target already has {name}, which this pipeline did not make; drop or rename it, or give the \
                 target another `schema`"
            ));
        }
        self.reserved.insert(folded(client.dialect(), &name));
        Ok(name)
    }

    /// Drops the shadows of a copy that will not be finished.
    pub fn abandon(&mut self, copy: Family, client: &mut dyn Client) -> Result<()> {
        for shadow in &copy.tables {
            client.execute(&format!("DROP TABLE {}", client.dialect().table(shadow.place())))?;
            if !self.tables_of(&copy.origin.table).iter().any(|landed| landed.name == shadow.name) {
                self.reserved.remove(&folded(client.dialect(), &shadow.name));
            }
        }
        Ok(())
    }

    /// Puts a finished copy in the place of its origin's tables, in the open transaction.
    pub fn swap(&mut self, mut copy: Family, state: &mut State, client: &mut dyn Client) -> Result<()> {
        for old in self.live.remove(&copy.origin.table).into_iter().flat_map(|family| family.tables) {
            client.execute(&format!("DROP TABLE IF EXISTS {}", client.dialect().table(&old.name)))?;
            self.reserved.remove(&folded(client.dialect(), &old.name));
        }
        for landed in &mut copy.tables {
            let (shadow, name) =
                (client.dialect().table(landed.place()), client.dialect().identifier(&landed.name.name));
            client.execute(&format!("ALTER TABLE {shadow} RENAME TO {name}"))?;
            landed.shadow = None;
        }
        save(&copy, state);
        self.settle(copy, client.dialect());
        Ok(())
    }
}
