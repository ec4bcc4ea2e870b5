//! Removes keys from a document's text.
//!
//! Dropping a column afterwards is no way to keep a secret: the key's value may land under another name, in a child
//! table, or inside what stays JSON.

use std::borrow::Cow;
use std::ops::Range;

use common::json::{Document, Fault, Shape};
use serde::Deserialize;
use wildmatch::WildMatchPattern;

#[derive(Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Exclusion(Vec<WildMatchPattern<'*', '?'>>);

impl From<Vec<String>> for Exclusion {
    fn from(patterns: Vec<String>) -> Self {
        Self(patterns.iter().map(|pattern| WildMatchPattern::new_case_insensitive(pattern)).collect())
    }
}

impl Exclusion {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text with null for the value of each excluded key, which gives no column.
    pub fn apply<'a>(&self, text: &'a str) -> Result<Cow<'a, str>, Fault> {
        if self.is_empty() {
            return Ok(text.into());
        }
        let mut document = Document::default();
        let (mut pending, mut cuts) = (vec![document.parse(text)?], Vec::<Range<usize>>::new());
        while let Some(container) = pending.pop() {
            let mut children = container.children();
            while let Some(child) = children.next() {
                let value = if container.source().shape == Shape::Object { children.next() } else { None };
                match value {
                    Some(value) if self.0.iter().any(|pattern| pattern.matches(&child.source().content())) => {
                        let start = value.source().text.as_ptr().addr() - text.as_ptr().addr();
                        cuts.push(start..start + value.source().text.len());
                    }
                    value => pending.push(value.unwrap_or(child)),
                }
            }
        }
        cuts.sort_by_key(|cut| cut.start);
        let (mut cleaned, mut kept_from) = (String::new(), 0);
        for cut in cuts {
            cleaned.extend([&text[kept_from..cut.start], "null"]);
            kept_from = cut.end;
        }
        Ok(if kept_from == 0 { text.into() } else { (cleaned + &text[kept_from..]).into() })
    }
}
