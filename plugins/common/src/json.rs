//! JSON documents, with every value's text as it was written.

mod document;
mod scanner;

pub use document::{Document, Json, Member, Shape, Source};
pub use scanner::Fault;
use tailrace_plugin::{Failure, Scalar, Schema};

/// The index of a column that can hold documents. `None` until an earlier transform adds it.
pub fn find_column(name: &str, input: &Schema) -> Result<Option<usize>, String> {
    let index = input.find(name)?;
    if let Some(found) = index.map(|index| input.columns[index].column_type)
        && ![Scalar::Json.into(), Scalar::Text.into()].contains(&found)
    {
        return Err(format!("column \"{name}\" of {input} is {found}; name a json or text column"));
    }
    Ok(index)
}

impl Fault {
    pub fn in_cell(self, column: &str, row: usize) -> Failure {
        let remedy = "correct the row, or keep it out with a filter before this transform";
        Failure::at(row, format!("column \"{column}\" {self}; {remedy}"))
    }
}
