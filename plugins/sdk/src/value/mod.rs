//! The values of the types that Rust lacks. Each displays as Postgres writes it, and parses that and ISO 8601.

mod date;
mod decimal;
mod interval;
mod json;
#[cfg(test)]
mod tests;
mod time;
mod timestamp;
mod uuid;

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeInclusive;

use serde::de::{self, Deserialize, Deserializer, Unexpected, Visitor};
use serde::{Serialize, Serializer};

pub use date::Date;
pub use decimal::Decimal;
pub use interval::Interval;
pub use json::Json;
pub use time::Time;
pub use timestamp::{Timestamp, TimestampTz};
pub use uuid::Uuid;

/// Says what the text should have looked like, and does not quote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseError(&'static str);

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "expected {}", self.0)
    }
}

impl std::error::Error for ParseError {}

/// A value that is written as text.
trait Text: Sized {
    const EXPECTED: &str;

    /// The text has no space around it.
    fn read(text: &str) -> Option<Self>;
}

struct TextVisitor<T>(PhantomData<T>);

impl<T: Text> Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::read(text.trim_ascii()).ok_or_else(|| E::invalid_value(Unexpected::Other("value"), &self))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        let text = number.to_string();
        // More digits than a float always keeps may not be those that were written.
        if text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count() > f64::DIGITS as usize {
            return Err(E::invalid_value(Unexpected::Other("number"), &"quotes around a number of over 15 digits"));
        }
        self.visit_str(&text)
    }
}

macro_rules! written_as_text {
    ($($value:ty),*) => {$(
        impl std::str::FromStr for $value {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                Self::read(text.trim_ascii()).ok_or(ParseError(Self::EXPECTED))
            }
        }

        impl fmt::Debug for $value {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl<'de> Deserialize<'de> for $value {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(TextVisitor(PhantomData))
            }
        }

        /// As a string, in ISO 8601 where it is a date or a timestamp.
        impl Serialize for $value {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(&format_args!("{self:#}"))
            }
        }
    )*};
}

written_as_text!(Date, Decimal, Interval, Time, Timestamp, TimestampTz, Uuid);

/// The value of at most 18 digits.
fn digits(text: &str, length: RangeInclusive<usize>) -> Option<i64> {
    let valid = length.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    valid.then(|| text.bytes().fold(0, |value, digit| value * 10 + i64::from(digit - b'0')))
}

/// -1 or 1, and the rest.
fn signed(text: &str) -> (i64, &str) {
    (if text.starts_with('-') { -1 } else { 1 }, text.strip_prefix(['+', '-']).unwrap_or(text))
}
