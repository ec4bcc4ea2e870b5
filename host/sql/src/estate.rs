//! The tables that a pipeline owns in the target, or was told to adopt. It writes, swaps and drops no others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailrace_core::{Error, Origin, Result, Spoiled, State, Table, TableName, fatal};

use crate::catalog::{columns_of, folded, list_columns, list_tables};
use crate::landing::{Family, Landed, Upkeep, free_name};
use crate::{Client, Dialect, Options};

const LIVE: &str = "target";
const COPY: &str = "copy";
const RETIRED: &str = "it is no longer captured";

#[derive(Clone)]
pub struct Estate {
    pub options: Arc<Options>,
    /// These two are by origin. A copy is in shadow tables until it is handed over.
    pub live: BTreeMap<TableName, Family>,
    pub copies: BTreeMap<TableName, Family>,
    /// The copies that no checkpoint has yet, so that a restart would not go on with them.
    unstored: BTreeSet<TableName>,
    /// The origins whose records are to be stored with the next checkpoint.
    changed: BTreeSet<TableName>,
    /// The copies that this cycle has given up. Until it is committed, a restart needs them.
    abandoned: Vec<Family>,
    /// The origins that this cycle has made stale, with the cause, or fresh.
    staleness: BTreeMap<TableName, Option<String>>,
    /// The names of all those tables, folded.
    reserved: BTreeSet<TableName>,
    /// Every table and view of the target, folded, as of this cycle.
    existing: Option<BTreeSet<TableName>>,
}

/// Whether the entry is part of the checkpoint, and not of the record of what the pipeline owns.
pub fn is_checkpoint(key: &str) -> bool {
    !key.starts_with(LIVE)
}

impl Estate {
    pub fn new(options: Arc<Options>) -> Self {
        let (live, copies, unstored, changed, abandoned, staleness, reserved, existing) = Default::default();
        Self { options, live, copies, unstored, changed, abandoned, staleness, reserved, existing }
    }

    pub fn load(state: &State, options: Arc<Options>, dialect: &dyn Dialect) -> Result<Self> {
        let mut estate = Self::new(options);
        let live = state.tables::<Family>(LIVE)?.into_iter().map(|family| (family, true));
        for (family, is_live) in live.chain(state.tables(COPY)?.into_iter().map(|family| (family, false))) {
            let has_moved =
                |table: &&Landed| table.chosen.name.is_none() && table.name.schema != estate.schema_of(&table.source);
            match family.tables.iter().find(has_moved) {
                Some(Landed { source, name, .. }) if state.entries().any(|(key, _)| is_checkpoint(key)) => {
                    return Err(fatal!(
                        "the target's `schema` has changed since {source} landed as {name}; change it back, or start \
                         over with `tailrace drop` and `tailrace run`"
                    ));
                }
                Some(_) => continue,
                None => estate.reserve(&family, dialect),
            }
            if is_live { &mut estate.live } else { &mut estate.copies }.insert(family.origin.table.clone(), family);
        }
        Ok(estate)
    }

    fn reserve(&mut self, family: &Family, dialect: &dyn Dialect) {
        self.reserved.extend(family.tables.iter().map(|table| folded(dialect, &table.name)));
    }

