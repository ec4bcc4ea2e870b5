//! DDL must not bring out a column that the transforms were dropping.

use std::sync::Arc;

use tailrace_core::{Column, Result, Table, TableName, fatal};

use crate::chain::{Transform, plan};

/// A copy that is about to begin.
pub struct Arrival<'a> {
    pub transforms: &'a [Transform],
    pub inputs: &'a [Arc<Table>],
    pub outputs: &'a [Arc<Table>],
}

impl Arrival<'_> {
    fn passing(&self) -> impl Iterator<Item = (&Table, &Column)> {
        self.outputs.iter().flat_map(|table| table.columns.iter().map(move |column| (&**table, column)))
    }

    /// `withheld` is what was dropped from this same table, when it was called `old_name`.
    pub fn refuse_renamed<'w>(&self, old_name: &TableName, withheld: impl Iterator<Item = &'w Column>) -> Result<()> {
        let leak = |old: &Column| {
            let (table, column) = self.passing().find(|(_, column)| old.id.is_some() && column.id == old.id)?;
            let is_renamed = column.name != old.name || table.origin.table != *old_name;
            (is_renamed && !self.passes_as(old_name, old))
                .then(|| format!("{old_name}.{} as {}.{}", old.name, table.name, column.name))
        };
        let leaks: Vec<_> = withheld.filter_map(leak).collect();
        if leaks.is_empty() {
            return Ok(());
        }
        Err(fatal!(
            "a rename would let what is excluded through: {}; put the new name in the transform, or make it no longer \
             match the old one",
            leaks.join(", ")
        ))
    }

    /// Whether the user has since chosen to let the column through, rename or not.
    fn passes_as(&self, old_name: &TableName, old: &Column) -> bool {
        let has_it = |table: &Arc<Table>| table.columns.iter().any(|column| column.id == old.id);
        self.inputs.iter().filter(|input| has_it(input)).all(|input| {
            let mut as_it_was = Table { name: old_name.clone(), ..Table::clone(input) };
            let new_name = input.columns.iter().find(|column| column.id == old.id).map(|column| column.name.clone());
            for column in &mut as_it_was.columns {
                if column.id == old.id {
                    column.name = old.name.clone();
                } else if column.name == old.name {
                    column.name = new_name.clone().unwrap_or_default();
                }
            }
            plan(self.transforms, Arc::new(as_it_was)).is_ok_and(|outputs| outputs.iter().any(has_it))
        })
    }

    /// For a table that the user has not seen: `withheld` is what is dropped from `other`.
    pub fn refuse_namesakes<'w>(
        &self,
        other: &TableName,
        mut withheld: impl Iterator<Item = &'w Column>,
    ) -> Result<()> {
        let namesake = withheld.find_map(|old| self.passing().find(|(_, column)| column.name == old.name));
        let Some((Table { origin, .. }, Column { name, .. })) = namesake else { return Ok(()) };
        Err(fatal!(
            "the new table {0} has a column {name}, and {other}.{name} is excluded; add the table to that transform's \
             `tables` or to the source's `exclude`, or write \"{0}\" out in the source's `tables` to take it as it is",
            origin.table
        ))
    }
}
