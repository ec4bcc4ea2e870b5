//! What keeps a table from being captured, each with its remedy.

use tailrace_core::{TableName, nearest};

use crate::catalog::{Attribute, Catalog, Family, Relation, Types};
use crate::publication::Publication;

pub struct Obstacle {
    pub message: String,
    /// SQL that `check --fix` may run.
    pub fix: Option<String>,
}

pub fn of_table(family: &Family, catalog: &Catalog) -> Vec<Obstacle> {
    let (publication, mut fixable) = (&catalog.publication, Vec::new());
    let mut others = of_root(&family.root, publication);
    others.extend(of_types(&family.root, &catalog.types));
    if let Some(message) = of_given_key(family, publication) {
        return vec![Obstacle { message, fix: None }];
    }
    for leaf in &family.leaves {
        let identity = lacks_identity(leaf, &family.root, publication).or_else(|| lacks_old_key(leaf, family));
        let is_full = leaf.replica_identity == 'f' || identity.is_some();
        fixable.extend(identity);
        others.extend(of_leaf(leaf, &family.root, is_full, publication));
        others.extend(of_listing(leaf, publication));
    }
    others.into_iter().map(|message| Obstacle { message, fix: None }).chain(fixable).collect()
}

fn of_root(root: &Relation, publication: &Publication) -> Vec<String> {
    let (name, table) = (&root.name, root.name.quoted());
    let (schema, role) = (TableName::quote(&name.schema), TableName::quote(&publication.role));
    let mut messages = Vec::new();
    if !root.readable {
        messages.push(format!(
            "{name} cannot be read; run: GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON {table} TO {role};"
        ));
    }
    if root.row_security {
        messages.push(format!("row security would hide rows of {name}; run: ALTER ROLE {role} BYPASSRLS;"));
    }
    if !root.columns.iter().any(|column| publication.carries(column)) {
        messages.push(format!("{name} has no columns; exclude it"));
    }
    messages
}

/// The log falls back on text for a type with no binary form, but fails for an array or composite of one.
fn of_types(root: &Relation, types: &Types) -> Option<String> {
    let is_unsendable = |column: &&Attribute| {
        let within = types.within(column.type_oid);
        within.first().is_some_and(|outer| outer.has_binary) && within.iter().any(|part| !part.has_binary)
    };
    let (name, column) = (&root.name, &root.columns.iter().find(is_unsendable)?.name);
    Some(format!("column {column} of {name} holds a type that Postgres cannot send in binary; exclude the table"))
}

fn lacks_identity(leaf: &Relation, root: &Relation, publication: &Publication) -> Option<Obstacle> {
    let has_key = leaf.replica_identity != 'n' && !root.key.is_empty() && leaf.key == root.key;
    let fix = format!("ALTER TABLE {} REPLICA IDENTITY FULL;", leaf.name.quoted());
    let harm = if publication.lists(leaf) { "being published makes" } else { "publishing it would make" };
    let message = format!(
        "{} has no usable replica identity, so {harm} Postgres refuse its updates and deletes; give it a primary key \
         that is not deferrable, exclude it, or run (as `check --fix` does): {fix}",
        leaf.name
    );
    (leaf.replica_identity != 'f' && !has_key).then_some(Obstacle { message, fix: Some(fix) })
}

/// A mistake in the `key` of the pipeline's file.
pub fn of_given_key(family: &Family, publication: &Publication) -> Option<String> {
    let (key, table) = (family.overrides.key.as_ref()?, &family.root.name);
    let carried = family.root.columns.iter().filter(|column| publication.carries(column));
    let known: Vec<_> = carried.map(|column| &column.name).collect();
    if let Some(column) = key.iter().find(|column| !known.contains(column)) {
        return Some(format!("`key` names {column}, which is not a column of {table}{}", nearest(column, &known)));
    }
    (1..key.len()).any(|i| key[..i].contains(&key[i])).then(|| format!("the `key` of {table} names a column twice"))
}

/// A delete must tell the row by the key that the user has given.
fn lacks_old_key(leaf: &Relation, family: &Family) -> Option<Obstacle> {
    let key = family.overrides.key.as_ref()?;
    let is_covered = !key.is_empty() && key.iter().all(|column| leaf.key.contains(column));
    let fix = format!("ALTER TABLE {} REPLICA IDENTITY FULL;", leaf.name.quoted());
    let message = format!(
        "the replica identity of {} does not cover the `key` under [tables.{:?}]; run (as `check --fix` does): {fix}",
        leaf.name,
        family.root.name.to_string()
    );
    (leaf.replica_identity != 'f' && !is_covered).then_some(Obstacle { message, fix: Some(fix) })
}

fn of_leaf(leaf: &Relation, root: &Relation, is_full: bool, publication: &Publication) -> Vec<String> {
    let (name, table) = (&leaf.name, leaf.name.quoted());
    let mut messages = Vec::new();
    let mut unpublished = leaf.columns.iter().filter(|column| !publication.carries(column)).map(|column| &column.name);
    if let Some(column) = unpublished.find(|name| root.key.contains(name) || (is_full && publication.knows_generated)) {
        messages.push(format!(
            "the replica identity of {name} has the generated column {column}, which is not published; give it a key \
             without that column, or exclude it"
        ));
    }
    if leaf.kind != 'r' {
        messages.push(format!("{name} is a foreign table, whose changes are not in the log; exclude {}", root.name));
    }
    if !leaf.logged {
        messages.push(format!(
            "{name} is unlogged, so its changes are not in the log; exclude it, or run: ALTER TABLE {table} SET LOGGED;"
        ));
    }
    messages
}

fn of_listing(leaf: &Relation, publication: &Publication) -> Option<String> {
    let (name, table, role) = (&leaf.name, leaf.name.quoted(), TableName::quote(&publication.role));
    let (theirs, alter) = (&publication.name, publication.alter());
    match publication.tables.get(&leaf.oid) {
        None if publication.ours && leaf.owned => None,
        None if publication.ours => Some(format!(
            "only the owner of {name} can publish it; run: ALTER TABLE {table} OWNER TO {role}; or GRANT the owner's \
             role TO {role}, or name an administrator's `publication`"
        )),
        None => Some(format!("the publication {theirs} lacks {name}; run: {alter} ADD TABLE ONLY {table};")),
        Some(listed) if listed.narrowed => Some(format!(
            "the publication {theirs} omits rows or columns of {name}; run: {alter} DROP TABLE ONLY {table}; {alter} \
             ADD TABLE ONLY {table};"
        )),
        Some(_) => None,
    }
}

/// What is wrong with the publication as a whole.
pub fn of_publication(publication: &Publication, families: &[Family]) -> Vec<String> {
    let (name, alter) = (&publication.name, publication.alter());
    let mut messages = Vec::new();
    if !publication.all_operations {
        messages.push(format!(
            "the publication {name} omits operations; run: {alter} SET (publish = 'insert, update, delete, truncate');"
        ));
    }
    if publication.via_root && families.iter().any(|family| family.root.kind == 'p') {
        messages.push(format!(
            "the publication {name} hides which partition changed; run: {alter} SET (publish_via_partition_root = \
             false);"
        ));
    }
    messages
}
