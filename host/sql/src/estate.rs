//! The tables that a pipeline owns in the target. It writes, swaps and drops no others.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_core::{Error, Origin, Result, Spoiled, State, Table, TableName, fatal};

use crate::landing::{Family, Landed, Upkeep, free_name};
use crate::ledger::list_tables;
use crate::{Client, Dialect};

const LIVE: &str = "target";
const COPY: &str = "copy";
const RETIRED: &str = "it is no longer captured";

/// An unfinished copy, in shadow tables.
#[derive(Clone)]
struct Copy {
    family: Family,
    /// The last checkpoint has it, so a restart goes on with it.
    is_stored: bool,
    is_whole: bool,
}

#[derive(Clone, Default)]
pub struct Estate {
    /// Takes the place of each source table's schema.
    schema: Option<String>,
    /// These two are by origin.
    pub live: BTreeMap<TableName, Family>,
    copies: BTreeMap<TableName, Copy>,
    /// The copies that this cycle has given up. Until it is committed, a restart needs them.
    abandoned: Vec<Family>,
    /// The origins that this cycle has made stale, with the cause, or fresh.
    staleness: BTreeMap<TableName, Option<String>>,
    /// The names of all those tables, folded.
    reserved: BTreeSet<TableName>,
    /// Every table and view of the target, folded, as of this cycle.
    existing: Option<BTreeSet<TableName>>,
}

fn folded(dialect: &dyn Dialect, name: &TableName) -> TableName {
    TableName::new(dialect.fold(&name.schema), dialect.fold(&name.name))
}

/// Whether the entry is part of the checkpoint, and not of the record of what the pipeline owns.
pub fn is_checkpoint(key: &str) -> bool {
    !key.starts_with(LIVE)
}

impl Estate {
    pub fn load(state: &State, schema: Option<String>, dialect: &dyn Dialect) -> Result<Self> {
        let mut estate = Self { schema, ..Self::default() };
        let live = state.tables::<Family>(LIVE)?.into_iter().map(|family| (family, true));
        for (family, is_live) in live.chain(state.tables(COPY)?.into_iter().map(|family| (family, false))) {
            match family.tables.iter().find(|table| table.name.schema != estate.schema_of(&table.source)) {
                Some(Landed { source, name, .. }) if state.entries().any(|(key, _)| is_checkpoint(key)) => {
                    return Err(fatal!(
                        "the target's `schema` has changed since {source} landed as {name}; change it back, or start \
                         over with `tailrace drop` and `tailrace run`"
                    ));
                }
                Some(_) => continue,
                None => estate.reserved.extend(family.tables.iter().map(|table| folded(dialect, &table.name))),
            }
            let origin = family.origin.table.clone();
            match is_live {
                true => _ = estate.live.insert(origin, family),
                false => _ = estate.copies.insert(origin, Copy { family, is_stored: true, is_whole: false }),
            }
        }
        Ok(estate)
    }

