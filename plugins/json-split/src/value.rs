//! The type that a column's values call for, and their rendering in it.
//!
//! When a column widens, the host may convert stored values with a SQL cast. So a number reads the same in `numeric`
//! and in `text`, and an integer has its one canonical form in both: `-0` is `0`, and `1e3` is `1000`.

use std::borrow::Cow;

use common::json::{Shape, Source};
use serde::{Deserialize, Serialize};
use tailrace_plugin::{Cells, Number, Scalar};

const DECIMAL_DIGITS: usize = 38;
// What Postgres's `numeric` holds on each side of the point.
const NUMERIC_WHOLE_DIGITS: usize = 131_072;
const NUMERIC_SCALE: usize = 16_383;

/// The narrowest type that holds some values. It does not depend on the order in which they came.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Boolean,
    /// The most digits seen. They decide whether stored values still fit once a fraction turns up.
    Int64(usize),
    /// The most digits seen before the point, and after it.
    Decimal(usize, usize),
    Numeric,
    Text,
    Json,
}

impl Kind {
    pub fn of(value: Source) -> Self {
        match value.shape {
            Shape::Boolean => Self::Boolean,
            Shape::Number => Self::of_number(value.text),
            Shape::PlainString | Shape::EscapedString => Self::Text,
            Shape::Null | Shape::Array | Shape::Object => Self::Json,
        }
    }

    fn of_number(text: &str) -> Self {
        if text.parse::<i64>().is_ok() {
            return Self::Int64(text.trim_start_matches(['-', '0']).len());
        }
        let Some(number) = Number::parse(text) else { return Self::Text };
        match (number.whole_digits(), number.scale()) {
            (whole, 0) if int64(text).is_some() => Self::Int64(whole),
            (whole, scale) if whole > NUMERIC_WHOLE_DIGITS || scale > NUMERIC_SCALE => Self::Text,
            (whole, scale) => Self::decimal(whole, scale),
        }
    }

    fn decimal(whole: usize, scale: usize) -> Self {
        if whole + scale <= DECIMAL_DIGITS { Self::Decimal(whole, scale) } else { Self::Numeric }
    }

    /// The kind that holds the values of both.
    pub fn join(self, other: Self) -> Self {
        use Kind::{Decimal, Int64, Numeric, Text};
        match (self, other) {
            (Int64(a), Int64(b)) => Int64(a.max(b)),
            (Int64(a), Decimal(b, scale)) | (Decimal(b, scale), Int64(a)) => Self::decimal(a.max(b), scale),
            (Decimal(a, a_scale), Decimal(b, b_scale)) => Self::decimal(a.max(b), a_scale.max(b_scale)),
            (Int64(_) | Decimal(..), Numeric) | (Numeric, Int64(_) | Decimal(..)) => Numeric,
            _ if self == other => self,
            _ => Text,
        }
    }

    pub fn scalar(self) -> Scalar {
        match self {
            Self::Boolean => Scalar::Boolean,
            Self::Int64(_) => Scalar::Int64,
            Self::Decimal(_, scale) => Scalar::decimal(DECIMAL_DIGITS as u8, scale as u8),
            Self::Numeric => Scalar::Numeric,
            Self::Text => Scalar::Text,
            Self::Json => Scalar::Json,
        }
    }

    /// Builds a column of values that this kind holds.
    pub fn render<'a>(self, values: impl Iterator<Item = Option<Source<'a>>>) -> Cells {
        match self {
            Self::Boolean => values.map(|value| Some(value?.text == "true")).collect(),
            Self::Int64(_) => values.map(|value| int64(value?.text)).collect(),
            Self::Decimal(_, scale) => values.map(|value| Number::parse(value?.text)?.unscaled(scale)).collect(),
            Self::Numeric | Self::Text | Self::Json => values.map(|value| value.map(text)).collect(),
        }
    }
}

fn int64(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| Number::parse(text)?.unscaled(0)?.try_into().ok())
}

/// A number whose exponent is too large to write out stays as it was written.
fn text(value: Source<'_>) -> Cow<'_, str> {
    let may_differ = value.shape == Shape::Number && (value.text.starts_with("-0") || value.text.contains(['e', 'E']));
    match may_differ.then(|| Number::parse(value.text)).flatten() {
        Some(number) => number.to_string().into(),
        None => value.content(),
    }
}
