use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::TableName;

/// Table names as users write them: `schema.table`, where `*` is any text and `?` any one character.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Patterns(Vec<(String, WildMatch)>);

impl From<Vec<String>> for Patterns {
    fn from(patterns: Vec<String>) -> Self {
        Self(patterns.into_iter().map(|text| (text.clone(), WildMatch::new(&text))).collect())
    }
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.0.into_iter().map(|(text, _)| text).collect()
    }
}

impl std::fmt::Display for Patterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(text, _)| text)).finish()
    }
}

impl Patterns {
    pub fn matches(&self, table: &TableName) -> bool {
        let name = table.to_string();
        self.0.iter().any(|(_, pattern)| pattern.matches(&name))
    }

    /// Whether the table is written out, and not just caught by a wildcard.
    pub fn names(&self, table: &TableName) -> bool {
        self.0.iter().any(|(text, _)| *text == table.to_string())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The patterns that match none of `tables`.
    pub fn unmatched(&self, tables: &[String]) -> impl Iterator<Item = &str> {
        let unmatched = self.0.iter().filter(|(_, pattern)| !tables.iter().any(|table| pattern.matches(table)));
        unmatched.map(|(text, _)| text.as_str())
    }
}

/// "; did you mean …?" for a mistyped name, or nothing if there is no candidate.
pub fn nearest(typed: &str, candidates: &[impl AsRef<str>]) -> String {
    let distance = |candidate: &&str| strsim::damerau_levenshtein(&typed.to_lowercase(), &candidate.to_lowercase());
    let best = candidates.iter().map(AsRef::as_ref).min_by_key(distance);
    best.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}
