//! Looks at a pipeline's part of the target, as of one commit, and changes nothing.

use std::sync::Arc;

use arrow_array::new_null_array;
use tailrace_core::{Changes, Finding, Origin, Result, Spoiled, State, Table, TableName};

use crate::estate::Estate;
use crate::landing::Landed;
use crate::ledger::Ledger;
use crate::{Client, Options};

pub struct Inspector {
    client: Box<dyn Client>,
    estate: Estate,
    /// That of the stage which writes the target.
    pub state: State,
}

impl Inspector {
    pub fn open(mut client: Box<dyn Client>, options: Options) -> Result<Self> {
        let state = Ledger::new(&options.pipeline).read(&mut *client)?;
        Ok(Self { estate: Estate::load(&state, options.schema, client.dialect())?, client, state })
    }

    /// Whether `tables` could land.
    pub fn check(mut self, tables: &[Arc<Table>]) -> Vec<Finding> {
        let refusals = tables.iter().filter_map(|table| self.estate.name_for(table, &mut *self.client).err());
        refusals.map(Finding::problem).collect()
    }

    /// The copy of each source table that the target holds.
    pub fn copies(&self) -> Vec<Origin> {
        self.estate.live.values().map(|family| family.origin.clone()).collect()
    }

    pub fn damaged(&mut self) -> Result<Vec<Spoiled>> {
        self.estate.damaged(&mut *self.client)
    }

    fn landed(&self, origin: &TableName) -> &[Landed] {
        self.estate.live.get(origin).map_or(&[], |family| &family.tables)
    }

    /// How the origin's tables are not `tables`, rows aside. What a transform has discovered need not have landed yet.
    pub fn misfit(&self, origin: &TableName, tables: &[Arc<Table>]) -> Option<String> {
        self.landed(origin).iter().find_map(|landed| {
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
        let landed = self.landed(&table.origin.table).iter().find(|landed| landed.source == table.name).cloned();
        let Some(landed) = landed else { return Ok(true) };
        let has_landed: Vec<_> = table.columns.iter().map(|column| landed.find(column).is_some()).collect();
        self.client.scan(&landed.name, &landed.fields(table), &mut |arrays| {
            let (rows, mut arrays) = (arrays[0].len(), arrays.into_iter());
            let cells = table.columns.iter().zip(&has_landed).map(|(column, has_landed)| {
                has_landed.then(|| arrays.next()).flatten().unwrap_or_else(|| new_null_array(&column.ty.arrow(), rows))
            });
            visit(Changes::of_copy(table.clone(), cells.collect()))
        })
    }
}
