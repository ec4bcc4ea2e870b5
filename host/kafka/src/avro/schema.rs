use apache_avro::Schema;
use apache_avro::rabin::Rabin;
use serde_json::{Value, json};
use tailrace_core::{Column, Identity, Result, Scalar, Table, fatal};

use super::OPERATIONS;
use crate::envelope::Part;

pub fn schema(table: &Table, topic: &str, part: Part) -> Value {
    let namespace = topic.split('.').map(name).collect::<Vec<_>>().join(".");
    let record = |name: &str, fields| record(&namespace, name, format!("{topic}.{name}"), fields);
    match part {
        Part::Key => {
            let nullable = has_optional_keys(table);
            record("Key", table.identity.key().into_iter().map(|i| column(&table.columns[i], nullable)).collect())
        }
        Part::Value => {
            let row = record("Value", table.columns.iter().map(|each| column(each, true)).collect());
            let fields = vec![
                required("tailrace", change()),
                optional("before", row),
                optional("after", json!("Value")),
                required("source", source(&table.origin.connector)),
                optional("transaction", transaction()),
                required("op", json!("string")),
                optional("ts_ms", json!("long")),
                optional("ts_us", json!("long")),
                optional("ts_ns", json!("long")),
            ];
            record("Envelope", fields)
        }
    }
}

/// Deleting a parent's children leaves the rest of their key out.
pub fn has_optional_keys(table: &Table) -> bool {
    table.has_null_keys || matches!(table.identity, Identity::Children { .. })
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

fn record(namespace: &str, name: &str, connect_name: String, fields: Vec<Value>) -> Value {
    json!({ "type": "record", "name": name, "namespace": namespace, "fields": fields, "connect.name": connect_name })
}

fn required(name: &str, ty: Value) -> Value {
    json!({ "name": name, "type": ty })
}

/// SQL's defaults stay out: some converters put a field's default in the place of a NULL.
fn optional(name: &str, ty: Value) -> Value {
    json!({ "name": name, "type": ["null", ty], "default": null })
}

fn column(column: &Column, nullable: bool) -> Value {
    let scalar = scalar(column.ty.scalar);
    let ty = if column.ty.list { json!({ "type": "array", "items": ["null", scalar] }) } else { scalar };
    let name = name(&column.name);
    let mut field = if nullable { optional(&name, ty) } else { required(&name, ty) };
    if name != column.name {
        field["tailrace.name"] = json!(column.name);
    }
    field
}

fn scalar(scalar: Scalar) -> Value {
    let debezium = |ty: &str, name: &str| {
        let name = format!("io.debezium.{name}");
        json!({ "type": ty, "connect.version": 1, "connect.name": name })
    };
    match scalar {
        Scalar::Boolean => json!("boolean"),
        Scalar::Int16 => json!({ "type": "int", "connect.type": "int16" }),
        Scalar::Int32 => json!("int"),
        Scalar::Int64 => json!("long"),
        Scalar::Float32 => json!("float"),
        Scalar::Float64 => json!("double"),
        Scalar::Decimal { precision, scale } => json!({
            "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale,
            "connect.version": 1, "connect.name": "org.apache.kafka.connect.data.Decimal",
            "connect.parameters": { "scale": scale.to_string(), "connect.decimal.precision": precision.to_string() },
        }),
        Scalar::Numeric | Scalar::Text => json!("string"),
        Scalar::Bytes => json!("bytes"),
        Scalar::Date => debezium("int", "time.Date"),
        Scalar::Time => debezium("long", "time.MicroTime"),
        Scalar::Timestamp => debezium("long", "time.MicroTimestamp"),
        Scalar::TimestampTz => debezium("string", "time.ZonedTimestamp"),
        Scalar::Interval => debezium("string", "time.Interval"),
        Scalar::Uuid => debezium("string", "data.Uuid"),
        Scalar::Json => debezium("string", "data.Json"),
    }
}

fn change() -> Value {
    let operation = json!({ "type": "enum", "name": "Operation", "symbols": OPERATIONS.map(|(_, symbol)| symbol) });
    let fields = [
        required("sequence", json!("long")),
        required("operation", operation),
        required("absent_before", json!("bytes")),
        required("absent_after", json!("bytes")),
    ];
    json!({ "type": "record", "name": "Change", "namespace": "tailrace.v1", "fields": fields })
}

fn source(connector: &str) -> Value {
    let (string, long) = (|| json!("string"), || json!("long"));
    let fields = [
        required("version", string()),
        required("connector", string()),
        required("name", string()),
        required("ts_ms", long()),
        optional("snapshot", string()),
        required("db", string()),
        optional("sequence", string()),
        optional("ts_us", long()),
        optional("ts_ns", long()),
        required("schema", string()),
        required("table", string()),
        optional("txId", long()),
        optional("lsn", long()),
        optional("xmin", long()),
    ];
    let namespace = format!("io.debezium.connector.{connector}");
    record(&namespace, "Source", format!("{namespace}.Source"), fields.into())
}

fn transaction() -> Value {
    let fields = [("id", "string"), ("total_order", "long"), ("data_collection_order", "long")]
        .map(|(name, ty)| required(name, json!(ty)));
    record("event", "block", "event.block".into(), fields.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value is fastavro's.
    #[test]
    fn a_fingerprint_ignores_annotations() {
        let dates = json!({ "type": "array", "items": ["null", scalar(Scalar::Date)] });
        let fields = vec![optional("p", scalar(Scalar::Decimal { precision: 6, scale: 2 })), required("d", dates)];
        let fingerprint = fingerprint(record("a.b", "Value", "a.b.Value".into(), fields)).unwrap();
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
