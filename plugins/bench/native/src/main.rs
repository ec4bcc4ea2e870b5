//! Measures the case that its argument names with no WebAssembly, on columns that are already in place, and prints
//! the measurement as JSON: `null` for a plugin that is not linked in.
//!
//! It is a program of its own so that the host's workspace need not compile the SDK.

use std::hint::black_box;

use bench_workload::{Answer, BATCH_ROWS, BATCHES, CASES, Case, Column, Input, Measurement, best_time};
use tailrace_plugin::{Batch, Cells, Failure, FanOut, Scalar, Schema, Transform};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args().nth(1).unwrap_or_default();
    let case = CASES.iter().find(|case| case.name == name).ok_or("name a case of the benchmark")?;
    let measurement = match case.plugin {
        "filter" => Some(measure::<filter::Filter>(case)?),
        "mask" => Some(measure::<mask::Mask>(case)?),
        "json-split" => Some(measure::<json_split::JsonSplit>(case)?),
        "bench_row_filter.wasm" => Some(measure::<bench_row_filter::keep>(case)?),
        _ => None,
    };
    println!("{}", serde_json::to_string(&measurement)?);
    Ok(())
}

fn measure<T: Transform>(case: &Case) -> Result<Measurement, Failure> {
    let generate = if case.input == Input::Orders { bench_workload::orders } else { bench_workload::documents };
    let mut schema = Schema { key: vec![0], ..Schema::new("public", "orders") };
    for (name, column) in generate(0) {
        schema = schema.column(name, cells(&column).0);
    }
    let mut transform: T = tailrace_plugin::prepare(case.config, &schema, None).map_err(Failure::new)?;
    let reads = transform.plan().reads;
    let batch =
        |all: Vec<(_, _)>| Batch::new(BATCH_ROWS, reads.iter().map(|&read| cells(&all[read as usize].1).1).collect());
    let batches: Vec<_> = (0..BATCHES).map(generate).map(batch).collect();

    let nanos_per_event = best_time(|batch| drop(black_box(transform.apply(black_box(&batches[batch])))));
    let mut answers = Vec::new();
    for batch in &batches {
        for (rows, table) in transform.apply(batch)?.tables.into_iter().zip(transform.plan().tables) {
            let sources = if table.fan_out == FanOut::One { (0..BATCH_ROWS as u32).collect() } else { rows.sources };
            answers.push(Answer { sources, columns: rows.computed.iter().map(bytes).collect::<Result<_, _>>()? });
        }
    }
    Ok(Measurement { nanos_per_event, answers })
}

fn cells(column: &Column) -> (Scalar, Cells) {
    match column {
        Column::Booleans(values) => (Scalar::Boolean, values.iter().copied().map(Some).collect()),
        Column::Integers(values) => (Scalar::Int64, values.iter().copied().map(Some).collect()),
        Column::Cents(values) => (Scalar::decimal(10, 2), values.iter().copied().collect()),
        Column::Instants(values) => (Scalar::TimestampTz, values.iter().copied().map(Some).collect()),
        Column::Texts(values) => (Scalar::Text, values.iter().cloned().map(Some).collect()),
        Column::Documents(values) => (Scalar::Json, values.iter().cloned().map(Some).collect()),
    }
}

fn bytes(cells: &Cells) -> Result<Vec<Option<Vec<u8>>>, Failure> {
    fn each<T, B: Into<Vec<u8>>>(values: impl Iterator<Item = Option<T>>, bytes: fn(T) -> B) -> Vec<Option<Vec<u8>>> {
        values.map(|value| value.map(|value| bytes(value).into())).collect()
    }
    (cells.booleans().map(|values| each(values, |value| [value.into()])))
        .or_else(|_| cells.int32s().map(|values| each(values, i32::to_le_bytes)))
        .or_else(|_| cells.int64s().map(|values| each(values, i64::to_le_bytes)))
        .or_else(|_| cells.fixed().map(|values| each(values, Vec::from)))
        .or_else(|_| cells.bytes().map(|values| each(values, Vec::from)))
}
