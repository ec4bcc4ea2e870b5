//! The fields of keys and values, in Kafka Connect's terms. Each format has its own way to say them.

use std::collections::BTreeMap;

use tailrace_core::{Column, Identity, Scalar, Table, Type};

use super::Part;

pub struct Struct {
    pub namespace: String,
    pub name: &'static str,
    pub version: Option<u8>,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: String,
    pub shape: Shape,
    /// SQL's defaults stay out: some converters put a field's default in the place of a NULL.
    pub is_optional: bool,
}

pub enum Shape {
    Cell(Type),
    Operation,
    Struct(Struct),
}

/// What the number, bytes or text of a value stand for.
pub struct Logical {
    pub name: &'static str,
    pub version: u8,
    pub parameters: Option<BTreeMap<&'static str, String>>,
}

const TEXT: Shape = Shape::Cell(Type { scalar: Scalar::Text, list: false });
const LONG: Shape = Shape::Cell(Type { scalar: Scalar::Int64, list: false });
const BYTES: Shape = Shape::Cell(Type { scalar: Scalar::Bytes, list: false });

impl Struct {
    pub fn of(table: &Table, topic: &str, part: Part) -> Self {
        let field = |column: &Column, is_optional| Field {
            name: column.name.clone(),
            shape: Shape::Cell(column.ty),
            is_optional,
        };
        if let Part::Key = part {
            let key = table.identity.key().into_iter().map(|i| field(&table.columns[i], has_optional_keys(table)));
            return Self::new(topic, "Key", None, key);
        }
        let row = || Self::new(topic, "Value", None, table.columns.iter().map(|column| field(column, true)));
        let fields = [
            required("tailrace", Shape::Struct(change())),
            optional("before", Shape::Struct(row())),
            optional("after", Shape::Struct(row())),
            required("source", Shape::Struct(source(&table.origin.connector))),
            optional("transaction", Shape::Struct(transaction())),
            required("op", TEXT),
            optional("ts_ms", LONG),
            optional("ts_us", LONG),
            optional("ts_ns", LONG),
        ];
        Self::new(topic, "Envelope", Some(2), fields)
    }

    fn new(namespace: &str, name: &'static str, version: Option<u8>, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { namespace: namespace.into(), name, version, fields: fields.into_iter().collect() }
    }

    pub fn full_name(&self) -> String {
        format!("{}.{}", self.namespace, self.name)
    }
}

/// Deleting a parent's children leaves the rest of their key out.
pub fn has_optional_keys(table: &Table) -> bool {
    table.has_null_keys || matches!(table.identity, Identity::Children { .. })
}

pub fn logical(scalar: Scalar) -> Option<Logical> {
    let mut parameters = None;
    let name = match scalar {
        Scalar::Decimal { precision, scale } => {
            parameters =
                Some([("scale", scale.to_string()), ("connect.decimal.precision", precision.to_string())].into());
            "org.apache.kafka.connect.data.Decimal"
        }
        Scalar::Date => "io.debezium.time.Date",
        Scalar::Time => "io.debezium.time.MicroTime",
        Scalar::Timestamp => "io.debezium.time.MicroTimestamp",
        Scalar::TimestampTz => "io.debezium.time.ZonedTimestamp",
        Scalar::Interval => "io.debezium.time.Interval",
        Scalar::Uuid => "io.debezium.data.Uuid",
        Scalar::Json => "io.debezium.data.Json",
        _ => return None,
    };
    Some(Logical { name, version: 1, parameters })
}

fn required(name: &str, shape: Shape) -> Field {
    Field { name: name.into(), shape, is_optional: false }
}

fn optional(name: &str, shape: Shape) -> Field {
    Field { name: name.into(), shape, is_optional: true }
}

fn change() -> Struct {
    let fields = [
        required("sequence", LONG),
        required("operation", Shape::Operation),
        required("absent_before", BYTES),
        required("absent_after", BYTES),
    ];
    Struct::new("tailrace.v1", "Change", None, fields)
}

fn source(connector: &str) -> Struct {
    let fields = [
        required("version", TEXT),
        required("connector", TEXT),
        required("name", TEXT),
        required("ts_ms", LONG),
        optional("snapshot", TEXT),
        required("db", TEXT),
        optional("sequence", TEXT),
        optional("ts_us", LONG),
        optional("ts_ns", LONG),
        required("schema", TEXT),
        required("table", TEXT),
        optional("txId", LONG),
        optional("lsn", LONG),
        optional("xmin", LONG),
    ];
    Struct::new(&format!("io.debezium.connector.{connector}"), "Source", Some(1), fields)
}

fn transaction() -> Struct {
    let fields = [required("id", TEXT), required("total_order", LONG), required("data_collection_order", LONG)];
    Struct::new("event", "block", Some(1), fields)
}
