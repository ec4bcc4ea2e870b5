use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, TableName, fatal};

/// All that a stage needs to resume, or the part of it that has changed: JSON under keys, where `None` removes a key.
///
/// Each owner has a prefix, and keeps one key for itself and one for each table, so that a checkpoint's size follows
/// what changed and not the number of tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State(BTreeMap<String, Option<String>>);

impl State {
    pub fn table_key(owner: &str, table: &TableName) -> String {
        format!("{owner}/{}", table.quoted())
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.0.get(key).and_then(Option::as_ref).map(|json| parse(key, json)).transpose()
    }

    /// What `owner` has stored for each table.
    pub fn tables<T: DeserializeOwned>(&self, owner: &str) -> Result<Vec<T>> {
        let prefix = format!("{owner}/");
        self.entries()
            .filter(|(key, _)| key.starts_with(&prefix))
            .filter_map(|(key, json)| Some(parse(key, json?)))
            .collect()
    }

    pub fn set(&mut self, key: impl Into<String>, value: &impl Serialize) {
        let json = serde_json::to_string(value).expect("state has only strings as the keys of its maps");
        self.0.insert(key.into(), Some(json));
    }

    pub fn remove(&mut self, key: impl Into<String>) {
        self.0.insert(key.into(), None);
    }

    pub fn merge(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(key, json)| (key.as_str(), json.as_deref()))
    }
}

impl FromIterator<(String, Option<String>)> for State {
    fn from_iter<I: IntoIterator<Item = (String, Option<String>)>>(entries: I) -> Self {
        let mut state = Self::default();
        state.0.extend(entries);
        state
    }
}

fn parse<T: DeserializeOwned>(key: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        fatal!("the checkpoint's entry {key} is damaged ({error}); start over with `tailrace drop` and `tailrace run`")
    })
}
