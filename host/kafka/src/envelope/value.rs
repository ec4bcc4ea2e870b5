//! One value, in Debezium's representation of its type.

use std::io::Write;

use tailrace_core::{CellsBuilder, Reader, Scalar, Table, Type, calendar};

use super::Syntax;

const UNAVAILABLE: &[u8] = b"__debezium_unavailable_value";
/// Debezium's infinite timestamps, beside ours. Neither is a time that a source can have: the first is past the last
/// that fits, and the second before the first that Postgres takes.
const INFINITIES: [(i64, i64); 2] = [(i64::MAX, 9_223_372_036_825_200_000), (-i64::MAX, -9_223_372_036_832_400_000)];

/// A column's place in an image.
pub struct Slot {
    pub ty: Type,
    pub label: String,
    /// What stands in a new image for an absent cell.
    pub placeholder: Vec<u8>,
}

pub fn slots<S: Syntax>(table: &Table) -> Vec<Slot> {
    let slots = table.columns.iter().enumerate().map(|(place, column)| Slot {
        ty: column.ty,
        label: S::label(place, &column.name),
        placeholder: placeholder::<S>(column.ty),
    });
    slots.collect()
}

/// Debezium's placeholder where the type can hold it, or else NULL.
fn placeholder<S: Syntax>(ty: Type) -> Vec<u8> {
    let mut out = S::SOME.to_vec();
    match (ty.scalar.width(), ty.list) {
        (None, false) => put_value::<S>(ty.scalar, UNAVAILABLE, &mut out),
        (None, true) => {
            S::put_array([UNAVAILABLE].into_iter(), &mut out, |text, out| put_nullable::<S>(ty.scalar, Some(text), out))
        }
        (_, true) if matches!(ty.scalar, Scalar::Int32 | Scalar::Int64) => {
            S::put_array(UNAVAILABLE.iter(), &mut out, |&byte, out| {
                S::put_optional(Some(byte.into()), out, S::put_long)
            })
        }
        _ => return S::NULL.into(),
    }
    out
}

#[inline]
fn fixed<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().expect("a reader's values have their type's width")
}

#[inline]
fn put_value<S: Syntax>(scalar: Scalar, bytes: &[u8], out: &mut Vec<u8>) {
    match scalar {
        Scalar::Boolean => S::put_boolean(fixed(bytes) != [0], out),
        Scalar::Float32 => S::put_float(f32::from_le_bytes(fixed(bytes)), out),
        Scalar::Float64 => S::put_double(f64::from_le_bytes(fixed(bytes)), out),
        Scalar::Numeric | Scalar::Text | Scalar::Json => S::put_text(bytes, out),
        Scalar::Bytes => S::put_bytes(bytes, out),
        Scalar::Int16 => S::put_long(i16::from_le_bytes(fixed(bytes)).into(), out),
        Scalar::Int32 | Scalar::Date => S::put_long(i32::from_le_bytes(fixed(bytes)).into(), out),
        Scalar::Int64 | Scalar::Time => S::put_long(i64::from_le_bytes(fixed(bytes)), out),
        Scalar::Timestamp => {
            let micros = i64::from_le_bytes(fixed(bytes));
            S::put_long(INFINITIES.iter().find(|pair| pair.0 == micros).map_or(micros, |pair| pair.1), out);
        }
        Scalar::TimestampTz => S::put_short(out, |out| calendar::write_instant(i64::from_le_bytes(fixed(bytes)), out)),
        Scalar::Decimal { .. } => {
            let unscaled = i128::from_le_bytes(fixed(bytes));
            let spare = ((unscaled ^ unscaled >> 127).leading_zeros() - 1) / 8;
            S::put_bytes(&unscaled.to_be_bytes()[spare as usize..], out);
        }
        Scalar::Uuid => S::put_short(out, |out| {
            out.extend_from_slice(
                uuid::Uuid::from_bytes(fixed(bytes)).hyphenated().encode_lower(&mut [0; 36]).as_bytes(),
            )
        }),
        Scalar::Interval => S::put_short(out, |out| {
            let whole = i128::from_le_bytes(fixed(bytes));
            let (months, days, micros) = (whole as i32, (whole >> 32) as i32, (whole >> 64) as i64 / 1000);
            let (hours, minutes, micros) = (micros / 3_600_000_000, micros / 60_000_000 % 60, micros % 60_000_000);
            let (sign, seconds, micros) =
                (if micros < 0 { "-" } else { "" }, micros.abs() / 1_000_000, micros.abs() % 1_000_000);
            _ = write!(out, "P{}Y{}M{days}DT{hours}H{minutes}M{sign}{seconds}.{micros:06}S", months / 12, months % 12);
        }),
    }
}

