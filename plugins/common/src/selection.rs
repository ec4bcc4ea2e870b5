//! Chooses columns by names, or by patterns in which `*` is any text and `?` is one character.
//!
//! People use this to keep secrets out of a copy, so a slip must not leak one: case is ignored, and a name that
//! matches nothing is an error.

use std::collections::BTreeSet;

use tailrace_plugin::{Schema, log};
use wildmatch::WildMatch;

/// The indexes of the columns that match.
pub fn named(patterns: &[String], input: &Schema) -> Result<BTreeSet<usize>, String> {
    let mut chosen = BTreeSet::new();
    for pattern in patterns {
        let matcher = WildMatch::new_case_insensitive(pattern);
        let found = indexes(input, |name| matcher.matches(name));
        if found.is_empty() && !input.may_gain(pattern) {
            report_unmatched(pattern, input)?;
        }
        chosen.extend(found);
    }
    Ok(chosen)
}

/// As [`named`], with the other columns in which a document's key of such a name may have landed.
pub fn secrets(patterns: &[String], input: &Schema) -> Result<BTreeSet<usize>, String> {
    let mut chosen = named(patterns, input)?;
    for pattern in patterns.iter().filter(|pattern| input.may_gain(pattern)) {
        let matcher = WildMatch::new_case_insensitive(pattern);
        // A discovered column gets a number if another, perhaps the same key in another case, has its name.
        chosen.extend(indexes(input, |name| {
            name.rsplit_once('_').is_some_and(|(stem, number)| number.parse::<u32>().is_ok() && matcher.matches(stem))
        }));
        if !input.columns.iter().any(|column| matcher.matches(&column.name)) {
            log::warn(format_args!(
                "\"{pattern}\" matches no column of {input} so far; to remove a document's key wherever it lands, use \
                 json-split's `exclude`"
            ));
        }
    }
    Ok(chosen)
}

fn indexes(input: &Schema, is_chosen: impl Fn(&str) -> bool) -> Vec<usize> {
    (0..input.columns.len()).filter(|&index| is_chosen(&input.columns[index].name)).collect()
}

fn report_unmatched(pattern: &str, input: &Schema) -> Result<(), String> {
    if !pattern.contains(['*', '?']) {
        return Err(format!(
            "{}. Correct the name; if only some tables have it, narrow `tables` or write the pattern \"{pattern}*\"",
            input.no_such_column(pattern)
        ));
    }
    // One pattern often serves many tables, of which only some have such columns.
    log::warn(format_args!("\"{pattern}\" matches no column of {input}"));
    Ok(())
}
