use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

/// The types that cross a pipeline. Whatever a source cannot carry exactly as one of them travels as `Text`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scalar {
    Boolean,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A number of any size, as plain digits, `NaN`, `Infinity` or `-Infinity`.
    Numeric,
    Text,
    Bytes,
    /// Days since 1970. `i32::MAX` and its negation are the infinities.
    Date,
    /// Microseconds since midnight, up to 24:00.
    Time,
    /// Microseconds since 1970. `i64::MAX` and its negation are the infinities.
    Timestamp,
    TimestampTz,
    /// Months, days and nanoseconds, each with its own sign.
    Interval,
    Uuid,
    Json,
}

impl Scalar {
    pub const MAX_PRECISION: u8 = 38;

    /// `None` if no decimal has that size.
    pub fn decimal(precision: i32, scale: i32) -> Option<Self> {
        let is_valid = (1..=Self::MAX_PRECISION.into()).contains(&precision) && (0..=precision).contains(&scale);
        is_valid.then_some(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    /// The bytes that each value takes, where that is constant.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Boolean => Some(1),
            Self::Int16 => Some(2),
            Self::Int32 | Self::Float32 | Self::Date => Some(4),
            Self::Int64 | Self::Float64 | Self::Time | Self::Timestamp | Self::TimestampTz => Some(8),
            Self::Decimal { .. } | Self::Interval | Self::Uuid => Some(16),
            Self::Numeric | Self::Text | Self::Bytes | Self::Json => None,
        }
    }

    pub fn arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::Numeric | Self::Text | Self::Json => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Uuid => DataType::FixedSizeBinary(16),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Type {
    pub scalar: Scalar,
    /// Each cell is a list of `scalar`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub list: bool,
}

impl Type {
    pub fn arrow(self) -> DataType {
        match self.list {
            true => DataType::List(Arc::new(Field::new_list_field(self.scalar.arrow(), true))),
            false => self.scalar.arrow(),
        }
    }

    /// Whether a SQL cast turns stored values into just what they would have been in the `wider` type from the start.
    pub fn widens_to(self, wider: Self) -> bool {
        use Scalar::*;
        let widens = match (self.scalar, wider.scalar) {
            (Int16, Int32) | (Int16 | Int32, Int64) | (Boolean | Numeric, Text) => true,
            (Int16 | Int32 | Int64, Decimal { .. } | Numeric | Text) => true,
            (Decimal { precision, scale }, Decimal { precision: p, scale: s }) => precision <= p && scale <= s,
            (this, other) => this == other,
        };
        widens && self.list == wider.list
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, list: false }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar {
            Scalar::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})")?,
            scalar => f.write_str(&format!("{scalar:?}").to_lowercase())?,
        }
        f.write_str(if self.list { "[]" } else { "" })
    }
}
