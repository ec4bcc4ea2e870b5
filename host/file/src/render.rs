//! Cells and changes as JSON, in the forms that plain rows of JSON Lines are read in.

use base64::prelude::{BASE64_STANDARD, Engine};
use tailrace_core::{Changes, Op, Reader, Scalar, Type};

use crate::{number, temporal};

/// The cell at `row` of a column of type `ty`, on one line.
pub fn render_cell(reader: &Reader, ty: Type, row: usize) -> String {
    let value = |i| reader.value(i).and_then(|bytes| scalar(ty.scalar, bytes)).unwrap_or("null".into());
    match reader.list(row) {
        _ if !ty.list => value(row),
        Some(elements) => format!("[{}]", elements.map(value).collect::<Vec<_>>().join(",")),
        None => "null".into(),
    }
}

/// A line for each change, without its newline. Absent images and cells are left out.
pub fn render_changes(changes: &Changes) -> Vec<String> {
    let readers: Vec<_> = (0..changes.columns.len()).map(|column| changes.reader(column)).collect();
    let image = |label: &str, row: usize| {
        let present = changes.table.columns.iter().enumerate().filter(|(i, _)| !changes.columns[*i].is_absent(row));
        let cells = present.map(|(i, it)| format!("{}:{}", quoted(&it.name), render_cell(&readers[i], it.ty, row)));
        format!(",\"{label}\":{{{}}}", cells.collect::<Vec<_>>().join(","))
    };
    let line = |(row, op): (usize, &Op)| {
        let (op, images) = match op {
            Op::Before | Op::MovedFrom => return None,
            Op::Read => ("read", image("after", row)),
            Op::Insert => ("insert", image("after", row)),
            Op::Update | Op::Patch => {
                let old = row.checked_sub(1).filter(|&old| changes.ops[old].leads_update());
                ("update", old.map(|old| image("before", old)).unwrap_or_default() + &image("after", row))
            }
            Op::Delete => ("delete", image("before", row)),
            Op::DeleteChildren => ("delete_children", image("before", row)),
            Op::Truncate => ("truncate", String::new()),
        };
        Some(format!("{{\"table\":{},\"op\":\"{op}\"{images}}}", quoted(&changes.table.name.to_string())))
    };
    changes.ops.iter().enumerate().filter_map(line).collect()
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// JSON has no NaN and no infinity, so those are strings.
fn number(text: &str) -> String {
    match text {
        "NaN" | "Infinity" | "-Infinity" => quoted(text),
        "inf" => quoted("Infinity"),
        "-inf" => quoted("-Infinity"),
        _ => number::Digits::parse(text).map_or_else(|| quoted(text), |_| text.into()),
    }
}

fn scalar(scalar: Scalar, bytes: &[u8]) -> Option<String> {
    let (text, long) = (|| String::from_utf8_lossy(bytes), || bytes.try_into().ok().map(i64::from_ne_bytes));
    let int = |at: usize| bytes.get(at..at + 4)?.try_into().ok().map(i32::from_ne_bytes);
    Some(match scalar {
        Scalar::Boolean => (bytes != [0]).to_string(),
        Scalar::Int16 => i16::from_ne_bytes(bytes.try_into().ok()?).to_string(),
        Scalar::Int32 => int(0)?.to_string(),
        Scalar::Int64 => long()?.to_string(),
        Scalar::Float32 => number(&format!("{:?}", f32::from_ne_bytes(bytes.try_into().ok()?))),
        Scalar::Float64 => number(&format!("{:?}", f64::from_ne_bytes(bytes.try_into().ok()?))),
        Scalar::Decimal { scale, .. } => {
            number::unscale(&i128::from_ne_bytes(bytes.try_into().ok()?).to_be_bytes(), scale.into())?
        }
        Scalar::Numeric => number(&text()),
        Scalar::Text => quoted(&text()),
        Scalar::Bytes => quoted(&BASE64_STANDARD.encode(bytes)),
        Scalar::Date => quoted(&temporal::date_text(int(0)?)),
        Scalar::Time => quoted(&temporal::time_text(i128::from(long()?) * 1000)),
        Scalar::Timestamp => quoted(&temporal::timestamp_text(long()?, "")),
        Scalar::TimestampTz => quoted(&temporal::timestamp_text(long()?, "Z")),
        Scalar::Interval => {
            let nanos = i64::from_ne_bytes(bytes.get(8..)?.try_into().ok()?);
            quoted(&temporal::interval_text(int(0)?, int(4)?, nanos))
        }
        Scalar::Uuid => quoted(&uuid::Uuid::from_slice(bytes).ok()?.to_string()),
        // In valid JSON, a line ends only between tokens.
        Scalar::Json if crate::json::is_valid(&text()) => text().trim_ascii().replace(['\n', '\r'], " "),
        Scalar::Json => quoted(&text()),
    })
}
