//! A table that the user has not seen, such as one built for a swap, must not bring out what is kept back elsewhere.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Table, TableName};

use crate::guise::Fate;
use crate::lineage::{Lineage, Lineages, columns};

#[derive(Clone, Serialize, Deserialize)]
pub struct Suspect {
    pub column: Column,
    /// What makes it one.
    grounds: String,
}

impl Suspect {
    pub fn message(&self, table: &TableName) -> String {
        format!(
            "the new table {table} waits, because it has a column {}, {}; give it a transform for that column, add it to \
             the source's `exclude`, or write \"{table}\" out in the source's `tables` to take it as it is",
            self.column.name, self.grounds
        )
    }
}

/// The names of a table's columns that have this fate: those that the transforms know, and the present ones.
fn names(lineage: &Lineage, fate: Fate) -> impl Iterator<Item = &str> {
    let known = lineage.memory.known.iter().filter(move |known| known.fate == fate).map(|known| &known.column);
    known.flat_map(|old| [old, lineage.now(old).unwrap_or(old)]).map(|column| column.name.as_str())
}

/// The columns of `outputs` that the table has to wait because of. One that the user has written out never waits.
pub fn suspects(lineages: &Lineages, lineage: &Lineage, outputs: &[Arc<Table>]) -> Vec<Suspect> {
    let origin = &lineage.origin;
    if lineages.selected.names(&origin.table) {
        return Vec::new();
    }
    let passes =
        |suspect: &&Suspect| columns(outputs).any(|column| column.id.is_some() && column.id == suspect.column.id);
    let mut suspects: Vec<_> = lineage.suspects.iter().filter(passes).cloned().collect();
    if !lineage.is_unforeseen {
        return suspects;
    }
    let settled: BTreeSet<_> =
        lineage.passed.iter().map(|column| &*column.name).chain(names(lineage, Fate::Secret)).collect();
    let is_news = |column: &&Column| {
        !settled.contains(&*column.name) && suspects.iter().all(|suspect| suspect.column.id != column.id)
    };
    let news: Vec<_> = columns(outputs).filter(is_news).collect();
    let has = |name: &str| columns(&lineage.inputs).any(|column| column.name.eq_ignore_ascii_case(name));
    let guarded = |other: &&Lineage| other.origin.id != origin.id && other.memory.has_transform(lineages.transforms);
    let others: Vec<_> = lineages.current().filter(guarded).collect();

    let namesake = |column: &Column, other: &Lineage| {
        let has_fate = |fate| names(other, fate).any(|name| name.eq_ignore_ascii_case(&column.name));
        // A document may hold what a transform removes, but only a table just like the other is likely to have it.
        let is_look_alike = || columns(&other.inputs).all(|column| has(&column.name));
        let is_kept_back = has_fate(Fate::Secret) || (has_fate(Fate::Consumed) && is_look_alike());
        is_kept_back.then(|| format!("which a transform keeps back from {}", other.origin.table))
    };
    let lost = lineages.replaced_by(origin).filter(guarded).and_then(|replaced| {
        let secrets = replaced.memory.known.iter().filter(|known| known.fate == Fate::Secret);
        let lost = secrets.filter_map(|known| replaced.now(&known.column)).find(|column| !has(&column.name))?;
        Some(format!("which may be the excluded {} of the table that it replaces", lost.name))
    });
    for column in news {
        let grounds =
            others.iter().find_map(|other| namesake(column, other)).or(lost.clone().filter(|_| column.id.is_some()));
        suspects.extend(grounds.map(|grounds| Suspect { column: column.clone(), grounds }));
    }
    suspects
}