    fn schema_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        self.options.schema.as_deref().unwrap_or(&table.schema)
    }

    pub fn tables_of(&self, origin: &TableName) -> &[Landed] {
        self.live.get(origin).map_or(&[], |family| &family.tables)
    }

    /// The live table for rows of `table`.
    pub fn predecessor(&self, table: &Table) -> Option<&Landed> {
        self.tables_of(&table.origin.table).iter().find(|landed| landed.source == table.name)
    }

    pub fn is_copying(&self, origin: &TableName) -> bool {
        self.copies.contains_key(origin)
    }

    /// Its live tables get the source's changes.
    pub fn is_kept(&self, origin: &TableName) -> bool {
        let was_kept = self.live.get(origin).is_some_and(|family| family.upkeep == Upkeep::Kept);
        self.staleness.get(origin).map_or(was_kept, Option::is_none)
    }

    pub fn shadows(&self) -> BTreeSet<&TableName> {
        self.copies.values().flat_map(|copy| &copy.tables).map(Landed::place).collect()
    }

    /// The tables that the origin's changes go to.
    pub fn family(&mut self, origin: &Origin) -> Result<&mut Family> {
        let family = self.copies.get_mut(&origin.table).or(self.live.get_mut(&origin.table));
        family.filter(|family| family.origin == *origin).ok_or_else(|| {
            fatal!(
                "the target has no copy of {} to change; start over with `tailrace drop` and `tailrace run`",
                origin.table
            )
        })
    }

    /// Changes the record of a table, as of the next checkpoint.
    pub fn edit(&mut self, origin: &Origin, table: &TableName, edit: impl FnOnce(&mut Landed)) -> Result<()> {
        self.changed.insert(origin.table.clone());
        self.family(origin)
            .map(|family| family.tables.iter_mut().find(|landed| landed.source == *table).map_or((), edit))
    }

    /// Records the tables that the origin's changes go to as they are now, unless no checkpoint has them yet.
    pub fn save(&self, origin: &TableName, state: &mut State) {
        match (self.copies.get(origin), self.live.get(origin)) {
            // Only a checkpoint can say that it is whole.
            (Some(copy), _) if !self.unstored.contains(origin) => {
                let is_whole = copy.is_whole && !self.changed.contains(origin);
                state.set(State::table_key(COPY, origin), &Family { is_whole, ..copy.clone() });
            }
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

    /// The copies from which someone else has dropped a table or a column, or whose settings have changed.
    pub fn damaged(&self, client: &mut dyn Client) -> Result<Vec<Spoiled>> {
        let (columns, dialect) = (list_columns(client, None)?, client.dialect());
        let loss = |landed: &Landed, origin: &Origin| match columns.get(&folded(dialect, landed.place())) {
            None => Some(format!("{} is gone from the target", landed.name)),
            Some(_) if landed.chosen != self.options.layout(&landed.table(origin)) => {
                Some(format!("the settings of {} have changed", landed.source))
            }
            Some(columns) => (landed.columns.iter().find(|column| !columns.contains_key(&dialect.fold(&column.name))))
                .map(|column| format!("column {} of {} is gone from the target", column.name, landed.name)),
        };
        let families = self.live.values().chain(self.copies.values()).filter(|family| family.upkeep == Upkeep::Kept);
        let damage = |Family { origin, tables, .. }: &Family| {
            Some(Spoiled::new(origin, tables.iter().find_map(|landed| loss(landed, origin))?))
        };
        Ok(families.filter_map(damage).collect())
    }

    /// The name that the table has in the target, or a new one that is now reserved for it.
    pub fn name_for(&mut self, table: &Table, client: &mut dyn Client) -> Result<TableName> {
        let (layout, copy) = (self.options.layout(table), self.copies.get(&table.origin.table));
        let known = self.tables_of(&table.origin.table).iter().chain(copy.iter().flat_map(|copy| &copy.tables));
        let known: Vec<_> = known
            .filter(|landed| landed.source == table.name)
            .map(|landed| (landed.name.clone(), landed.chosen.clone()))
            .collect();
        let wanted = self.options.destination(&table.name);
        if let Some((name, old)) = known.iter().find(|(name, old)| old.name == layout.name || *name == wanted) {
            let keeps_all =
                (old.mode, &old.source) == (layout.mode, &layout.source) && (layout.is_users || !old.is_users);
            let is_compatible = old.is_plain() || keeps_all;
            return match is_compatible || !self.exists(name, client)? {
                true => Ok(name.clone()),
                false => Err(fatal!(
                    "{name} holds what a new copy would not bring back, so its `mode`, `create` and `source_column` cannot \
                     change; give the table another `name`, or drop it in the target"
                )),
            };
        }
        let in_schema = |name: &str| TableName::new(&wanted.schema, name);
        let is_taken = |name: &str| self.reserved.contains(&folded(client.dialect(), &in_schema(name)));
        let name = in_schema(&free_name(&wanted.name, client.dialect(), is_taken));
        if (layout.name.is_some() || layout.is_users) && name != wanted {
            return Err(fatal!(
                "{} cannot land as {wanted}, which is too long or is another table's; give it another `name`",
                table.name
            ));
        }
        if !layout.is_foreign() && self.exists(&name, client)? {
            return Err(not_ours(&name));
        }
        self.reserved.insert(folded(client.dialect(), &name));
        Ok(name)
    }

    pub fn begin_copy(&mut self, origin: Origin, client: &mut dyn Client) -> Result<()> {
        let retired = self.live.get(&origin.table).filter(|family| family.upkeep == Upkeep::Retired);
        for landed in retired.iter().flat_map(|family| &family.tables).filter(|landed| landed.chosen.is_plain()) {
            let ours: BTreeSet<_> = landed.columns.iter().map(|column| client.dialect().fold(&column.name)).collect();
            let is_adopted = self.options.layout(&landed.table(&origin)).is_users;
            if !is_adopted && columns_of(client, &landed.name)?.keys().any(|column| !ours.contains(column)) {
                return Err(not_ours(&landed.name));
            }
        }
        let table = origin.table.clone();
        self.unstored.insert(table.clone());
        self.changed.insert(table.clone());
        self.copies.insert(table, Family::new(origin));
        Ok(())
    }

    /// Has the origin's tables, if there are any, go on as a new copy with the rows that they have.
    pub fn adopt(&mut self, origin: &Origin) -> bool {
        let is_as_chosen = |landed: &Landed| landed.chosen == self.options.layout(&landed.table(origin));
        let family = self.live.get_mut(&origin.table);
        let Some(family) =
            family.filter(|family| family.origin.id == origin.id && family.tables.iter().all(is_as_chosen))
        else {
            return false;
        };
        family.origin = origin.clone();
        self.staleness.insert(origin.table.clone(), None);
        true
    }

    pub fn finish_copy(&mut self, origin: &Origin) {
        if let Some(copy) = self.copies.get_mut(&origin.table) {
            copy.is_whole = true;
            self.changed.insert(origin.table.clone());
        }
    }

    /// Gives up any copy, and notes why the live tables get no more changes.
    pub fn let_go(&mut self, origin: &TableName, cause: &str, dialect: &dyn Dialect) {
        if let Some(family) = self.copies.remove(origin) {
            self.release(&family, dialect);
            self.abandoned.push(family);
        }
        match self.live.contains_key(origin) {
            true => _ = self.staleness.insert(origin.clone(), Some(cause.into())),
            false => _ = self.staleness.remove(origin),
        }
    }

    /// Frees the names that its origin's live tables do not have.
    fn release(&mut self, family: &Family, dialect: &dyn Dialect) {
        for table in &family.tables {
            if !self.tables_of(&family.origin.table).iter().any(|landed| landed.name == table.name) {
                self.reserved.remove(&folded(dialect, &table.name));
            }
        }
    }

    /// The source no longer has the table. This cycle's changes to it still count.
    pub fn retire(&mut self, origin: &TableName) {
        if let Some(copy) = self.copies.get_mut(origin) {
            copy.upkeep = Upkeep::Retired;
            self.changed.insert(origin.clone());
        }
        if self.live.contains_key(origin) {
            self.staleness.insert(origin.clone(), Some(RETIRED.into()));
        }
    }

    /// Has a copy that was handed over take the place of its origin's tables.
    pub fn succeed(&mut self, family: Family, dialect: &dyn Dialect) {
        let origin = family.origin.table.clone();
        self.copies.remove(&origin);
        self.changed.insert(origin.clone());
        self.staleness.insert(origin.clone(), (family.upkeep == Upkeep::Retired).then(|| RETIRED.into()));
        self.live.insert(origin, family).into_iter().for_each(|old| self.release(&old, dialect));
    }

    /// Drops the abandoned copies, in the open transaction, and records what has changed. Returns the origins that have
    /// become stale, each with the cause, or fresh.
    pub fn end_cycle(
        &mut self,
        state: &mut State,
        client: &mut dyn Client,
    ) -> Result<BTreeMap<TableName, Option<String>>> {
        for family in std::mem::take(&mut self.abandoned) {
            family.tables.iter().try_for_each(|shadow| drop_table(shadow.place(), client))?;
            self.changed.insert(family.origin.table);
        }
        for (origin, cause) in &self.staleness {
            if let Some(family) = self.live.get_mut(origin) {
                family.upkeep = match cause.as_deref() {
                    None => Upkeep::Kept,
                    Some(RETIRED) => Upkeep::Retired,
                    Some(_) => Upkeep::Stale,
                };
            }
        }
        for origin in std::mem::take(&mut self.changed).iter().chain(self.staleness.keys()) {
            self.live.get(origin).into_iter().for_each(|family| state.set(State::table_key(LIVE, origin), family));
            match self.copies.get(origin) {
                Some(copy) => state.set(State::table_key(COPY, origin), copy),
                None => state.remove(State::table_key(COPY, origin)),
            }
        }
        (self.existing, self.unstored) = Default::default();
        Ok(std::mem::take(&mut self.staleness))
    }
}

pub fn drop_table(name: &TableName, client: &mut dyn Client) -> Result<()> {
    client.execute(&format!("DROP TABLE IF EXISTS {}", client.dialect().table(name))).map(drop)
}

fn not_ours(name: &TableName) -> Error {
    fatal!(
        "the target already has {name}, which this pipeline did not make; drop or rename it, give the target another \
         `schema`, or load it as it is with `create = false`"
    )
}
