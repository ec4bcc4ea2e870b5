//! The SQL names of types, as `types` takes them.

use tailrace_core::{Result, Scalar, Type, fatal, nearest};

const NAMES: [(Scalar, &[&str]); 16] = [
    (Scalar::Boolean, &["boolean", "bool"]),
    (Scalar::Int16, &["smallint", "int2", "int16"]),
    (Scalar::Int32, &["integer", "int", "int4", "int32"]),
    (Scalar::Int64, &["bigint", "int8", "int64"]),
    (Scalar::Float32, &["real", "float4", "float32"]),
    (Scalar::Float64, &["double", "double precision", "float", "float8", "float64"]),
    (Scalar::Numeric, &["numeric", "decimal"]),
    (Scalar::Text, &["text", "varchar", "character varying", "string"]),
    (Scalar::Bytes, &["bytea", "blob", "bytes"]),
    (Scalar::Date, &["date"]),
    (Scalar::Time, &["time", "time without time zone"]),
    (Scalar::Timestamp, &["timestamp", "timestamp without time zone", "datetime"]),
    (Scalar::TimestampTz, &["timestamptz", "timestamp with time zone"]),
    (Scalar::Interval, &["interval"]),
    (Scalar::Uuid, &["uuid"]),
    (Scalar::Json, &["json", "jsonb"]),
];

pub fn parse_type(text: &str) -> Result<Type> {
    let text = text.trim().to_ascii_lowercase();
    let (name, list) = text.strip_suffix("[]").map_or((&*text, false), |name| (name, true));
    let (name, size) = name.split_once('(').map_or((name, None), |(name, size)| (name, Some(size)));
    let Some(&(scalar, _)) = NAMES.iter().find(|(_, names)| names.contains(&name.trim())) else {
        let known: Vec<_> = NAMES.iter().flat_map(|(_, names)| *names).collect();
        return Err(fatal!("expected the name of a SQL type{}", nearest(name, &known)));
    };
    let scalar = match (scalar, size) {
        (_, None) => scalar,
        (Scalar::Numeric, Some(size)) => {
            decimal(size).ok_or_else(|| fatal!("expected decimal(p,s), with p from 1 to 38 and s from 0 to p"))?
        }
        _ => return Err(fatal!("only decimal and numeric take a size; leave it out")),
    };
    Ok(Type { scalar, list })
}

fn decimal(size: &str) -> Option<Scalar> {
    let size = size.trim_end().strip_suffix(')')?;
    let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
    Scalar::decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
}
