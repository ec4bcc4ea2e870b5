//! What the server says of the selected tables.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use tailrace_core::{Result, TableName};

use crate::publication::Publication;
use crate::session::{Session, literal};
use crate::{Config, Overrides};

/// A table or a leaf partition.
#[derive(Clone, Deserialize)]
pub struct Relation {
    pub oid: u32,
    root: u32,
    pub name: TableName,
    pub kind: char,
    pub logged: bool,
    pub file: u32,
    pub replica_identity: char,
    pub has_toast: bool,
    pub estimated_rows: u64,
    pub owned: bool,
    pub readable: bool,
    pub row_security: bool,
    pub columns: Vec<Attribute>,
    /// Changes with any `ALTER` of a column.
    pub columns_version: String,
    /// The highest number that a column has had.
    pub last_number: u32,
    /// The replica identity's index, or else a primary key that is not deferrable, or else, under a full identity, an
    /// index that is as good.
    pub key: Vec<String>,
    pub key_oid: Option<u32>,
    /// The entry of the publication that names it.
    pub listing: Option<u32>,
    /// Without one: changes whenever it may have left the publication, with a parent or a schema.
    pub membership: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Attribute {
    pub number: u32,
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    pub dimensions: i32,
    /// Empty, `s` for stored or `v` for virtual.
    pub generated: String,
    pub nullable: bool,
    /// Rows from before the column was added have its default.
    pub is_backfilled: bool,
}

#[derive(Deserialize)]
pub struct TypeInfo {
    pub oid: u32,
    pub name: String,
    pub kind: char,
    pub base: u32,
    pub modifier: i32,
    pub dimensions: i32,
    pub element: Option<u32>,
    pub has_binary: bool,
    /// For `money`: its decimal places, which the server's locale decides.
    pub money_scale: Option<u8>,
    /// The types of a composite's attributes, or of a range's bounds.
    members: Vec<u32>,
    /// Changes with an enum's labels or a composite's attributes.
    pub version: Option<String>,
}

pub struct Types(BTreeMap<u32, TypeInfo>);

impl Types {
    pub fn get(&self, oid: u32) -> Option<&TypeInfo> {
        self.0.get(&oid)
    }

    /// The type and all that it is made of.
    pub fn within(&self, oid: u32) -> Vec<&TypeInfo> {
        let (mut found, mut seen, mut wanted) = (Vec::new(), BTreeSet::new(), vec![oid]);
        while let Some(oid) = wanted.pop() {
            if let Some(info) = self.get(oid).filter(|_| seen.insert(oid)) {
                wanted.extend(info.members.iter().chain(&info.element).chain([&info.base]));
                found.push(info);
            }
        }
        found
    }
}

/// A selected table. Its rows are in `leaves`: itself, or its partitions.
pub struct Family {
    pub root: Relation,
    pub leaves: Vec<Relation>,
    pub overrides: Overrides,
}

pub struct Catalog {
    /// Every table that could be selected, by OID.
    pub candidates: BTreeMap<u32, TableName>,
    /// The OID of every partition, with that of its table.
    pub partitions: Vec<(u32, u32)>,
    pub families: Vec<Family>,
    pub types: Types,
    pub publication: Publication,
}

impl Catalog {
    /// `is_wanted` gets each table's OID and name.
    pub fn read(session: &mut Session, config: &Config, is_wanted: impl Fn(u32, &TableName) -> bool) -> Result<Self> {
        #[derive(Deserialize)]
        struct Candidate {
            oid: u32,
            /// For a partition.
            root: Option<u32>,
            #[serde(flatten)]
            name: TableName,
        }
        let candidates: Vec<Candidate> = session.select(
            "SELECT c.oid::int8, nspname AS schema, relname AS name,
                CASE WHEN relispartition THEN coalesce(pg_partition_root(c.oid)::oid::int8, 0) END AS root
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
             WHERE relkind IN ('r', 'p') AND relpersistence <> 't'
                AND nspname NOT IN ('pg_catalog', 'information_schema', '_tailrace')
             ORDER BY nspname, relname",
        )?;
        let (partitions, candidates): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|table| table.root.is_some());
        let roots = candidates.iter().filter(|table| is_wanted(table.oid, &table.name)).map(|table| table.oid);
        let sql = include_str!("relations.sql").replace("$roots::", &oids(roots));
        let relations: Vec<Relation> =
            session.select(&sql.replace("= $publication", &format!("= {}", literal(&config.publication))))?;

        let used: BTreeSet<_> =
            relations.iter().flat_map(|relation| &relation.columns).map(|column| column.type_oid).collect();
        let types: Vec<TypeInfo> = session.select(&include_str!("types.sql").replace("$types::", &oids(used)))?;

        let roots = relations.iter().filter(|relation| relation.oid == relation.root);
        let family = |root: &Relation| {
            let overrides = config.overrides.get(&root.name.to_string()).cloned().unwrap_or_default();
            (root.oid, Family { root: root.clone(), leaves: Vec::new(), overrides })
        };
        let mut families: BTreeMap<_, _> = roots.map(family).collect();
        for leaf in relations.into_iter().filter(|relation| relation.kind != 'p') {
            families.entry(leaf.root).and_modify(|family| family.leaves.push(leaf));
        }
        Ok(Self {
            candidates: candidates.into_iter().map(|table| (table.oid, table.name)).collect(),
            partitions: partitions.iter().filter_map(|partition| Some((partition.oid, partition.root?))).collect(),
            families: families.into_values().collect(),
            types: Types(types.into_iter().map(|info| (info.oid, info)).collect()),
            publication: Publication::read(session, config)?,
        })
    }
}

pub fn oids(oids: impl IntoIterator<Item = u32>) -> String {
    format!("'{{{}}}'::", oids.into_iter().map(|oid| oid.to_string()).collect::<Vec<_>>().join(","))
}
