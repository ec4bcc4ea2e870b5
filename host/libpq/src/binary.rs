//! Postgres's binary values, which are the same in a `COPY`, in a query and in the log.

use serde::{Deserialize, Serialize};
use tailrace_core::calendar::MICROS_PER_DAY;
use tailrace_core::{CellsBuilder, Scalar};

use crate::Cursor;
use crate::numeric::Numeric;

/// Postgres counts from 2000.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

/// The last new year that fits in 64 bits of microseconds since 1970.
const END_OF_294246: i64 = 106_751_982 * MICROS_PER_DAY;

/// What is odd about a value that its column's type cannot carry.
pub type Unfit = &'static str;
pub const MALFORMED: Unfit = "a malformed value";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    Oid,
    Jsonb,
    /// With its scale.
    Money(u8),
    #[serde(untagged)]
    Plain(Scalar),
}

pub fn built_in(oid: u32) -> Option<Scalar> {
    Some(match oid {
        16 => Scalar::Boolean,
        17 => Scalar::Bytes,
        19 | 25 | 1042 | 1043 => Scalar::Text,
        20 => Scalar::Int64,
        21 => Scalar::Int16,
        23 => Scalar::Int32,
        114 => Scalar::Json,
        700 => Scalar::Float32,
        701 => Scalar::Float64,
        1082 => Scalar::Date,
        1083 => Scalar::Time,
        1114 => Scalar::Timestamp,
        1184 => Scalar::TimestampTz,
        1186 => Scalar::Interval,
        2950 => Scalar::Uuid,
        _ => return None,
    })
}

/// The scale is eleven bits with a sign, and may exceed the precision.
pub fn numeric(modifier: i32) -> Scalar {
    let (digits, scale) = ((modifier - 4) >> 16, (modifier - 4) << 21 >> 21);
    let (precision, scale) = if scale < 0 { (digits - scale, 0) } else { (digits.max(scale), scale) };
    match modifier >= 4 && precision <= Scalar::MAX_PRECISION.into() {
        true => Scalar::Decimal { precision: precision as u8, scale: scale as u8 },
        false => Scalar::Numeric,
    }
}

impl Element {
    pub fn scalar(self) -> Scalar {
        match self {
            Self::Plain(scalar) => scalar,
            Self::Oid => Scalar::Int64,
            Self::Jsonb => Scalar::Json,
            Self::Money(scale) => Scalar::Decimal { precision: 19, scale },
        }
    }

    #[inline]
    pub fn decode(self, bytes: &[u8], out: &mut CellsBuilder) -> Result<(), Unfit> {
        fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Unfit> {
            bytes.try_into().map_err(|_| MALFORMED)
        }
        let scalar = match self {
            Self::Plain(scalar) => scalar,
            Self::Oid => return exactly(bytes).map(|bytes| out.push(i64::from(u32::from_be_bytes(bytes)))),
            Self::Money(_) => return exactly(bytes).map(|bytes| out.push(i128::from(i64::from_be_bytes(bytes)))),
            Self::Jsonb => return bytes.strip_prefix(&[1]).map(|json| out.push_bytes(json)).ok_or(MALFORMED),
        };
        match scalar {
            Scalar::Text | Scalar::Bytes | Scalar::Json => out.push_bytes(bytes),
            Scalar::Boolean => out.push(u8::from_be_bytes(exactly(bytes)?)),
            Scalar::Int16 => out.push(i16::from_be_bytes(exactly(bytes)?)),
            Scalar::Int32 | Scalar::Float32 => out.push(i32::from_be_bytes(exactly(bytes)?)),
            Scalar::Int64 | Scalar::Float64 | Scalar::Time => out.push(i64::from_be_bytes(exactly(bytes)?)),
            Scalar::Uuid => out.push_bytes(&exactly::<16>(bytes)?),
            Scalar::Decimal { scale, .. } => out.push(Numeric::read(bytes)?.unscaled(scale)?),
            Scalar::Numeric => out.push_bytes(&Numeric::read(bytes)?.text()),
            Scalar::Date => out.push(match i32::from_be_bytes(exactly(bytes)?) {
                i32::MAX => i32::MAX,
                i32::MIN => -i32::MAX,
                days => days.checked_add(EPOCH_DAYS).ok_or(MALFORMED)?,
            }),
            Scalar::Timestamp | Scalar::TimestampTz => out.push(match i64::from_be_bytes(exactly(bytes)?) {
                i64::MAX => i64::MAX,
                i64::MIN => -i64::MAX,
                micros if micros < END_OF_294246 - EPOCH_MICROS => micros + EPOCH_MICROS,
                _ => return Err("a timestamp after the year 294246"),
            }),
            Scalar::Interval => {
                let whole = u128::from_be_bytes(exactly(bytes)?);
                let (micros, days, months) = ((whole >> 64) as i64, (whole >> 32) as u32, whole as u32);
                let nanos =
                    micros.checked_mul(1000).ok_or("an interval that is infinite, or has over 292 years of hours")?;
                out.push(i128::from(nanos) << 64 | i128::from(days) << 32 | i128::from(months));
            }
        }
        Ok(())
    }
}

pub fn decode_array(element: Element, bytes: &[u8], out: &mut CellsBuilder) -> Result<(), Unfit> {
    let mut cursor = Cursor(bytes);
    let mut word = || cursor.u32().ok_or(MALFORMED);
    let (dimensions, _has_nulls, _element_type) = (word()?, word()?, word()?);
    let len = match dimensions {
        0 => 0,
        1 => match (word()?, word()?) {
            (len, 1) => len,
            _ => return Err("an array whose first index is not 1"),
        },
        _ => return Err("an array of more than one dimension"),
    };
    for _ in 0..len {
        match cursor.nullable().ok_or(MALFORMED)? {
            Some(bytes) => element.decode(bytes, out)?,
            None => out.push_null(),
        }
    }
    out.end_list();
    Ok(())
}
