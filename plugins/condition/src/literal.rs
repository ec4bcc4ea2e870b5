//! Reads literals. The forms are fewer than Postgres's, and mean the same.

use common::parse::{boolean, bytes, plain_digits};
use tailrace_plugin::{Date, Interval, Number, Scalar, Time, Timestamp, TimestampTz, Uuid};

use crate::operand::{fits, uuid_order};
use crate::term::Term;
use crate::{numeric, temporal};

/// An unquoted number has the first of `integer`, `bigint` and `numeric` that holds it.
pub fn number(text: &str) -> Result<Term, String> {
    let term = [Scalar::Int32, Scalar::Int64, Scalar::Numeric].into_iter().find_map(|scalar| read(text, scalar));
    term.ok_or_else(|| format!("`{text}` is not a number with an exponent of at most {}", Number::MAX_EXPONENT))
}

pub fn quoted(text: &str, scalar: Scalar) -> Result<Term, String> {
    read(text, scalar).ok_or_else(|| format!("cannot read '{text}' as {scalar}; write it like {}", example(scalar)))
}

fn read(written: &str, scalar: Scalar) -> Option<Term> {
    let text = written.trim_ascii();
    let ordinal = match scalar {
        Scalar::Text | Scalar::Json => return Some(Term::string(written, scalar)),
        Scalar::Bytes => return Some(Term::string(bytes(written)?, scalar)),
        Scalar::Decimal(_) | Scalar::Numeric => return Some(Term::string(plain_digits(text)?, Scalar::Numeric)),
        Scalar::Boolean => boolean(text)?.into(),
        Scalar::Int16 | Scalar::Int32 | Scalar::Int64 => text.parse().ok().filter(|&n| fits(n, scalar))?.into(),
        Scalar::Float32 | Scalar::Float64 => numeric::parse_float(plain_digits(text)?.as_bytes(), scalar)?,
        Scalar::Date => temporal::date_order(text.parse::<Date>().ok()?.days()),
        Scalar::Timestamp => temporal::timestamp_order(text.parse::<Timestamp>().ok()?.micros()),
        Scalar::TimestampTz => temporal::timestamp_order(text.parse::<TimestampTz>().ok()?.micros()),
        Scalar::Time => text.parse::<Time>().ok()?.micros().into(),
        Scalar::Interval => text.parse::<Interval>().ok()?.total_nanos(),
        Scalar::Uuid => uuid_order(text.parse::<Uuid>().ok()?.to_bytes()),
    };
    Some(Term::constant(ordinal, scalar))
}

fn example(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Boolean => "TRUE",
        Scalar::Int16 | Scalar::Int32 | Scalar::Int64 => "42, with no quotes",
        Scalar::Bytes => r"'\x00ff'",
        Scalar::Date => "'2020-01-31'",
        Scalar::Time => "'23:59:59.999999'",
        Scalar::Timestamp => "'2020-01-31 23:59:59.999999', with no zone",
        Scalar::TimestampTz => "'2020-01-31 23:59:59.999999+01:00'",
        Scalar::Interval => "'1 year 2 months 3 days 04:05:06'",
        Scalar::Uuid => "'123e4567-e89b-12d3-a456-426614174000'",
        _ => "1.5 or 'NaN'",
    }
}
