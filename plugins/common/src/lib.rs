//! What several standard plugins need. A module holds only the parts that its plugin calls.

pub mod json;
pub mod parse;
pub mod selection;
pub mod text;
pub mod types;

/// Checks the name that the config gives an output table under this key.
pub fn check_table_name(key: &str, name: &str) -> Result<(), String> {
    if name.is_empty() || name.contains('.') {
        return Err(format!("`{key}` must be a table's name without a schema or a dot; the table stays in its schema"));
    }
    Ok(())
}
