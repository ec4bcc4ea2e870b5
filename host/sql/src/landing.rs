//! Where and under which names a pipeline's tables are in the target, and the DDL that keeps them in shape.

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Origin, Table, TableName};

use crate::{Dialect, Field};

/// The tables of one copy of one source table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Family {
    pub origin: Origin,
    pub tables: Vec<Landed>,
    pub upkeep: Upkeep,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Upkeep {
    Kept,
    /// It waits for a copy.
    Stale,
    /// It is no longer captured, so the user may have put something else in its place.
    Retired,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Landed {
    /// Its name in the pipeline.
    pub source: TableName,
    /// Its name in the target.
    pub name: TableName,
    /// The name that it has until its copy is swapped in.
    pub shadow: Option<TableName>,
    pub columns: Vec<LandedColumn>,
    /// The columns that it is to have, while it has yet to drop or rename some.
    pub wanted: Option<Vec<Column>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LandedColumn {
    /// As the pipeline has it, but with the type that it has in the target.
    pub source: Column,
    pub name: String,
}

/// `wanted`, or else the first of `wanted_2`, `wanted_3` and so on that is free.
pub fn free_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|n| format!("{wanted}_{n}"));
    std::iter::once(wanted.to_string()).chain(numbered).find(|name| !is_taken(name)).expect("the numbers have no end")
}

pub fn create_table(dialect: &dyn Dialect, name: &TableName, fields: &[Field]) -> String {
    let column = |field: &Field| format!("{} {}", dialect.identifier(&field.name), dialect.column_type(field.ty));
    format!("{} ({})", dialect.create_table(name), fields.iter().map(column).collect::<Vec<_>>().join(", "))
}

impl Landed {
    pub fn place(&self) -> &TableName {
        self.shadow.as_ref().unwrap_or(&self.name)
    }

    /// A source's column is known by its number, and a computed one by its name.
    pub fn find(&self, column: &Column) -> Option<usize> {
        let by_id = column.id.and_then(|id| self.columns.iter().position(|landed| landed.source.id == Some(id)));
        by_id.or_else(|| {
            self.columns.iter().position(|landed| landed.source.id.is_none() && landed.source.name == column.name)
        })
    }

    /// The target's name and type for each of the table's columns, once `fit` has made room for them.
    pub fn fields(&self, table: &Table) -> Vec<Field> {
        let landed = table.columns.iter().filter_map(|column| Some(&self.columns[self.find(column)?]));
        landed.map(|column| Field { name: column.name.clone(), ty: column.source.ty }).collect()
    }

    /// A made-up name must not take one that another of `columns` has by right.
    fn free_name(&self, column: &Column, columns: &[Column], dialect: &dyn Dialect) -> String {
        free_name(&column.name, |name| {
            let clashes = |other: &String| dialect.fold(other) == dialect.fold(name);
            self.columns.iter().any(|landed| clashes(&landed.name))
                || (name != column.name && columns.iter().any(|other| clashes(&other.name)))
        })
    }

    /// Returns the DDL that drops and renames columns. It comes after the commit, since a cycle that is not committed
    /// comes again with its old columns.
    pub fn tidy(&mut self, dialect: &dyn Dialect) -> Vec<String> {
        let Some(wanted) = self.wanted.take() else { return Vec::new() };
        let alter = format!("ALTER TABLE {}", dialect.table(self.place()));
        let is_gone = |landed: &mut LandedColumn| {
            landed.source.id.is_some_and(|id| wanted.iter().all(|column| column.id != Some(id)))
        };
        let dropped = self.columns.extract_if(.., is_gone);
        let mut statements: Vec<_> =
            dropped.map(|gone| format!("{alter} DROP COLUMN {}", dialect.identifier(&gone.name))).collect();

        // By way of spare names, as two columns may have changed places.
        let is_misnamed = |&(place, column): &(usize, &Column)| self.columns[place].name != column.name;
        let misnamed: Vec<_> =
            wanted.iter().filter_map(|column| Some((self.find(column)?, column))).filter(is_misnamed).collect();
        let mut rename = |landed: &mut LandedColumn, name: String| {
            let (old, new) = (dialect.identifier(&landed.name), dialect.identifier(&name));
            statements.push(format!("{alter} RENAME COLUMN {old} TO {new}"));
            landed.name = name;
        };
        for &(place, column) in &misnamed {
            let spare =
                self.free_name(&Column { name: format!("_tailrace${place}"), ..column.clone() }, &wanted, dialect);
            rename(&mut self.columns[place], spare);
        }
        for (place, column) in misnamed {
            let name = self.free_name(column, &wanted, dialect);
            rename(&mut self.columns[place], name);
        }
        for column in wanted {
            self.find(&column).into_iter().for_each(|place| self.columns[place].source.name = column.name.clone());
        }
        statements
    }

    /// Makes room for rows of `table`, and returns the DDL that does so; or the cause, if stored values would change.
    ///
    /// A column may already be wider than `table` says, because DDL outlives a cycle that was not committed.
    pub fn fit(
        &mut self,
        table: &Table,
        predecessor: Option<&Self>,
        dialect: &dyn Dialect,
    ) -> Result<Vec<String>, String> {
        let is_new = self.columns.is_empty();
        let alter = format!("ALTER TABLE {}", dialect.table(self.place()));
        let mut statements = Vec::new();
        for column in &table.columns {
            let ty = dialect.column_type(column.ty);
            match self.find(column).map(|place| &mut self.columns[place]) {
                Some(landed) if column.ty.widens_to(landed.source.ty) => {}
                Some(landed) if landed.source.ty.widens_to(column.ty) => {
                    landed.source.ty = column.ty;
                    statements
                        .push(format!("{alter} ALTER COLUMN {} SET DATA TYPE {ty}", dialect.identifier(&landed.name)));
                }
                Some(landed) => {
                    return Err(format!("column {} changed from {} to {}", column.name, landed.source.ty, column.ty));
                }
                None => {
                    // Of two names that clash, each stays what it was in the table that this one will replace.
                    let earlier =
                        predecessor.iter().flat_map(|table| &table.columns).find(|old| old.source.name == column.name);
                    let wanted =
                        Column { name: earlier.map_or(&column.name, |old| &old.name).clone(), ..column.clone() };
                    let name = self.free_name(&wanted, &table.columns, dialect);
                    statements.push(format!("{alter} ADD COLUMN {} {ty}", dialect.identifier(&name)));
                    self.columns.push(LandedColumn { source: column.clone(), name });
                }
            }
        }
        if is_new {
            statements = vec![
                dialect.create_schema(&self.name.schema),
                create_table(dialect, self.place(), &self.fields(table)),
            ];
        }
        Ok(statements)
    }
}