    fn schema_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        self.schema.as_deref().unwrap_or(&table.schema)
    }

    fn tables_of(&self, origin: &TableName) -> &[Landed] {
        self.live.get(origin).map_or(&[], |family| &family.tables)
    }

    /// The table that a shadow of `table` will replace.
    pub fn predecessor(&self, table: &Table) -> Option<&Landed> {
        let landed = self.tables_of(&table.origin.table).iter().find(|landed| landed.source == table.name);
        landed.filter(|_| self.is_copying(&table.origin))
    }

    pub fn is_copying(&self, origin: &Origin) -> bool {
        self.copies.contains_key(&origin.table)
    }

    pub fn shadows(&self) -> BTreeSet<&TableName> {
        self.copies.values().flat_map(|copy| &copy.family.tables).map(Landed::place).collect()
    }

    /// The tables that the origin's changes go to.
    pub fn family(&mut self, origin: &Origin) -> Result<&mut Family> {
        let copy = self.copies.get_mut(&origin.table).map(|copy| &mut copy.family);
        copy.or(self.live.get_mut(&origin.table)).filter(|family| family.origin == *origin).ok_or_else(|| {
            fatal!(
                "the target has no copy of {} to change; start over with `tailrace drop` and `tailrace run`",
                origin.table
            )
        })
    }

    /// Records those tables as they are now, unless they are a copy that no checkpoint has yet.
    pub fn save(&self, origin: &TableName, state: &mut State) {
        match (self.copies.get(origin), self.live.get(origin)) {
            (Some(copy), _) if copy.is_stored => state.set(State::table_key(COPY, origin), &copy.family),
            (None, Some(family)) => state.set(State::table_key(LIVE, origin), family),
            _ => {}
        }
    }

    fn exists(&mut self, name: &TableName, client: &mut dyn Client) -> Result<bool> {
        if self.existing.is_none() {
            self.existing = Some(list_tables(client)?.iter().map(|name| folded(client.dialect(), name)).collect());
        }
        Ok(self.existing.as_ref().is_some_and(|existing| existing.contains(&folded(client.dialect(), name))))
    }

    /// The copies from which someone else has dropped a table or a column.
    pub fn damaged(&self, client: &mut dyn Client) -> Result<Vec<Spoiled>> {
        let (columns, dialect) = (list_columns(client)?, client.dialect());
        let loss = |landed: &Landed| match columns.get(&folded(dialect, landed.place())) {
            None => Some(format!("{} is gone from the target", landed.name)),
            Some(columns) => (landed.columns.iter().find(|column| !columns.contains(&dialect.fold(&column.name))))
                .map(|column| format!("column {} of {} is gone from the target", column.name, landed.name)),
        };
        let families = self.live.values().chain(self.copies.values().map(|copy| &copy.family));
        let damage = |family: &Family| Some(Spoiled::new(&family.origin, family.tables.iter().find_map(loss)?));
        Ok(families.filter(|family| family.upkeep == Upkeep::Kept).filter_map(damage).collect())
    }

    /// The name that the table has in the target, or a new one that is now reserved for it.
    pub fn name_for(&mut self, table: &Table, client: &mut dyn Client) -> Result<TableName> {
        let copy = self.copies.get(&table.origin.table).map_or(&[][..], |copy| &copy.family.tables);
        if let Some(landed) =
            self.tables_of(&table.origin.table).iter().chain(copy).find(|landed| landed.source == table.name)
        {
            return Ok(landed.name.clone());
        }
        let in_schema = |name: &str| TableName::new(self.schema_of(&table.name), name);
        let is_taken = |name: &str| self.reserved.contains(&folded(client.dialect(), &in_schema(name)));
        let name = in_schema(&free_name(&table.name.name, is_taken));
        if self.exists(&name, client)? {
            return Err(not_ours(&name));
        }
        self.reserved.insert(folded(client.dialect(), &name));
        Ok(name)
    }

    pub fn begin_copy(&mut self, origin: Origin, client: &mut dyn Client) -> Result<()> {
        if let Some(family) = self.live.get(&origin.table).filter(|family| family.upkeep == Upkeep::Retired) {
            let (existing, dialect) = (list_columns(client)?, client.dialect());
            for landed in &family.tables {
                let ours: BTreeSet<_> = landed.columns.iter().map(|column| dialect.fold(&column.name)).collect();
                if existing.get(&folded(dialect, &landed.name)).is_some_and(|columns| !columns.is_subset(&ours)) {
                    return Err(not_ours(&landed.name));
                }
            }
        }
        let (table, family) = (origin.table.clone(), Family { origin, tables: Vec::new(), upkeep: Upkeep::Kept });
        self.copies.insert(table, Copy { family, is_stored: false, is_whole: false });
        Ok(())
    }

    /// Has the origin's tables, if there are any, go on as a new copy with the rows that they have.
    pub fn adopt(&mut self, origin: &Origin) -> bool {
        let Some(family) = self.live.get_mut(&origin.table).filter(|family| family.origin.id == origin.id) else {
            return false;
        };
        family.origin = origin.clone();
        self.staleness.insert(origin.table.clone(), None);
        true
    }

    pub fn finish_copy(&mut self, origin: &Origin) {
        if let Some(copy) = self.copies.get_mut(&origin.table) {
            copy.is_whole = true;
            self.staleness.insert(origin.table.clone(), None);
        }
    }

    /// Gives up any unfinished copy, and notes why the live tables get no more changes.
    pub fn let_go(&mut self, origin: &TableName, cause: &str, dialect: &dyn Dialect) {
        if let Some(Copy { family, .. }) = self.copies.remove(origin) {
            for shadow in &family.tables {
                if !self.tables_of(origin).iter().any(|landed| landed.name == shadow.name) {
                    self.reserved.remove(&folded(dialect, &shadow.name));
                }
            }
            self.abandoned.push(family);
        }
        match self.live.contains_key(origin) {
            true => _ = self.staleness.insert(origin.clone(), Some(cause.into())),
            false => _ = self.staleness.remove(origin),
        }
    }

    /// The source no longer has the table. This cycle's changes to it still count.
    pub fn retire(&mut self, origin: &TableName) {
        if self.live.contains_key(origin) || self.copies.contains_key(origin) {
            self.staleness.insert(origin.clone(), Some(RETIRED.into()));
        }
    }

    pub fn has_copy_to_end(&self) -> bool {
        !self.abandoned.is_empty() || self.copies.values().any(|copy| copy.is_whole)
    }

    /// Drops the abandoned copies and swaps in the finished ones, in the cycle's transaction.
    pub fn end_copies(&mut self, state: &mut State, client: &mut dyn Client) -> Result<()> {
        for family in std::mem::take(&mut self.abandoned) {
            family.tables.iter().try_for_each(|shadow| drop_table(shadow.place(), client))?;
            state.remove(State::table_key(COPY, &family.origin.table));
        }
        for (origin, copy) in self.copies.extract_if(.., |_, copy| copy.is_whole).collect::<Vec<_>>() {
            state.remove(State::table_key(COPY, &origin));
            self.swap(copy.family, client)?;
        }
        Ok(())
    }

    /// Returns the origins that have become stale, each with the cause, or fresh.
    pub fn end_cycle(&mut self, state: &mut State) -> BTreeMap<TableName, Option<String>> {
        for (origin, copy) in self.copies.iter_mut().filter(|(_, copy)| !copy.is_stored) {
            copy.is_stored = true;
            state.set(State::table_key(COPY, origin), &copy.family);
        }
        for (origin, cause) in &self.staleness {
            if let Some(family) = self.live.get_mut(origin) {
                family.upkeep = match cause.as_deref() {
                    None => Upkeep::Kept,
                    Some(RETIRED) => Upkeep::Retired,
                    Some(_) => Upkeep::Stale,
                };
                state.set(State::table_key(LIVE, origin), family);
            }
        }
        self.existing = None;
        std::mem::take(&mut self.staleness)
    }

    fn swap(&mut self, mut copy: Family, client: &mut dyn Client) -> Result<()> {
        for old in self.live.remove(&copy.origin.table).into_iter().flat_map(|family| family.tables) {
            drop_table(&old.name, client)?;
            self.reserved.remove(&folded(client.dialect(), &old.name));
        }
        for landed in &mut copy.tables {
            let (shadow, name) =
                (client.dialect().table(landed.place()), client.dialect().identifier(&landed.name.name));
            client.execute(&format!("ALTER TABLE {shadow} RENAME TO {name}"))?;
            self.reserved.insert(folded(client.dialect(), &landed.name));
            landed.shadow = None;
        }

        self.live.insert(copy.origin.table.clone(), copy);
        Ok(())
    }
}

fn drop_table(name: &TableName, client: &mut dyn Client) -> Result<()> {
    client.execute(&format!("DROP TABLE IF EXISTS {}", client.dialect().table(name))).map(drop)
}

/// Each table's columns, all folded.
fn list_columns(client: &mut dyn Client) -> Result<BTreeMap<TableName, BTreeSet<String>>> {
    let (rows, dialect, mut columns) =
        (client.query(&client.dialect().list_columns())?, client.dialect(), BTreeMap::new());
    for row in rows {
        let table = folded(dialect, &TableName::new(&row[0], &row[1]));
        columns.entry(table).or_insert_with(BTreeSet::new).insert(dialect.fold(&row[2]));
    }
    Ok(columns)
}

fn not_ours(name: &TableName) -> Error {
    fatal!(
        "the target already has {name}, which this pipeline did not make; drop or rename it, or give the target another \
         `schema`"
    )
}
