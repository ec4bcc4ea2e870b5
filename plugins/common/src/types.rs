//! The names of types in SQL.

use tailrace_plugin::{ColumnType, Scalar};

/// What to say about a name that [`parse`] refuses.
pub const KNOWN: &str = "write boolean, smallint, integer, bigint, real, double precision, decimal(p, s) of up to 38 \
                         digits, numeric, text, bytea, date, time, timestamp, timestamptz, interval, uuid or json, \
                         with [] after it for an array";

pub fn parse(name: &str) -> Option<ColumnType> {
    let name = name.to_ascii_lowercase().split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    match name.strip_suffix("[]") {
        Some(element) => scalar(element.trim_ascii()).map(Scalar::list),
        None => scalar(&name).map(ColumnType::from),
    }
}

fn scalar(name: &str) -> Option<Scalar> {
    Some(match name {
        "boolean" | "bool" => Scalar::Boolean,
        "smallint" | "int2" => Scalar::Int16,
        "integer" | "int" | "int4" => Scalar::Int32,
        "bigint" | "int8" => Scalar::Int64,
        "real" | "float4" => Scalar::Float32,
        "double precision" | "double" | "float8" => Scalar::Float64,
        "numeric" | "decimal" => Scalar::Numeric,
        "text" | "varchar" => Scalar::Text,
        "bytea" => Scalar::Bytes,
        "date" => Scalar::Date,
        "time" | "time without time zone" => Scalar::Time,
        "timestamp" | "timestamp without time zone" => Scalar::Timestamp,
        "timestamptz" | "timestamp with time zone" => Scalar::TimestampTz,
        "interval" => Scalar::Interval,
        "uuid" => Scalar::Uuid,
        "json" | "jsonb" => Scalar::Json,
        _ => return decimal(name),
    })
}

fn decimal(name: &str) -> Option<Scalar> {
    let (word, size) = name.strip_suffix(')')?.split_once('(')?;
    let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
    let (precision, scale) = (precision.trim_ascii().parse().ok()?, scale.trim_ascii().parse().ok()?);
    let is_valid = matches!(word.trim_ascii(), "decimal" | "numeric") && (1..=38).contains(&precision);
    (is_valid && scale <= precision).then(|| Scalar::decimal(precision, scale))
}

pub fn is_integer(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Int16 | Scalar::Int32 | Scalar::Int64)
}

pub fn is_float(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Float32 | Scalar::Float64)
}

pub fn is_number(scalar: Scalar) -> bool {
    is_integer(scalar) || is_float(scalar) || matches!(scalar, Scalar::Decimal(_) | Scalar::Numeric)
}

pub fn is_instant(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Date | Scalar::Timestamp | Scalar::TimestampTz)
}
