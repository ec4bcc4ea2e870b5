//! Says which column a target has refused a value of. A client knows only a staging table's names, or a type.

use tailrace_core::{Error, Table};

use crate::landing::Landed;

/// For a value of one of `load`'s fields. The parameters of a `Call` go by `c0`, `c1` and so on.
pub fn rejection_in(field: &str, cause: impl std::fmt::Display) -> Error {
    Error::rejection(format!("column {field}: {cause}"))
}

/// For a value that a cast or a column's type refuses, where the target names only that type.
pub fn rejection_by_type(cause: impl std::fmt::Display) -> Error {
    Error::rejection(format!("a column: {cause}"))
}

/// Names the column of a `rejection_in` that goes by its number.
pub(crate) fn name_column(error: Error, table: &Table) -> Error {
    let named = |message: String| {
        let (number, cause) = message.strip_prefix("column ")?.strip_prefix(['c', 'k'])?.split_once(": ")?;
        Some(rejection_in(&table.columns[number.parse::<usize>().ok()? % table.columns.len()].name, cause))
    };
    error.is_rejection.then(|| named(error.to_string())).flatten().unwrap_or(error)
}

/// The message of a rejection, with the columns that a `rejection_by_type` may be about.
pub(crate) fn cause_of(error: &Error, landed: &Landed) -> String {
    let message = error.to_string();
    let Some(cause) = message.strip_prefix("a column: ") else { return message };
    let is_named = |ty: &String| cause.contains(ty.trim_end_matches("[]"));
    let suspects = landed.columns.iter().filter(|column| column.stored_as.as_ref().is_some_and(is_named));
    match Vec::from_iter(suspects.map(|column| &*column.name)) {
        names if names.is_empty() => message,
        names => rejection_in(&names.join(" or "), cause).to_string(),
    }
}
