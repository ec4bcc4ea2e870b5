//! A transform for a source table does not reach the tables that an earlier one has split off it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Error, Identity, Table, TableName, fatal};

use crate::Transform;
use crate::guise::Fate;
use crate::lineage::columns;
use crate::step::Step;

/// The columns that no table may have as they are.
#[derive(Default, Serialize, Deserialize)]
pub struct Withheld {
    /// What transforms have renamed the source table to.
    aliases: BTreeSet<TableName>,
    columns: Vec<Withholding>,
    /// A computed column is known only by its name, which it keeps when it is masked. These tables have it masked.
    masked: BTreeSet<(TableName, String)>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Withholding {
    column: Column,
    pub table: TableName,
    /// Of the transform.
    pub digest: String,
    /// Otherwise it is a converted key column, by which only child rows go.
    is_secret: bool,
    /// How the name of a child table that has yet to be discovered, and would have the column, may start.
    pub future_child: Option<TableName>,
}

impl Withheld {
    /// Takes note of a step's plan. Returns whether there was any news in it.
    pub fn note(&mut self, transform: &Transform, input: &Table, step: &Step, outputs: &[Arc<Table>]) -> bool {
        let (secrets, known_before) = (step.computed_secrets(), self.masked.len());
        self.masked.extend(secrets.iter().map(|column| (input.name.clone(), column.name.clone())));
        let mut has_news = self.masked.len() > known_before;
        if input.name != input.origin.table && !self.aliases.contains(&input.name) {
            return has_news;
        }
        has_news |= matches!(outputs, [only] if only.name != input.name && self.aliases.insert(only.name.clone()));
        let is_gone = |column: &Column| match column.id {
            Some(_) => columns(outputs).all(|output| (output.id, output.ty) != (column.id, column.ty)),
            None => secrets.contains(&column),
        };
        for (place, column) in input.columns.iter().enumerate().filter(|(_, column)| is_gone(column)) {
            let is_key = input.identity.group().contains(&place);
            let child = |prefix| TableName::new(&input.name.schema, format!("{}_{prefix}_", input.name.name));
            let withholding = Withholding {
                column: column.clone(),
                table: input.name.clone(),
                digest: transform.plugin.digest().into(),
                is_secret: column.id.is_none()
                    || step.known.iter().any(|known| known.column.id == column.id && known.fate == Fate::Secret),
                future_child: input.upcoming.first().filter(|_| is_key).map(child),
            };
            if (is_key || withholding.is_secret) && !self.columns.contains(&withholding) {
                self.columns.push(withholding);
                has_news = true;
            }
        }
        has_news
    }

    pub fn iter(&self) -> impl Iterator<Item = &Withholding> {
        self.columns.iter()
    }
    /// What `table` calls the withheld column, if it has it and must not.
    pub fn name_in<'t>(&self, withholding: &Withholding, table: &'t Table) -> Option<&'t str> {
        let Withholding { column: old, is_secret, .. } = withholding;
        let is_masked =
            || self.aliases.contains(&table.name) || self.masked.contains(&(table.name.clone(), old.name.clone()));
        let is_it =
            |column: &Column| column.id == old.id && (old.id.is_some() || (column.name == old.name && !is_masked()));
        let place = table.columns.iter().position(is_it)?;
        let is_link = matches!(&table.identity, Identity::Children { parent, .. } if parent.contains(&place));
        (*is_secret || (is_link && table.columns[place].ty == old.ty)).then_some(&table.columns[place].name)
    }
}

impl Withholding {
    pub fn refusal(&self, plugin: &str, other: &TableName, name: &str) -> Error {
        fatal!(
            "{}, but {other} was split off earlier and has it unchanged, as {name}; put that transform before the one \
             that makes {other}, or name both tables",
            self.deed(plugin)
        )
    }

    pub fn warning(&self, plugin: &str) -> String {
        format!(
            "{} after the table is split, so the pipeline will stop at the first child table, which would have it \
             unchanged; put that transform before the split",
            self.deed(plugin)
        )
    }

    fn deed(&self, plugin: &str) -> String {
        let deed = if self.is_secret { "keeps back column" } else { "converts the key column" };
        format!("plugin {plugin} {deed} {} of {}", self.column.name, self.table)
    }
}
