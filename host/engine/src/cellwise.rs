//! A plan that works cell by cell needs none of `rewrite`: each change stays what it is, and an absent cell stays absent.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_buffer::NullBuffer;
use tailrace_core::{Cells, Changes, Content, OutputColumn, OutputTable, Result, Table, fatal};

/// `converted` is what the plugin made of all rows of `changes`.
pub fn output(
    changes: &Changes,
    planned: &OutputTable,
    table: Arc<Table>,
    converted: Vec<ArrayRef>,
) -> Result<Changes> {
    let mut converted = converted.into_iter();
    let cells = |column: &OutputColumn| match column.content {
        Content::Converted(conversion) if !changes.is_empty() => {
            let (source, values) = (&changes.columns[conversion.source], converted.next().expect("it was checked"));
            let cells = match &source.absent {
                None => Cells::from(values),
                Some(absent) => {
                    let present = UInt32Array::new((0..changes.len() as u32).collect(), Some(NullBuffer::new(!absent)));
                    Cells::from(values).take(&present)?
                }
            };
            let nulls = |cells: &Cells| cells.values.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
            if conversion.is_one_to_one && nulls(&cells) != nulls(source) {
                return Err(fatal!("it says that {} is converted one to one, but its NULLs have moved", column.name));
            }
            Ok(cells)
        }
        Content::Kept(input) => Ok(changes.columns[input].clone()),
        content => Ok(Cells::all_absent(content.returned().expect("it is not kept"), 0)),
    };
    let columns = planned.columns.iter().map(cells).collect::<Result<_>>()?;
    Ok(Changes { table, ops: changes.ops.clone(), stamps: changes.stamps.clone(), columns })
}