#[inline]
fn put_nullable<S: Syntax>(scalar: Scalar, value: Option<&[u8]>, out: &mut Vec<u8>) {
    S::put_optional(value, out, |bytes, out| put_value::<S>(scalar, bytes, out));
}

/// Writes a cell as an optional field.
#[inline]
pub fn put_cell<S: Syntax>(ty: Type, reader: &Reader, row: usize, out: &mut Vec<u8>) {
    if !ty.list {
        return put_nullable::<S>(ty.scalar, reader.value(row), out);
    }
    S::put_optional(reader.list(row), out, |elements, out| {
        S::put_array(elements, out, |i, out| put_nullable::<S>(ty.scalar, reader.value(i), out))
    });
}

#[inline]
pub fn get_cell<S: Syntax>(ty: Type, input: &mut &[u8], scratch: &mut Vec<u8>, out: &mut CellsBuilder) -> Option<()> {
    match (S::get_is_some(input)?, ty.list) {
        (false, _) => out.push_null_cell(),
        (true, false) => get_value::<S>(ty.scalar, input, scratch, out)?,
        (true, true) => {
            S::get_array(input, |input| {
                let element = S::get_optional(input, |input| get_value::<S>(ty.scalar, input, scratch, out));
                element.map(|element| element.unwrap_or_else(|| out.push_null()))
            })?;
            out.end_list();
        }
    }
    Some(())
}

#[inline]
fn get_value<S: Syntax>(
    scalar: Scalar,
    input: &mut &[u8],
    scratch: &mut Vec<u8>,
    out: &mut CellsBuilder,
) -> Option<()> {
    match scalar {
        Scalar::Boolean => out.push(u8::from(S::get_boolean(input)?)),
        Scalar::Float32 => out.push(S::get_float(input)?),
        Scalar::Float64 => out.push(S::get_double(input)?),
        Scalar::Numeric | Scalar::Text | Scalar::Json => out.push_bytes(S::get_text(input, scratch)?),
        Scalar::Bytes => out.push_bytes(S::get_bytes(input, scratch)?),
        Scalar::Int16 => out.push(i16::try_from(S::get_long(input)?).ok()?),
        Scalar::Int32 | Scalar::Date => out.push(i32::try_from(S::get_long(input)?).ok()?),
        Scalar::Int64 | Scalar::Time => out.push(S::get_long(input)?),
        Scalar::Timestamp => {
            let micros = S::get_long(input)?;
            out.push(INFINITIES.iter().find(|pair| pair.1 == micros).map_or(micros, |pair| pair.0));
        }
        Scalar::TimestampTz => out.push(calendar::parse_instant(S::get_text(input, scratch)?)?),
        Scalar::Decimal { .. } => {
            let (first, rest) = S::get_bytes(input, scratch)?.split_first().filter(|(_, rest)| rest.len() < 16)?;
            out.push(rest.iter().fold(i128::from(*first as i8), |unscaled, &byte| unscaled << 8 | i128::from(byte)));
        }
        Scalar::Uuid => out.push_bytes(uuid::Uuid::try_parse_ascii(S::get_text(input, scratch)?).ok()?.as_bytes()),
        Scalar::Interval => out.push(interval(std::str::from_utf8(S::get_text(input, scratch)?).ok()?)?),
    }
    Some(())
}

fn interval(text: &str) -> Option<i128> {
    let digits = text.replace('.', "");
    let mut parts = digits.split(|c: char| c.is_ascii_uppercase()).filter(|part| !part.is_empty());
    let mut next = || parts.next()?.parse::<i32>().ok().map(i128::from);
    let (months, days) = (i32::try_from(next()? * 12 + next()?).ok()?, next()?);
    let nanos = i64::try_from(((next()? * 60 + next()?) * 60_000_000 + next()?) * 1000).ok()?;
    Some(i128::from(nanos) << 64 | i128::from(days as u32) << 32 | i128::from(months as u32))
}
