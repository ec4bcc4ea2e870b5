//! A table as it was when it was copied, and whether the log can still keep that copy right.
//!
//! The log cannot be trusted to show DDL. Dropping a column and adding it again leaves the Relation message as it was,
//! and `ALTER … TYPE … USING` changes every row without an event. So a shape holds the catalog's own numbers. A new
//! file alone is innocent: `VACUUM FULL` keeps the rows, and `TRUNCATE` is in the log. A new file together with an
//! altered column is a rewrite; so is one of a table that is not published by name, which may have been unlogged.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Identity, Origin, Table, TableName};

use crate::Config;
use crate::catalog::{Attribute, Catalog, Family, Relation};
use crate::codec::Codec;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub oid: u32,
    database: String,
    pub name: TableName,
    pub columns: Vec<SourceColumn>,
    /// Empty for a multiset.
    pub key: Vec<usize>,
    pub leaves: Vec<Leaf>,
    /// Of the enums and composites in use, which change rows when they change. A new label counts too: it may have been
    /// written under another name.
    type_versions: BTreeSet<String>,
    publication: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    number: u32,
    pub name: String,
    pub type_oid: u32,
    pub codec: Codec,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Leaf {
    pub oid: u32,
    /// The table's column for each of the leaf's, which may be in another order.
    pub places: Vec<usize>,
    /// A key that was dropped and added again may have had duplicates in between.
    key_oid: Option<u32>,
    file: u32,
    columns_version: String,
    listings: Vec<u32>,
}

impl Shape {
    pub fn of(family: &Family, catalog: &Catalog, config: &Config) -> Self {
        let root = &family.root;
        let as_text = config.as_text.get(&root.name.to_string());

        let column = |column: &Attribute| {
            let as_text = as_text.is_some_and(|names| names.contains(&column.name));
            let codec = Codec::choose(column, as_text, &catalog.types);
            SourceColumn { number: column.number, name: column.name.clone(), type_oid: column.type_oid, codec }
        };
        let columns: Vec<_> =
            root.columns.iter().filter(|column| catalog.publication.carries(column)).map(column).collect();
        let types = columns.iter().flat_map(|column| catalog.types.within(column.type_oid));
        let type_versions = types.filter_map(|info| info.version.clone()).collect();
        let place = |sent: &Attribute| columns.iter().position(|column| column.name == sent.name);
        let leaf = |leaf: &Relation| Leaf {
            oid: leaf.oid,
            places: leaf.columns.iter().filter_map(place).collect(),
            key_oid: leaf.key_oid,
            file: leaf.file,
            columns_version: leaf.columns_version.clone(),
            listings: leaf.listings.clone(),
        };
        Self {
            oid: root.oid,
            database: catalog.publication.database.clone(),
            name: root.name.clone(),
            key: root.key.iter().filter_map(|name| columns.iter().position(|column| column.name == *name)).collect(),
            leaves: family.leaves.iter().map(leaf).collect(),
            columns,
            type_versions,
            publication: catalog.publication.version.clone(),
        }
    }

    /// Why the log cannot take a copy of this shape to `now`, if it cannot.
    pub fn break_to(&self, now: &Self) -> Option<&'static str> {
        let leaves = || self.leaves.iter().zip(&now.leaves);
        let causes = [
            (self.oid != now.oid, "another table has taken its name"),
            (self.columns != now.columns, "its columns have changed"),
            (
                self.key != now.key || leaves().any(|(a, b)| a.oid == b.oid && a.key_oid != b.key_oid),
                "its key has changed",
            ),
            (
                self.leaves.len() != now.leaves.len() || leaves().any(|(a, b)| a.oid != b.oid),
                "its partitions have changed",
            ),
            (
                leaves().any(|(a, b)| {
                    a.file != b.file && (a.columns_version != b.columns_version || b.listings.is_empty())
                }),
                "it was rewritten",
            ),
            (self.type_versions != now.type_versions, "an enum or composite type that it uses has changed"),
            (
                self.publication != now.publication || leaves().any(|(a, b)| a.listings != b.listings),
                "the publication was altered",
            ),
        ];
        causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
    }

    pub fn origin(&self, copy: u64) -> Origin {
        Origin {
            connector: "postgresql".into(),
            database: self.database.clone(),
            table: self.name.clone(),
            id: self.oid.into(),
            copy,
        }
    }

    pub fn table(&self, copy: u64) -> Arc<Table> {
        let column = |column: &SourceColumn| Column {
            name: column.name.clone(),
            ty: column.codec.ty(),
            id: Some(column.number),
        };
        let identity = if self.key.is_empty() { Identity::Multiset } else { Identity::Key(self.key.clone()) };
        Arc::new(Table::captured(self.origin(copy), self.columns.iter().map(column).collect(), identity))
    }
}
