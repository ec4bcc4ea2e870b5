//! Looks at a pipeline's part of the target, as of one commit, and changes nothing.

use std::sync::Arc;

use arrow_array::new_null_array;
use tailrace_core::{Changes, Finding, Origin, Result, Spoiled, State, Table, TableName};

use crate::catalog::columns_of;
use crate::estate::Estate;
use crate::journal::Journal;
use crate::landing::Landed;
use crate::layout::{Mode, VALID_FROM, VALID_TO};
use crate::ledger::Ledger;
use crate::reshaping::{Misfit, Tailor};
use crate::rows::{Rows, list};
use crate::{Client, Options};

pub struct Inspector {
    client: Box<dyn Client>,
    estate: Estate,
    /// That of the stage which writes the target.
    pub state: State,
    /// A cycle of several transactions is under way, so the tables are at no commit of the source.
    pub is_torn: bool,
}

impl Inspector {
    /// `client` sees the target as of one commit.
    pub fn open(mut client: Box<dyn Client>, options: Options) -> Result<Self> {
        let state = Ledger::new(&options.pipeline).read(&mut *client)?;
        let (estate, is_torn) =
            (Estate::load(&state, options.into(), client.dialect())?, Journal::stored(&state)?.is_some());
        Ok(Self { estate, client, state, is_torn })
    }

    /// Whether `tables` could land.
    pub fn check(mut self, tables: &[Arc<Table>]) -> Vec<Finding> {
        tables
            .iter()
            .filter_map(|table| self.check_one(table).unwrap_or_else(|error| Some(Finding::problem(error))))
            .collect()
    }

    fn check_one(&mut self, table: &Table) -> Result<Option<Finding>> {
        let (name, layout) = (self.estate.name_for(table, &mut *self.client)?, self.estate.options.layout(table));
        // A plain table of ours is replaced, unless the user takes it over.
        let predecessor = self.estate.predecessor(table).filter(|old| old.name == name);
        let is_adopted =
            layout.is_users || (layout.is_foreign() && predecessor.is_none_or(|old| !old.chosen.is_plain()));
        let existing = if is_adopted { columns_of(&mut *self.client, &name)? } else { Default::default() };
        let (dialect, mut landed) = (self.client.dialect(), Landed::new(table, name, None, layout));
        // The table may know a column that was renamed since by its old name.
        let mut table = table.clone();
        for column in table.columns.iter_mut().filter(|_| predecessor.is_some()) {
            let old = predecessor.and_then(|old| Some(&old.columns[old.find(column)?].source.name));
            column.name = old.unwrap_or(&column.name).clone();
        }
        if let Err(Misfit::Lasting(error)) =
            (Tailor { dialect, existing: &existing, predecessor }).fit(&mut landed, &table)
        {
            return Err(error);
        }
        let key: Vec<_> = table.identity.group().iter().map(|&column| landed.columns[column].name.clone()).collect();
        let is_searched = landed.chosen.is_users && landed.chosen.mode != Mode::Append && !key.is_empty();
        let Some(query) = dialect.list_indexed(&landed.name).filter(|_| is_searched) else { return Ok(None) };
        let advice = format!(
            "{} has no index on its key, so each cycle reads all of it; run in the target: CREATE INDEX ON {} ({});",
            landed.name,
            dialect.table(&landed.name),
            list(key.iter().map(|name| dialect.identifier(name)))
        );
        let leads = |name: &String| {
            key.contains(name) || landed.chosen.source.as_ref().is_some_and(|source| source.name == *name)
        };
        Ok((!self.client.query(&query)?.iter().any(|row| leads(&row[0]))).then(|| Finding::warning(advice)))
    }

    /// For each history table, its name and a query for the rows that the source had at that time.
    pub fn as_of(&self, micros: i64) -> Vec<(TableName, String)> {
        let tables = self
            .estate
            .live
            .values()
            .flat_map(|family| family.tables.iter().map(|landed| (landed, landed.table(&family.origin))));
        let query = |(landed, table): (&Landed, Arc<Table>)| {
            let rows = Rows::new(self.client.dialect(), landed, &table);
            let source = landed.chosen.source.iter().map(|source| rows.own(&source.name));
            let cells = list((0..table.columns.len()).map(|column| rows.stored(column)).chain(source));
            let (from, to, time) = (rows.own(VALID_FROM), rows.own(VALID_TO), rows.instant(micros));
            (
                landed.name.clone(),
                format!(
                    "SELECT {cells} FROM {} t WHERE {from} <= {time} AND ({to} IS NULL OR {to} > {time})",
                    rows.target()
                ),
            )
        };
        tables.filter(|(landed, _)| landed.chosen.mode == Mode::History).map(query).collect()
    }

    /// The target's tables and views, whoever has made them.
    pub fn all_tables(&mut self) -> Result<Vec<TableName>> {
        let rows = self.client.query(
            "SELECT table_schema, table_name FROM information_schema.tables
             WHERE table_schema NOT IN ('information_schema', 'pg_catalog', '_tailrace')",
        )?;
        Ok(rows.iter().map(|row| TableName::new(&row[0], &row[1])).collect())
    }

    /// Whether the origin's changes go to a copy that has yet to be handed over.
    pub fn is_copying(&self, origin: &TableName) -> bool {
        self.estate.is_copying(origin)
    }

    pub fn has_copy_pending(&self) -> bool {
        !self.estate.copies.is_empty()
    }

    /// The copy of each source table that the target holds.
    pub fn copies(&self) -> Vec<Origin> {
        self.estate.live.values().map(|family| family.origin.clone()).collect()
    }

    pub fn damaged(&mut self) -> Result<Vec<Spoiled>> {
        self.estate.damaged(&mut *self.client)
    }

    /// How the origin's tables are not `tables`, rows aside. What a transform has discovered need not have landed yet.
    pub fn misfit(&self, origin: &TableName, tables: &[Arc<Table>]) -> Option<String> {
        self.estate.tables_of(origin).iter().find_map(|landed| {
            let (name, table) = (&landed.name, tables.iter().find(|table| table.name == landed.source));
            let Some(table) = table else { return Some(format!("{name} is only in the target")) };
            let extra =
                landed.columns.iter().map(|column| &column.source).find(|column| !table.columns.contains(column));
            let missing = table.columns.iter().find(|column| column.id.is_some() && landed.find(column).is_none());
            (extra.map(|column| format!("column {} {} of {name} is only in the target", column.name, column.ty)))
                .or(missing.map(|column| format!("column {} of {name} is missing from the target", column.name)))
        })
    }

    /// Reads a table that has no `misfit`. Returns false if someone else has changed the type of a column.
    pub fn scan(&mut self, table: &Arc<Table>, mut visit: impl FnMut(Changes) -> Result<()>) -> Result<bool> {
        let Some(landed) = self.estate.predecessor(table) else { return Ok(true) };
        let (stored, places) =
            (landed.table(&table.origin), Vec::from_iter(table.columns.iter().map(|column| landed.find(column))));
        let query = Rows::new(self.client.dialect(), landed, &stored).current(None);
        self.client.scan(&query, &Vec::from_iter(stored.columns.iter().map(|column| column.ty)), &mut |arrays| {
            let cells = table.columns.iter().zip(&places).map(|(column, place)| {
                place.map_or_else(|| new_null_array(&column.ty.arrow(), arrays[0].len()), |place| arrays[place].clone())
            });
            visit(Changes::of_copy(table.clone(), cells.collect()))
        })
    }
}
