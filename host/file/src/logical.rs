//! The schema that comes with an event: each column's type, and how its values become the text that all formats share.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use tailrace_core::{Result, Scalar, Type, calendar, fatal};

use crate::json::{self, Object};
use crate::record::{Cell, Form};
use crate::{number, temporal};

/// Debezium's stand-ins for the infinite timestamps of Postgres.
const INFINITIES: [(i64, &str); 2] =
    [(9_223_372_036_825_200_000, "infinity"), (-9_223_372_036_832_400_000, "-infinity")];
const MILLI: i128 = 1_000_000;
const MICRO: i128 = 1000;

#[derive(Deserialize)]
struct Node {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    field: Option<String>,
    #[serde(default)]
    fields: Vec<Node>,
    items: Option<Box<Node>>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
}

/// The numbers are the nanoseconds in a unit.
#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Plain,
    Days,
    Time(i128),
    Timestamp(i128),
    Duration(i128),
    Unscaled(i32),
    VariableScale,
}

pub struct Field {
    pub name: String,
    pub ty: Type,
    encoding: Encoding,
}

pub struct Schema(pub Vec<Field>);

impl Schema {
    pub fn parse(text: &str) -> Result<Self> {
        let envelope: Node = serde_json::from_str(text).map_err(|_| fatal!("`schema` is not one of Kafka Connect"))?;
        let row = envelope.fields.into_iter().find(|node| matches!(node.field.as_deref(), Some("before" | "after")));
        let field = |node: Node| {
            let (scalar, encoding) = meaning(node.items.as_deref().unwrap_or(&node));
            Field { ty: Type { scalar, list: node.items.is_some() }, name: node.field.unwrap_or_default(), encoding }
        };
        Ok(Self(row.into_iter().flat_map(|row| row.fields).map(field).collect()))
    }

    pub fn field(&self, name: &str, guess: usize) -> Option<&Field> {
        self.0.get(guess).into_iter().chain(&self.0).find(|field| field.name == name)
    }
}

fn meaning(node: &Node) -> (Scalar, Encoding) {
    let name = node.name.as_deref().unwrap_or_default();
    let name = name.strip_prefix("io.debezium.").or(name.strip_prefix("org.apache.kafka.connect.")).unwrap_or_default();
    let parameter = |name: &str| node.parameters.get(name).and_then(|text| text.parse::<i32>().ok());
    let scalar = match (name, &*node.kind) {
        ("time.Date" | "data.Date", _) => return (Scalar::Date, Encoding::Days),
        ("time.Time" | "data.Time", _) => return (Scalar::Time, Encoding::Time(MILLI)),
        ("time.MicroTime", _) => return (Scalar::Time, Encoding::Time(MICRO)),
        ("time.NanoTime", _) => return (Scalar::Time, Encoding::Time(1)),
        ("time.Timestamp" | "data.Timestamp", _) => return (Scalar::Timestamp, Encoding::Timestamp(MILLI)),
        ("time.MicroTimestamp", _) => return (Scalar::Timestamp, Encoding::Timestamp(MICRO)),
        ("time.NanoTimestamp", _) => return (Scalar::Timestamp, Encoding::Timestamp(1)),
        ("time.MicroDuration", _) => return (Scalar::Interval, Encoding::Duration(MICRO)),
        ("time.NanoDuration", _) => return (Scalar::Interval, Encoding::Duration(1)),
        ("data.VariableScaleDecimal", _) => return (Scalar::Numeric, Encoding::VariableScale),
        ("data.Decimal", _) => {
            let scale = parameter("scale").unwrap_or(0);
            let decimal = Scalar::decimal(parameter("connect.decimal.precision").unwrap_or(38), scale);
            return (decimal.unwrap_or(Scalar::Numeric), Encoding::Unscaled(scale));
        }
        ("time.ZonedTimestamp", _) => Scalar::TimestampTz,
        ("time.Interval", _) => Scalar::Interval,
        ("data.Uuid", _) => Scalar::Uuid,
        ("data.Json", _) => Scalar::Json,
        (_, "boolean") => Scalar::Boolean,
        (_, "int8" | "int16") => Scalar::Int16,
        (_, "int32") => Scalar::Int32,
        (_, "int64") => Scalar::Int64,
        (_, "float" | "float32") => Scalar::Float32,
        (_, "double" | "float64") => Scalar::Float64,
        (_, "string") => Scalar::Text,
        (_, "bytes") => Scalar::Bytes,
        _ => Scalar::Json,
    };
    (scalar, Encoding::Plain)
}

impl Field {
    /// Rewrites a value as a plain row would have it. `types` may then ask for any type that holds it.
    pub fn decode(&self, cell: &mut Cell) -> Option<()> {
        let (Cell::Value(form, text), false) = (&*cell, self.encoding == Encoding::Plain) else { return Some(()) };
        *cell = if self.ty.list {
            let element = |cell: Cell| match cell {
                Cell::Value(form, text) => self.encoding.text(form, &text).map(Some),
                _ => Some(None),
            };
            let texts: Vec<_> = json::elements(text)?.into_iter().map(element).collect::<Option<_>>()?;
            Cell::Value(Form::Literal, serde_json::to_string(&texts).ok()?.into())
        } else {
            Cell::Value(Form::String, self.encoding.text(*form, text)?.into())
        };
        Some(())
    }
}

impl Encoding {
    fn text(self, form: Form, text: &str) -> Option<String> {
        let count = || text.parse::<i64>().ok();
        let nanos = |unit| count().map(|count| i128::from(count) * unit);
        match self {
            Self::Days => text.parse().ok().map(temporal::date_text),
            Self::Time(unit) => nanos(unit).map(temporal::time_text),
            Self::Timestamp(unit) => match INFINITIES.iter().find(|(number, _)| Some(*number) == count()) {
                Some((_, text)) => Some(text.to_string()),
                None => {
                    let (nanos, day) = (nanos(unit)?, i128::from(calendar::MICROS_PER_DAY) * MICRO);
                    let date = calendar::date_text(nanos.div_euclid(day).try_into().ok()?);
                    Some(format!("{date}T{}", temporal::time_text(nanos.rem_euclid(day))))
                }
            },
            Self::Duration(unit) => Some(temporal::interval_text(0, 0, nanos(unit)?.try_into().ok()?)),
            Self::Unscaled(scale) if form == Form::String => {
                number::unscale(&BASE64_STANDARD.decode(text).ok()?, scale)
            }
            Self::VariableScale => {
                let object = Object::parse(text).ok()?;
                let scale = Self::Unscaled(object.get("scale")?.parse().ok()?);
                object.string("value").map_or_else(
                    || scale.text(Form::Literal, object.get("value")?),
                    |bytes| scale.text(Form::String, &bytes),
                )
            }
            // With `decimal.format = NUMERIC`, a decimal is a JSON number.
            Self::Unscaled(_) | Self::Plain => Some(text.into()),
        }
    }
}
