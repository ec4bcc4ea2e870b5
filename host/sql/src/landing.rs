//! Where and under which names a pipeline's tables are in the target, and the DDL that keeps them in shape.

use serde::{Deserialize, Serialize};
use tailrace_core::{Origin, Table, TableName, Type};

use crate::{Dialect, Field};

/// The tables of one copy of one source table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Family {
    pub origin: Origin,
    pub tables: Vec<Landed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Landed {
    /// Its name in the pipeline.
    pub source: TableName,
    /// Its name in the target.
    pub name: TableName,
    /// The name that it has until its copy is swapped in.
    #[serde(skip)]
    pub shadow: Option<TableName>,
    pub columns: Vec<LandedColumn>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LandedColumn {
    pub source: String,
    pub name: String,
    #[serde(flatten)]
    pub ty: Type,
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

    /// The target's name and type for each of the table's columns, once `fit` has made room for them.
    pub fn fields(&self, table: &Table) -> Vec<Field> {
        let landed =
            table.columns.iter().filter_map(|column| self.columns.iter().find(|landed| landed.source == column.name));
        landed.map(|column| Field { name: column.name.clone(), ty: column.ty }).collect()
    }

    /// Makes room for rows of `table`, and returns the DDL that does so; or the cause, if stored values would change.
    ///
    /// A column may already be wider than `table` says, because DDL outlives a cycle that was not committed.
    pub fn fit(&mut self, table: &Table, dialect: &dyn Dialect) -> Result<Vec<String>, String> {
        let is_new = self.columns.is_empty();
        let alter = format!("ALTER TABLE {}", dialect.table(self.place()));
        let mut statements = Vec::new();
        for column in &table.columns {
            let ty = dialect.column_type(column.ty);
            match self.columns.iter_mut().find(|landed| landed.source == column.name) {
                Some(landed) if column.ty.widens_to(landed.ty) => {}
                Some(landed) if landed.ty.widens_to(column.ty) => {
                    landed.ty = column.ty;
                    statements
                        .push(format!("{alter} ALTER COLUMN {} SET DATA TYPE {ty}", dialect.identifier(&landed.name)));
                }
                Some(landed) => {
                    return Err(format!("column {} changed from {} to {}", column.name, landed.ty, column.ty));
                }
                None => {
                    // A made-up name must not take one that a later column has by right.
                    let name = free_name(&column.name, |name| {
                        let clashes = |other: &String| dialect.fold(other) == dialect.fold(name);
                        self.columns.iter().any(|landed| clashes(&landed.name))
                            || (name != column.name && table.columns.iter().any(|other| clashes(&other.name)))
                    });
                    statements.push(format!("{alter} ADD COLUMN {} {ty}", dialect.identifier(&name)));
                    self.columns.push(LandedColumn { source: column.name.clone(), name, ty: column.ty });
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
