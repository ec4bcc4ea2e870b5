//! Names for what keys stand for: short, printable, and distinct even to a target that ignores case.

use std::borrow::Cow;
use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

/// Postgres cuts a longer name.
const MAX_NAME_BYTES: usize = 63;
const MAX_STORED_KEY_BYTES: usize = 128;

/// The way from a table's row to a value.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Row,
    Key(&'a Path<'a>, &'a str),
}

impl Path<'_> {
    /// The prefix, if any, and the keys, joined by underscores. `None` if there are neither.
    pub fn name(self, prefix: Option<&str>) -> Option<String> {
        let Self::Key(parent, key) = self else { return prefix.map(String::from) };
        let key = if key.is_empty() { "_".into() } else { key.replace(char::is_control, "_") };
        Some(match parent.name(prefix) {
            Some(parent) => format!("{parent}_{key}"),
            None => key,
        })
    }
}

/// The first of `wanted`, `wanted_2`, `wanted_3` and so on that is not taken.
pub fn unique<'a>(wanted: &str, taken: impl Iterator<Item = &'a str>) -> String {
    let mut folded = BTreeSet::new();
    folded.extend(taken.map(str::to_lowercase));
    let mut name = shortened(wanted);
    let mut attempt = 1;
    while folded.contains(&name.to_lowercase()) {
        attempt += 1;
        name = shortened(&format!("{wanted}_{attempt}"));
    }
    name
}

/// The digest keeps apart long names that start alike, also those from different source tables.
fn shortened(name: &str) -> String {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    format!("{}_{:.8x}", &name[..name.floor_char_boundary(MAX_NAME_BYTES - 9)], Sha256::digest(name))
}

/// What the layout knows a key by. A long one is replaced by a digest, padded so that it is no short key.
pub fn stored_key(key: &str) -> Cow<'_, str> {
    if key.len() <= MAX_STORED_KEY_BYTES {
        return key.into();
    }
    format!("{}{:x}", "#".repeat(MAX_STORED_KEY_BYTES + 1 - 64), Sha256::digest(key)).into()
}
