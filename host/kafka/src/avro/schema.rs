use apache_avro::Schema;
use apache_avro::rabin::Rabin;
use serde_json::{Value, json};
use tailrace_core::{Result, Scalar, Table, Type, fatal};

use crate::envelope::schema::{Field, Logical, Shape, Struct, logical};
use crate::envelope::{OPERATIONS, Part};

pub fn schema(table: &Table, topic: &str, part: Part) -> Value {
    record(&Struct::of(table, topic, part))
}

/// The schema and its fingerprint, for Avro's single-object encoding.
///
/// A fingerprint ignores logical types, so a decimal's new scale would not change it. A checksum of the whole schema
/// in the namespace does.
pub fn fingerprinted(table: &Table, topic: &str, part: Part) -> Result<(String, Vec<u8>)> {
    let checksum = murmur2::murmur2(schema(table, topic, part).to_string().as_bytes(), 0);
    let schema = schema(table, &format!("{topic}.v{checksum:08x}"), part);
    let fingerprint =
        fingerprint(schema.clone()).map_err(|error| fatal!("{} has no Avro schema: {error}", table.name))?;
    Ok((schema.to_string(), fingerprint))
}

/// The library leaves a primitive's annotations in its canonical form, and the specification does not.
fn fingerprint(mut schema: Value) -> Result<Vec<u8>, apache_avro::Error> {
    fn strip(schema: &mut Value) {
        match schema {
            Value::Object(node) if !node.contains_key("name") && !node.contains_key("items") => {
                *schema = node["type"].clone()
            }
            Value::Object(node) => node
                .iter_mut()
                .filter(|(key, _)| ["type", "fields", "items"].contains(&key.as_str()))
                .for_each(|(_, part)| strip(part)),
            Value::Array(parts) => parts.iter_mut().for_each(strip),
            _ => {}
        }
    }
    strip(&mut schema);
    Ok(Schema::parse_str(&schema.to_string())?.fingerprint::<Rabin>().bytes)
}

/// Escapes what Avro forbids as `_xHEX_`, and `_x` itself, so that distinct names stay distinct.
fn name(original: &str) -> String {
    let looks_escaped = |rest: &str| {
        let digits = rest.strip_prefix("_x").unwrap_or_default().split(|c: char| !c.is_ascii_alphanumeric()).next();
        digits.is_some_and(|digits| digits.len() >= 4 && digits.chars().all(|c| matches!(c, '0'..='9' | 'A'..='F')))
    };
    let escape = |(at, c): (usize, char)| match c {
        '_' if !looks_escaped(&original[at..]) => c.into(),
        _ if c.is_ascii_alphabetic() || (c.is_ascii_digit() && at > 0) => c.into(),
        _ => format!("_x{:04X}_", u32::from(c)),
    };
    original.char_indices().map(escape).collect()
}

fn record(of: &Struct) -> Value {
    let namespace = of.namespace.split('.').map(name).collect::<Vec<_>>().join(".");
    let fields: Vec<_> = of.fields.iter().map(field).collect();
    json!({ "type": "record", "name": of.name, "namespace": namespace, "fields": fields, "connect.name": of.full_name() })
}

fn field(of: &Field) -> Value {
    let ty = match &of.shape {
        Shape::Cell(Type { scalar: of, list: false }) => scalar(*of),
        Shape::Cell(Type { scalar: of, list: true }) => json!({ "type": "array", "items": ["null", scalar(*of)] }),
        Shape::Operation => {
            json!({ "type": "enum", "name": "Operation", "symbols": OPERATIONS.map(|(_, symbol)| symbol) })
        }
        // A record is defined once, and `before` has defined this one.
        Shape::Struct(row) if of.name == "after" => json!(row.name),
        Shape::Struct(inner) => record(inner),
    };
    let name = name(&of.name);
    let mut field = match of.is_optional {
        true => json!({ "name": name, "type": ["null", ty], "default": null }),
        false => json!({ "name": name, "type": ty }),
    };
    if name != of.name {
        field["tailrace.name"] = json!(of.name);
    }
    field
}

fn scalar(scalar: Scalar) -> Value {
    let ty = match scalar {
        Scalar::Boolean => "boolean",
        Scalar::Int16 => return json!({ "type": "int", "connect.type": "int16" }),
        Scalar::Int32 | Scalar::Date => "int",
        Scalar::Int64 | Scalar::Time | Scalar::Timestamp => "long",
        Scalar::Float32 => "float",
        Scalar::Float64 => "double",
        Scalar::Decimal { .. } | Scalar::Bytes => "bytes",
        Scalar::Numeric | Scalar::Text | Scalar::TimestampTz | Scalar::Interval | Scalar::Uuid | Scalar::Json => {
            "string"
        }
    };
    let Some(Logical { name, version, parameters }) = logical(scalar) else { return json!(ty) };
    match scalar {
        Scalar::Decimal { precision, scale } => json!({
            "type": ty, "logicalType": "decimal", "precision": precision, "scale": scale,
            "connect.version": version, "connect.name": name, "connect.parameters": parameters,
        }),
        _ => json!({ "type": ty, "connect.version": version, "connect.name": name }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value is fastavro's.
    #[test]
    fn a_fingerprint_ignores_annotations() {
        let field = |name: &str, scalar, list: bool| Field {
            name: name.into(),
            shape: Shape::Cell(Type { scalar, list }),
            is_optional: !list,
        };
        let fields =
            vec![field("p", Scalar::Decimal { precision: 6, scale: 2 }, false), field("d", Scalar::Date, true)];
        let value = Struct { namespace: "a.b".into(), name: "Value", version: None, fields };
        let fingerprint = fingerprint(record(&value)).unwrap();
        assert_eq!(fingerprint, 0x5744_a9ce_e1c1_197a_u64.to_be_bytes());
    }

    #[test]
    fn names_are_legal_and_stay_apart() {
        let names = ["7up", "p.q", "p$q", "p_x002E_q", "p_x002E.", "größe", "max_x", "a_xb"].map(name);
        let wanted = [
            "_x0037_up",
            "p_x002E_q",
            "p_x0024_q",
            "p_x005F_x002E_q",
            "p_x005F_x002E_x002E_",
            "gr_x00F6__x00DF_e",
            "max_x",
            "a_xb",
        ];
        assert_eq!(names, wanted);
    }
}
