//! A table as the catalog describes it, by the catalog's own numbers.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Identity, Origin, Table, TableName};

use crate::catalog::{Attribute, Catalog, Family, Relation};
use crate::codec::Codec;
use crate::evolution::Era;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub oid: u32,
    database: String,
    pub name: TableName,
    pub columns: Vec<SourceColumn>,
    /// The highest number that a column has had.
    pub last_number: u32,
    /// The numbers of the columns whose default is in rows that were never written with it.
    pub backfilled: Vec<u32>,
    /// Empty for a multiset.
    pub key: Vec<usize>,
    pub has_null_keys: bool,
    /// The user has chosen the key, and no index vouches for it.
    #[serde(default)]
    pub is_key_unproven: bool,
    pub leaves: Vec<Leaf>,
    pub publication: Option<String>,
    /// The columns as they were, while the log may still hold rows of that time.
    pub earlier: Option<Era>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub number: u32,
    pub name: String,
    pub type_oid: u32,
    pub codec: Codec,
    /// Of the enums and composites in its type, which change rows when they change. A new label counts too: it may
    /// have been written under another name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub type_versions: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Leaf {
    pub oid: u32,
    /// The table's column for each of the leaf's, which may be in another order.
    pub places: Vec<usize>,
    /// How many more numbers its columns have used up than the table's, which only DDL on the leaf alone changes.
    pub extra_numbers: i64,
    /// A key that was dropped and added again may have had duplicates in between.
    pub key_oid: Option<u32>,
    pub file: u32,
    pub columns_version: String,
    pub listing: Option<u32>,
    pub membership: Option<String>,
}

impl Shape {
    pub fn of(family: &Family, catalog: &Catalog) -> Self {
        let Family { root, overrides, .. } = family;
        let carried: Vec<_> = root.columns.iter().filter(|column| catalog.publication.carries(column)).collect();
        let column = |column: &&Attribute| {
            let as_text = overrides.as_text.contains(&column.name);
            let parts = catalog.types.within(column.type_oid);
            SourceColumn {
                number: column.number,
                name: column.name.clone(),
                type_oid: column.type_oid,
                codec: Codec::choose(column, as_text, &catalog.types),
                type_versions: parts.iter().filter_map(|part| part.version.clone()).collect(),
            }
        };
        let place = |name: &String| carried.iter().position(|column| column.name == *name);
        let leaf = |leaf: &Relation| Leaf {
            oid: leaf.oid,
            places: leaf.columns.iter().filter_map(|column| place(&column.name)).collect(),
            extra_numbers: i64::from(leaf.last_number) - i64::from(root.last_number),
            key_oid: leaf.key_oid,
            file: leaf.file,
            columns_version: leaf.columns_version.clone(),
            listing: leaf.listing,
            membership: leaf.membership.clone(),
        };
        let backfilled = family.leaves.iter().flat_map(|leaf| &leaf.columns).filter(|column| column.is_backfilled);
        let backfilled: BTreeSet<_> = backfilled.filter_map(|column| place(&column.name)).collect();
        let names = overrides.key.as_ref().unwrap_or(&root.key);
        let key: Vec<_> = names.iter().filter_map(place).collect();
        let is_indexed = !root.key.is_empty() && root.key.iter().all(|name| names.contains(name));
        Self {
            oid: root.oid,
            database: catalog.publication.database.clone(),
            name: root.name.clone(),
            columns: carried.iter().map(column).collect(),
            last_number: root.last_number,
            backfilled: backfilled.into_iter().map(|place| carried[place].number).collect(),
            has_null_keys: key.iter().any(|&place| carried[place].nullable),
            is_key_unproven: !key.is_empty() && !is_indexed,
            key,
            leaves: family.leaves.iter().map(leaf).collect(),
            publication: catalog.publication.version.clone(),
            earlier: None,
        }
    }

    /// With its partitions, but without the tables that inherit from it: those are captured by themselves.
    pub fn relation(&self) -> String {
        let is_plain = self.leaves.iter().any(|leaf| leaf.oid == self.oid);
        format!("{}{}", if is_plain { "ONLY " } else { "" }, self.name.quoted())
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
        let table = Table::captured(self.origin(copy), self.columns.iter().map(column).collect(), identity);
        Arc::new(Table { has_null_keys: self.has_null_keys, ..table })
    }
}
