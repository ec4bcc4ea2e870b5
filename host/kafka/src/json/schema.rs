use std::collections::BTreeMap;

use serde::Serialize;
use tailrace_core::{Scalar, Table, Type};

use crate::envelope::schema::{Field, Logical, Shape, Struct, logical};
use crate::envelope::{Frame, Part};

/// The members are in the converter's order.
#[derive(Default, Serialize)]
struct Schema {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<Schema>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Schema>>,
    optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<BTreeMap<&'static str, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

/// Makes `{"schema":…,"payload":…}` of a payload.
pub fn frame(table: &Table, topic: &str, part: Part) -> Frame {
    let mut before = br#"{"schema":"#.to_vec();
    super::put(structure(Struct::of(table, topic, part)), &mut before);
    before.extend_from_slice(br#","payload":"#);
    Frame { before, after: "}" }
}

fn structure(of: Struct) -> Schema {
    let (name, fields) = (Some(of.full_name()), Some(of.fields.into_iter().map(field).collect()));
    Schema { r#type: "struct", fields, name, version: of.version, ..Schema::default() }
}

fn field(Field { name, shape, is_optional }: Field) -> Schema {
    let schema = match shape {
        Shape::Cell(Type { scalar: of, list: false }) => scalar(of),
        Shape::Cell(Type { scalar: of, list: true }) => {
            let items = Schema { optional: true, ..scalar(of) };
            Schema { r#type: "array", items: Some(items.into()), ..Schema::default() }
        }
        Shape::Operation => scalar(Scalar::Text),
        Shape::Struct(of) => structure(of),
    };
    Schema { optional: is_optional, field: Some(name), ..schema }
}

fn scalar(scalar: Scalar) -> Schema {
    let r#type = match scalar {
        Scalar::Boolean => "boolean",
        Scalar::Int16 => "int16",
        Scalar::Int32 | Scalar::Date => "int32",
        Scalar::Int64 | Scalar::Time | Scalar::Timestamp => "int64",
        Scalar::Float32 => "float",
        Scalar::Float64 => "double",
        Scalar::Decimal { .. } | Scalar::Bytes => "bytes",
        Scalar::Numeric | Scalar::Text | Scalar::TimestampTz | Scalar::Interval | Scalar::Uuid | Scalar::Json => {
            "string"
        }
    };
    let plain = Schema { r#type, ..Schema::default() };
    let Some(Logical { name, version, parameters }) = logical(scalar) else { return plain };
    Schema { name: Some(name.into()), version: Some(version), parameters, ..plain }
}
