//! DDL, each piece in a transaction of its own with the record of what it did.

use tailrace_core::{Next, Origin, Result, Spoiled, State, Table};

use super::SqlSink;
use crate::catalog::{Columns, columns_of};
use crate::landing::{Family, Landed, Upkeep};
use crate::reshaping::{Misfit, Tailor};

/// What becomes of the values in a column that the target has before the pipeline does.
#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Stay,
    /// A column that is new to the source is NULL in the rows so far, so they call for a new copy.
    AreWrong,
}

impl SqlSink {
    /// Runs DDL, and stores the tables as it leaves them. If the target refuses, as when an index of the user's depends
    /// on a column, the origin is to be copied again.
    fn alter(&mut self, origin: &Origin, statements: &[String], altered: Vec<Landed>) -> Result<()> {
        let (before, mut state) =
            (std::mem::replace(&mut self.estate.family(origin)?.tables, altered), State::default());
        self.estate.save(&origin.table, &mut state);
        self.ledger.begin(&mut *self.client)?;
        match statements.iter().try_for_each(|statement| self.client.execute(statement).map(drop)) {
            Err(error) if error.next == Next::Stop && !self.estate.is_copying(&origin.table) => {
                self.client.execute("ROLLBACK")?;
                self.estate.family(origin)?.tables = before;
                self.refuse(Spoiled::new(origin, error.to_string()));
                Ok(())
            }
            executed => executed.and_then(|()| self.ledger.commit(&mut *self.client, &state)),
        }
    }

    fn existing(&mut self, landed: &Landed) -> Result<Columns> {
        if landed.layout().is_plain() { Ok(Columns::new()) } else { columns_of(&mut *self.client, &landed.name) }
    }

    /// Creates or alters the target's table to take rows of `table`, or refuses its origin.
    pub(super) fn land(&mut self, table: &Table, found: Found) -> Result<()> {
        let origin = &table.origin;
        let mut landed = match self.estate.family(origin)?.tables.iter().find(|landed| landed.source == table.name) {
            Some(landed) if landed.fits(table) => return Ok(()),
            Some(landed) => landed.clone(),
            None => {
                let name = self.estate.name_for(table, &mut *self.client)?;
                let shadow = self.estate.is_copying(&origin.table).then(|| self.ledger.scratch_table(&name.schema));
                Landed::new(table, name, shadow, self.options.layout(table))
            }
        };
        let (existing, known) = (self.existing(&landed)?, landed.columns.len());
        let predecessor = self.estate.predecessor(table).filter(|_| landed.shadow.is_some());
        let mut statements = match (Tailor { dialect: self.client.dialect(), existing: &existing, predecessor })
            .fit(&mut landed, table)
        {
            Ok(statements) => statements,
            Err(Misfit::Lasting(error)) => return Err(error),
            Err(Misfit::Retyped(cause)) => {
                self.refuse(Spoiled::new(origin, cause));
                return Ok(());
            }
        };
        for column in landed.columns[known..].iter().filter(|_| found == Found::AreWrong) {
            let dialect = self.client.dialect();
            let query = existing
                .contains_key(&dialect.fold(&column.name))
                .then(|| landed.find_value(&column.name, table, dialect));
            if query.map(|query| self.client.query(&query)).transpose()?.is_some_and(|rows| !rows.is_empty()) {
                self.refuse(Spoiled::new(
                    origin,
                    format!("the new column {} of {} already has values", column.name, landed.name),
                ));
                return Ok(());
            }
        }
        landed.is_indexed |= known == 0 && !existing.is_empty();
        statements
            .extend(landed.index(table, &self.options.of(table), self.client.dialect(), || self.ledger.index_name()));
        let mut tables = self.estate.family(origin)?.tables.clone();
        tables.retain(|other| other.source != landed.source);
        tables.push(landed);
        self.alter(origin, &statements, tables)
    }

    /// Lands each shape that this cycle has.
    pub(super) fn land_pending(&mut self) -> Result<()> {
        let shapes = self
            .pending
            .values()
            .flat_map(|pending| pending.batches.iter().flatten().map(|batch| &batch.table).chain(&pending.reshaped));
        let mut shapes: Vec<_> = shapes.cloned().collect();
        shapes.dedup();
        // An earlier one may have had its origin refused.
        shapes.iter().try_for_each(|table| {
            if self.pending.contains_key(&table.origin.table) { self.land(table, Found::AreWrong) } else { Ok(()) }
        })
    }

    /// Drops and renames the columns that committed DDL has left to be.
    pub(super) fn tidy(&mut self) -> Result<()> {
        let current =
            self.estate.live.values().filter(|family| family.upkeep == Upkeep::Kept).chain(self.estate.copies.values());
        let untidy = current.filter(|family| family.tables.iter().any(|table| table.wanted.is_some()));
        for Family { origin, mut tables, .. } in untidy.cloned().collect::<Vec<_>>() {
            let mut statements = Vec::new();
            for landed in &mut tables {
                let (existing, dialect) = (self.existing(landed)?, self.client.dialect());
                statements.extend(Tailor { dialect, existing: &existing, predecessor: None }.tidy(landed));
                let table = landed.table(&origin);
                statements.extend(landed.index(&table, &self.options.of(&table), dialect, || self.ledger.index_name()));
            }
            self.alter(&origin, &statements, tables)?;
        }
        Ok(())
    }
}
