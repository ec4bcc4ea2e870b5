//! Finds the entries of `[tables]`, and the columns in them, that would silently do nothing.

use tailrace_core::{Finding, Result, State, TableName, nearest};
use tailrace_engine::Rehearsal;

use super::{Tables, may_make};
use crate::pipeline::Pipeline;
use crate::spec::StageName;

/// `inputs` are the source's tables, and `outputs` what the transforms make of them.
pub fn check(
    pipeline: &Pipeline,
    inputs: &[TableName],
    outputs: &Tables,
    state: &dyn Fn(StageName) -> State,
) -> Result<Vec<Finding>> {
    let outputs = || outputs.values().flatten();
    let inputs: Vec<_> = inputs.iter().map(TableName::to_string).collect();
    let known: Vec<_> = outputs().map(|table| table.name.to_string()).chain(inputs.iter().cloned()).collect();
    // A table that has been dropped or renamed since the pipeline began is no mistake in its file.
    let mut former = Vec::new();
    if pipeline.spec.tables.keys().any(|name| !inputs.contains(name)) {
        for stage in pipeline.stages() {
            former.extend(Rehearsal::new(&[], pipeline.selected(), &state(stage))?.names().map(|it| it.1.to_string()));
        }
    }
    let mut problems = Vec::new();
    for (name, spec) in &pipeline.spec.tables {
        if spec.concerns_source() && !inputs.contains(name) {
            // The other sources say so themselves.
            if pipeline.topics().is_some() && (known.contains(name) || !former.contains(name)) {
                problems.push(format!(
                    "[tables.{name:?}] has `types`, but is not a table that is read{}",
                    nearest(name, &inputs)
                ));
            }
        } else if let Some(table) = outputs().find(|table| table.name.to_string() == *name) {
            let columns: Vec<_> = table.columns.iter().map(|column| &column.name).collect();
            let may_appear = |column: &String| table.upcoming.iter().any(|prefix| column.starts_with(prefix));
            for column in spec.sort.iter().chain(&spec.partition).filter(|it| !columns.contains(it) && !may_appear(it))
            {
                problems.push(format!(
                    "{name} has no column {column} to sort or partition by{}",
                    nearest(column, &columns)
                ));
            }
        } else if !known.contains(name) && !former.contains(name) && !outputs().any(|table| may_make(table, name)) {
            problems.push(format!(
                "[tables.{name:?}] is not a captured table, nor one that a transform makes{}",
                nearest(name, &known)
            ));
        }
    }
    Ok(problems.into_iter().map(Finding::problem).collect())
}
