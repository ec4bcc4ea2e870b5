//! One value in Avro's binary encoding, in Debezium's representation of its type.

use std::io::Write;

use tailrace_core::{CellsBuilder, Reader, Scalar, Type, calendar};

use super::{NULL, SOME};

const UNAVAILABLE: &[u8] = b"__debezium_unavailable_value";
/// Debezium's infinite timestamps, beside ours. Neither is a time that a source can have: the first is past the last
/// that fits, and the second before the first that Postgres takes.
const INFINITIES: [(i64, i64); 2] = [(i64::MAX, 9_223_372_036_825_200_000), (-i64::MAX, -9_223_372_036_832_400_000)];

#[inline]
pub fn put_long(value: i64, out: &mut Vec<u8>) {
    let mut rest = (value << 1 ^ value >> 63) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// For text of under 64 bytes, whose length takes one.
#[inline]
fn put_short(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.push(0);
    write(out);
    out[at] = ((out.len() - at - 1) * 2) as u8;
}

#[inline]
fn fixed<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().expect("a reader's values have their type's width")
}

#[inline]
pub fn put_value(scalar: Scalar, bytes: &[u8], out: &mut Vec<u8>) {
    match scalar {
        Scalar::Boolean | Scalar::Float32 | Scalar::Float64 => out.extend_from_slice(bytes),
        Scalar::Numeric | Scalar::Text | Scalar::Bytes | Scalar::Json => put_bytes(bytes, out),
        Scalar::Int16 => put_long(i16::from_le_bytes(fixed(bytes)).into(), out),
        Scalar::Int32 | Scalar::Date => put_long(i32::from_le_bytes(fixed(bytes)).into(), out),
        Scalar::Int64 | Scalar::Time => put_long(i64::from_le_bytes(fixed(bytes)), out),
        Scalar::Timestamp => {
            let micros = i64::from_le_bytes(fixed(bytes));
            put_long(INFINITIES.iter().find(|pair| pair.0 == micros).map_or(micros, |pair| pair.1), out);
        }
        Scalar::TimestampTz => put_short(out, |out| calendar::write_instant(i64::from_le_bytes(fixed(bytes)), out)),
        Scalar::Decimal { .. } => {
            let unscaled = i128::from_le_bytes(fixed(bytes));
            let spare = ((unscaled ^ unscaled >> 127).leading_zeros() - 1) / 8;
            put_bytes(&unscaled.to_be_bytes()[spare as usize..], out);
        }
        Scalar::Uuid => {
            put_bytes(uuid::Uuid::from_bytes(fixed(bytes)).hyphenated().encode_lower(&mut [0; 36]).as_bytes(), out)
        }
        Scalar::Interval => put_short(out, |out| {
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
fn put_nullable(scalar: Scalar, value: Option<&[u8]>, out: &mut Vec<u8>) {
    out.push(if value.is_some() { SOME } else { NULL });
    if let Some(bytes) = value {
        put_value(scalar, bytes, out);
    }
}

fn put_array<T>(elements: impl ExactSizeIterator<Item = T>, out: &mut Vec<u8>, mut put: impl FnMut(T, &mut Vec<u8>)) {
    out.push(SOME);
    if elements.len() > 0 {
        put_long(elements.len() as i64, out);
        elements.for_each(|element| put(element, out));
    }
    out.push(0);
}

/// Writes a cell as `["null", T]`.
#[inline]
pub fn put_cell(ty: Type, reader: &Reader, row: usize, out: &mut Vec<u8>) {
    if !ty.list {
        return put_nullable(ty.scalar, reader.value(row), out);
    }
    match reader.list(row) {
        Some(elements) => put_array(elements, out, |i, out| put_nullable(ty.scalar, reader.value(i), out)),
        None => out.push(NULL),
    }
}

/// What stands in a new image for an absent cell: Debezium's placeholder where the type can hold it, or else NULL.
pub fn placeholder(ty: Type) -> Vec<u8> {
    let mut out = Vec::new();
    match (ty.scalar.width(), ty.list) {
        (None, false) => put_nullable(ty.scalar, Some(UNAVAILABLE), &mut out),
        (None, true) => {
            put_array([UNAVAILABLE].into_iter(), &mut out, |text, out| put_nullable(ty.scalar, Some(text), out))
        }
        (_, true) if matches!(ty.scalar, Scalar::Int32 | Scalar::Int64) => {
            put_array(UNAVAILABLE.iter(), &mut out, |&byte, out| {
                out.push(SOME);
                put_long(byte.into(), out);
            })
        }
        _ => out.push(NULL),
    }
    out
}

/// Each method returns `None` for bytes that are cut short or malformed.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline]
    pub fn long(&mut self) -> Option<i64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value >> 1) as i64 ^ -((value & 1) as i64));
            }
        }
        None
    }

    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.long()?.try_into().ok()?;
        self.take(len)
    }

    /// The branch of `["null", T]`.
    #[inline]
    pub fn is_some(&mut self) -> Option<bool> {
        self.0.split_off_first().filter(|&&branch| branch == NULL || branch == SOME).map(|&branch| branch == SOME)
    }

    #[inline]
    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.is_some()? { read(self).map(Some) } else { Some(None) }
    }

    #[inline]
    pub fn cell(&mut self, ty: Type, out: &mut CellsBuilder) -> Option<()> {
        match (self.is_some()?, ty.list) {
            (false, _) => out.push_null_cell(),
            (true, false) => self.value(ty.scalar, out)?,
            (true, true) => {
                while let count @ 1.. = u64::try_from(self.long()?).ok()? {
                    for _ in 0..count {
                        self.optional(|input| input.value(ty.scalar, out))?.unwrap_or_else(|| out.push_null());
                    }
                }
                out.end_list();
            }
        }
        Some(())
    }

    #[inline]
    fn value(&mut self, scalar: Scalar, out: &mut CellsBuilder) -> Option<()> {
        match scalar {
            Scalar::Boolean | Scalar::Float32 | Scalar::Float64 => out.push_bytes(self.take(scalar.width()?)?),
            Scalar::Numeric | Scalar::Text | Scalar::Bytes | Scalar::Json => out.push_bytes(self.bytes()?),
            Scalar::Int16 => out.push(i16::try_from(self.long()?).ok()?),
            Scalar::Int32 | Scalar::Date => out.push(i32::try_from(self.long()?).ok()?),
            Scalar::Int64 | Scalar::Time => out.push(self.long()?),
            Scalar::Timestamp => {
                let micros = self.long()?;
                out.push(INFINITIES.iter().find(|pair| pair.1 == micros).map_or(micros, |pair| pair.0));
            }
            Scalar::TimestampTz => out.push(calendar::parse_instant(self.bytes()?)?),
            Scalar::Decimal { .. } => {
                let (first, rest) = self.bytes()?.split_first().filter(|(_, rest)| rest.len() < 16)?;
                out.push(
                    rest.iter().fold(i128::from(*first as i8), |unscaled, &byte| unscaled << 8 | i128::from(byte)),
                );
            }
            Scalar::Uuid => out.push_bytes(uuid::Uuid::try_parse_ascii(self.bytes()?).ok()?.as_bytes()),
            Scalar::Interval => out.push(interval(std::str::from_utf8(self.bytes()?).ok()?)?),
        }
        Some(())
    }
}

fn interval(text: &str) -> Option<i128> {
    let digits = text.replace('.', "");
    let mut parts = digits.split(|c: char| c.is_ascii_uppercase()).filter(|part| !part.is_empty());
    let mut next = || parts.next()?.parse::<i32>().ok().map(i128::from);
    let (months, days) = (i32::try_from(next()? * 12 + next()?).ok()?, next()?);
    let nanos = i64::try_from(((next()? * 60 + next()?) * 60_000_000 + next()?) * 1000).ok()?;
    Some(i128::from(nanos) << 64 | i128::from(days as u32) << 32 | i128::from(months as u32))
}
