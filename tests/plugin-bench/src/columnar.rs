//! A plugin as the engine calls it, from Arrow arrays to Arrow arrays. The copies and the host's checks count.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Decimal128Array, Int64Array, StringArray, TimestampMicrosecondArray};
use bench_workload::{Answer, BATCH_ROWS, BATCHES, Case, Column, Input, Measurement, best_time};
use tailrace_core::{FanOut, Identity, Origin, OutputRows, OutputTable, Plan, Reader, Scalar, Table, TableName};
use tailrace_wasm::Module;

use crate::Result;

pub fn measure(case: &Case, modules: &Path) -> Result<(Plan, Measurement)> {
    let generate = if case.input == Input::Orders { bench_workload::orders } else { bench_workload::documents };
    let column =
        |(name, column): (&str, _)| tailrace_core::Column { name: name.into(), ty: array(&column).0.into(), id: None };
    let origin = Origin { table: TableName::new("public", "orders"), ..Default::default() };
    let table = Table::captured(origin, generate(0).into_iter().map(column).collect(), Identity::Key(vec![0]));
    let plugin = Module::load(case.plugin, modules)?.instantiate(case.config.into())?;
    let (mut plan, mut transformer) = plugin.prepare(&table, None)?;
    let batch = |all: Vec<(_, _)>| plan.reads.iter().map(|&read| array(&all[read].1).1).collect();
    let batches: Vec<Vec<_>> = (0..BATCHES).map(generate).map(batch).collect();

    let mut apply =
        |batch: usize| transformer.apply(BATCH_ROWS, &batches[batch]).map_err(|rejection| rejection.message);
    for batch in 0..BATCHES {
        plan = apply(batch)?.revision.map_or(plan, |(revised, _)| revised);
    }
    let nanos_per_event = best_time(|batch| drop(black_box(apply(batch))));
    let mut answers = Vec::new();
    for batch in 0..BATCHES {
        answers.extend(apply(batch)?.tables.into_iter().zip(&plan.tables).map(|(rows, table)| answer(rows, table)));
    }
    Ok((plan, Measurement { nanos_per_event, answers }))
}

fn array(column: &Column) -> (Scalar, ArrayRef) {
    match column {
        Column::Booleans(values) => (Scalar::Boolean, Arc::new(BooleanArray::from(values.clone()))),
        Column::Integers(values) => (Scalar::Int64, Arc::new(Int64Array::from(values.clone()))),
        Column::Cents(values) => {
            let scalar = Scalar::Decimal { precision: 10, scale: 2 };
            (scalar, Arc::new(Decimal128Array::from(values.clone()).with_data_type(scalar.arrow())))
        }
        Column::Instants(values) => {
            (Scalar::TimestampTz, Arc::new(TimestampMicrosecondArray::from(values.clone()).with_timezone("UTC")))
        }
        Column::Texts(values) => (Scalar::Text, Arc::new(StringArray::from_iter_values(values))),
        Column::Documents(values) => (Scalar::Json, Arc::new(StringArray::from_iter_values(values))),
    }
}

fn answer(rows: OutputRows, table: &OutputTable) -> Answer {
    let types = table.columns.iter().filter_map(|column| column.content.returned());
    let columns = rows.computed.iter().zip(types).map(|(array, ty)| {
        let reader = Reader::new(array, ty);
        (0..array.len()).map(|row| reader.value(row).map(Vec::from)).collect()
    });
    let sources = if table.fan_out == FanOut::One { (0..BATCH_ROWS as u32).collect() } else { rows.sources };
    Answer { sources, columns: columns.collect() }
}
