//! Arrow's cells as Postgres's binary values, written straight into the buffer that is sent.

use tailrace_core::{Reader, Scalar, Type};
use tailrace_libpq::binary::{EPOCH_DAYS, EPOCH_MICROS, MALFORMED, Unfit};
use tailrace_libpq::numeric::{write_decimal, write_digits};

use crate::types;

/// 24 November 4714 BC, counted from 2000.
const FIRST_DAY: i32 = -2_451_545;
const DAYS: std::ops::Range<i32> = FIRST_DAY..2_145_031_949;
const MICROS: std::ops::Range<i64> =
    FIRST_DAY as i64 * tailrace_core::calendar::MICROS_PER_DAY..9_223_371_331_200_000_000;
const NULL: [u8; 4] = (-1_i32).to_be_bytes();

/// Appends a cell's length and value. Returns false for NULL, which has only the former.
#[inline]
pub fn cell(column: &Reader, ty: Type, row: usize, out: &mut Vec<u8>) -> Result<bool, Unfit> {
    if !ty.list {
        return element(column.value(row), ty.scalar, out);
    }
    let Some(elements) = column.list(row) else { return element(None, ty.scalar, out) };
    with_length(out, |out| {
        // The server finds the NULLs for itself, and takes a dimension of no length for an empty array.
        let (dimensions, has_nulls, first_index) = (1, 0, 1);
        for word in [dimensions, has_nulls, types::oid(ty.scalar.into()), elements.len() as u32, first_index] {
            out.extend_from_slice(&word.to_be_bytes());
        }
        elements.into_iter().try_for_each(|i| element(column.value(i), ty.scalar, out).map(drop))
    })
}

#[inline]
fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), Unfit>) -> Result<bool, Unfit> {
    out.extend_from_slice(&NULL);
    let start = out.len();
    write(out)?;
    let length =
        u32::try_from(out.len() - start).ok().filter(|&length| length < 1 << 30).ok_or("a value of over 1 GB")?;
    out[start - NULL.len()..start].copy_from_slice(&length.to_be_bytes());
    Ok(true)
}

#[inline]
fn element(bytes: Option<&[u8]>, scalar: Scalar, out: &mut Vec<u8>) -> Result<bool, Unfit> {
    match bytes {
        Some(bytes) => with_length(out, |out| value(bytes, scalar, out)),
        None => {
            out.extend_from_slice(&NULL);
            Ok(false)
        }
    }
}

#[inline]
fn value(bytes: &[u8], scalar: Scalar, out: &mut Vec<u8>) -> Result<(), Unfit> {
    use Scalar::*;
    fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Unfit> {
        bytes.try_into().map_err(|_| MALFORMED)
    }
    match scalar {
        Text | Json if bytes.contains(&0) => return Err("a NUL character"),
        Text | Json | Bytes | Boolean | Uuid => out.extend_from_slice(bytes),
        Int16 => out.extend_from_slice(&i16::from_ne_bytes(exactly(bytes)?).to_be_bytes()),
        Int32 | Float32 => out.extend_from_slice(&i32::from_ne_bytes(exactly(bytes)?).to_be_bytes()),
        Int64 | Float64 | Time => out.extend_from_slice(&i64::from_ne_bytes(exactly(bytes)?).to_be_bytes()),
        Decimal { scale, .. } => write_decimal(i128::from_ne_bytes(exactly(bytes)?), scale, out),
        Numeric => write_digits(bytes, out)?,
        Date => {
            let days = match i32::from_ne_bytes(exactly(bytes)?) {
                i32::MAX => Some(i32::MAX),
                days if days == -i32::MAX => Some(i32::MIN),
                days => days.checked_sub(EPOCH_DAYS).filter(|days| DAYS.contains(days)),
            };
            out.extend_from_slice(&days.ok_or("a date before 4714 BC or after 5874897")?.to_be_bytes());
        }
        Timestamp | TimestampTz => {
            let micros = match i64::from_ne_bytes(exactly(bytes)?) {
                i64::MAX => Some(i64::MAX),
                micros if micros == -i64::MAX => Some(i64::MIN),
                micros => micros.checked_sub(EPOCH_MICROS).filter(|micros| MICROS.contains(micros)),
            };
            out.extend_from_slice(&micros.ok_or("a timestamp before 4714 BC")?.to_be_bytes());
        }
        Interval => {
            let whole = u128::from_ne_bytes(exactly(bytes)?);
            let (nanos, days, months) = ((whole >> 64) as i64, (whole >> 32) as u32, whole as u32);
            if nanos % 1000 != 0 {
                return Err("an interval with a fraction of a microsecond");
            }
            let whole = ((nanos / 1000) as u128) << 64 | u128::from(days) << 32 | u128::from(months);
            out.extend_from_slice(&whole.to_be_bytes());
        }
    }
    Ok(())
}
