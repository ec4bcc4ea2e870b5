//! Applies a staged run with a delete and an insert.

use tailrace_core::{Identity, Result};

use crate::landing::Landed;
use crate::staging::{Added, Partial, Staged};
use crate::{Client, Dialect, Field};

fn joined(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}

/// Applies one table's runs. Returns false if the target lacks a row that an update needs; the transaction must then be
/// rolled back.
pub fn apply(runs: &[&Staged], client: &mut dyn Client, landed: &Landed) -> Result<bool> {
    // Runs of inserts share no key, so none has to search the rows that the others add.
    for together in runs.chunk_by(|a, b| a.only_inserts && b.only_inserts) {
        for (statement, rows) in
            together.iter().flat_map(|run| run.removals(client.dialect(), landed)).collect::<Vec<_>>()
        {
            let changed = client.execute(&statement)?;
            if rows.is_some_and(|rows| rows != changed) {
                return Ok(false);
            }
        }
        together.iter().try_for_each(|run| run.add(client, landed))?;
    }
    Ok(true)
}

impl Staged {
    /// A staged cell. The target's column may have been widened since.
    fn cell(&self, prefix: char, column: usize, fields: &[Field], dialect: &dyn Dialect) -> String {
        match fields[column].ty == self.table.columns[column].ty {
            true => format!("s.{prefix}{column}"),
            false => format!("CAST(s.{prefix}{column} AS {})", dialect.column_type(fields[column].ty)),
        }
    }

    fn add(&self, client: &mut dyn Client, landed: &Landed) -> Result<()> {
        let (dialect, fields) = (client.dialect(), landed.fields(&self.table));
        match &self.added {
            Added::Chunks(chunks) if chunks.is_empty() => Ok(()),
            Added::Chunks(chunks) => client.load(landed.place(), &fields, &mut chunks.iter().cloned().map(Ok)),
            Added::Table(added) => {
                let names = joined(fields.iter().map(|field| dialect.identifier(&field.name)), ", ");
                let cells = joined((0..fields.len()).map(|column| self.cell('c', column, &fields, dialect)), ", ");
                let (target, added) = (dialect.table(landed.place()), dialect.table(added));
                client.execute(&format!("INSERT INTO {target} ({names}) SELECT {cells} FROM {added} s")).map(drop)
            }
        }
    }

    /// The statements that come before the insert, each with the number of rows that it must change.
    fn removals(&self, dialect: &dyn Dialect, landed: &Landed) -> Vec<(String, Option<u64>)> {
        let (target, fields) = (dialect.table(landed.place()), landed.fields(&self.table));
        let all = || 0..fields.len();
        let name = |i: usize| dialect.identifier(&fields[i].name);
        let staged = |prefix, column| self.cell(prefix, column, &fields, dialect);
        let equals = if self.table.has_null_keys { "IS NOT DISTINCT FROM" } else { "=" };
        let same_key = |prefix| {
            joined(
                self.table.identity.group().iter().map(|&i| format!("t.{} {equals} {}", name(i), staged(prefix, i))),
                " AND ",
            )
        };
        let added = if let Added::Table(table) = &self.added { dialect.table(table) } else { String::new() };

        let mut statements = Vec::new();
        if self.truncate {
            statements.push((format!("DELETE FROM {target}"), None));
        }
        if let Some(Partial { table: partial, rows, gaps }) = &self.partial {
            let cell = |i| match gaps.contains(&i) {
                true => format!("CASE WHEN s.a{i} THEN t.{} ELSE {} END", name(i), staged('c', i)),
                false => format!("s.c{i}"),
            };
            let (cells, partial) = (joined(all().map(cell), ", "), dialect.table(partial));
            let complete =
                format!("INSERT INTO {added} SELECT {cells} FROM {partial} s JOIN {target} t ON {}", same_key('k'));
            statements.push((complete, Some(*rows)));
        }
        if let Some(removed) = self.removed.as_ref().map(|table| dialect.table(table)) {
            let mut matches = same_key('c');
            if self.table.identity == Identity::Multiset {
                // Not every target can delete some of a row's twins, so all go and the survivors are added again.
                let exact = |expression: String, i: usize| dialect.exact(&expression, fields[i].ty);
                let same = |i| {
                    format!("{} IS NOT DISTINCT FROM {}", exact(format!("t.{}", name(i)), i), exact(staged('c', i), i))
                };
                matches = joined(all().map(same), " AND ");
                let (cells, twins) = (
                    joined(all().map(|i| format!("c{i}")), ", "),
                    joined(all().map(|i| exact(format!("s.c{i}"), i)), ", "),
                );
                let numbered = format!(
                    "SELECT s.*, row_number() OVER (PARTITION BY {twins}) AS twin \
                     FROM {removed} s JOIN {target} t ON {matches}"
                );
                statements.push((
                    format!("INSERT INTO {added} SELECT {cells} FROM ({numbered}) numbered WHERE twin > n0"),
                    None,
                ));
            }
            statements.push((format!("DELETE FROM {target} t USING {removed} s WHERE {matches}"), None));
        }
        statements
    }
}
