//! Postgres's type for each of ours, and the user's types that can stand in for them.

use tailrace_core::{Scalar, Type};
use tailrace_sql::never_rounds;

/// Each with its name as `format_type` gives it, its number, and that of its array.
const TYPES: [(Scalar, &str, u32, u32); 16] = [
    (Scalar::Boolean, "boolean", 16, 1000),
    (Scalar::Int16, "smallint", 21, 1005),
    (Scalar::Int32, "integer", 23, 1007),
    (Scalar::Int64, "bigint", 20, 1016),
    (Scalar::Float32, "real", 700, 1021),
    (Scalar::Float64, "double precision", 701, 1022),
    (Scalar::Numeric, "numeric", 1700, 1231),
    (Scalar::Text, "text", 25, 1009),
    (Scalar::Bytes, "bytea", 17, 1001),
    (Scalar::Date, "date", 1082, 1182),
    (Scalar::Time, "time without time zone", 1083, 1183),
    (Scalar::Timestamp, "timestamp without time zone", 1114, 1115),
    (Scalar::TimestampTz, "timestamp with time zone", 1184, 1185),
    (Scalar::Interval, "interval", 1186, 1187),
    (Scalar::Uuid, "uuid", 2950, 2951),
    (Scalar::Json, "json", 114, 199),
];

/// Besides those above, the types that pad, cut or rewrite a text.
const REWRITING: [&str; 7] = ["character", "bpchar", "\"char\"", "name", "money", "jsonb", "oid"];

fn entry(scalar: Scalar) -> (Scalar, &'static str, u32, u32) {
    let scalar = if matches!(scalar, Scalar::Decimal { .. }) { Scalar::Numeric } else { scalar };
    TYPES.into_iter().find(|entry| entry.0 == scalar).expect("every type is listed")
}

pub fn name(ty: Type) -> String {
    let size = match ty.scalar {
        Scalar::Decimal { precision, scale } => format!("({precision},{scale})"),
        _ => String::new(),
    };
    format!("{}{size}{}", entry(ty.scalar).1, if ty.list { "[]" } else { "" })
}

pub fn oid(ty: Type) -> u32 {
    let (_, _, scalar, array) = entry(ty.scalar);
    if ty.list { array } else { scalar }
}

/// The type comes without its modifier: a cast to `varchar(3)` cuts a value, where storing it there refuses it.
pub fn holds(column_type: &str, ty: Type) -> Option<String> {
    let element = column_type.strip_suffix("[]");
    let (bare, modifier) = without_modifier(element.unwrap_or(column_type));
    let known = TYPES.iter().find(|entry| entry.1 == bare).map(|entry| entry.0);
    let takes = |scalar: Scalar| never_rounds(ty.scalar.into(), scalar.into());
    let is_exact = match (&*bare, known, modifier) {
        ("character varying", ..) => takes(Scalar::Text),
        ("jsonb", ..) => ty.scalar == Scalar::Json,
        (_, Some(Scalar::Numeric), Some(size)) => {
            let scale = size.split_once(',').and_then(|(_, scale)| scale.parse::<u16>().ok());
            let precision = Scalar::MAX_PRECISION;
            scale.is_some_and(|scale| takes(Scalar::Decimal { precision, scale: scale.min(precision.into()) as u8 }))
        }
        (_, Some(scalar), None | Some("6")) => takes(scalar),
        (_, Some(_), Some(_)) => false,
        ("time with time zone", _, Some(digits)) if digits != "6" => false,
        // Enums, addresses, ranges and the like, which travel as the text that they print.
        (other, None, _) => ty.scalar == Scalar::Text && !REWRITING.contains(&other) && !other.starts_with("interval "),
    };
    // By itself, `bit` means one bit.
    let bare = if bare == "bit" { "bit varying" } else { &bare };
    (is_exact && element.is_some() == ty.list).then(|| format!("{bare}{}", if ty.list { "[]" } else { "" }))
}

fn without_modifier(name: &str) -> (String, Option<&str>) {
    let parts = name.rsplit_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)));
    match parts.filter(|(_, (_, after))| !after.contains('"')) {
        Some((before, (modifier, after))) => (format!("{before}{after}"), Some(modifier)),
        None => (name.into(), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_type_must_keep_or_refuse_each_value() {
        use Scalar::*;
        let cents = Decimal { precision: 10, scale: 2 };
        for (column, scalar, cast) in [
            ("character varying(5)", Text, Some("character varying")),
            ("character(5)", Text, None),
            ("shop.\"mood (old)\"", Text, Some("shop.\"mood (old)\"")),
            ("inet", Text, Some("inet")),
            ("bit(3)", Text, Some("bit varying")),
            ("integer", Text, None),
            ("text[]", Text, None),
            ("jsonb", Text, None),
            ("jsonb", Json, Some("jsonb")),
            ("smallint", Int64, Some("smallint")),
            ("double precision", Int64, None),
            ("numeric(5,0)", Int64, Some("numeric")),
            ("numeric(5,-1)", Int64, None),
            ("numeric", cents, Some("numeric")),
            ("numeric(60,40)", cents, Some("numeric")),
            ("numeric(12,1)", cents, None),
            ("numeric(30,10)", Numeric, None),
            ("real", Float64, None),
            ("timestamp(6) with time zone", TimestampTz, Some("timestamp with time zone")),
            ("timestamp(0) with time zone", TimestampTz, None),
            ("timestamp without time zone", TimestampTz, None),
            ("interval day", Interval, None),
        ] {
            assert_eq!(holds(column, scalar.into()).as_deref(), cast, "{scalar:?} in {column}");
        }
    }
}
