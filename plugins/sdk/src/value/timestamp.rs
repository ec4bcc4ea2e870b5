use std::fmt;

use super::time::{DAY, HOUR, MINUTE, SECOND, sixtieths};
use super::{Date, Text, Time, digits, signed};

/// A date and time with no zone, or an infinity. `{}` writes `2020-01-31 12:00:00`, and `{:#}` `2020-01-31T12:00:00`.
///
/// Text with a zone is refused, where Postgres would drop the zone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

/// An instant, or an infinity. `{}` writes `2020-01-31 12:00:00+00`, and `{:#}` `2020-01-31T12:00:00Z`.
///
/// Its parts are those in UTC, and text with no zone is in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimestampTz(i64);

macro_rules! timestamps {
    ($($timestamp:ty),*) => {$(
        impl $timestamp {
            pub const INFINITY: Self = Self(i64::MAX);
            pub const NEG_INFINITY: Self = Self(-i64::MAX);

            /// From microseconds since 1970, as a column holds them.
            pub const fn from_micros(micros: i64) -> Self {
                Self(micros)
            }

            pub const fn micros(self) -> i64 {
                self.0
            }

            /// `None` beyond about 292,000 years from 1970. An infinite date gives that infinity.
            pub fn new(date: Date, time: Time) -> Option<Self> {
                join(date, time.micros()).map(Self)
            }

            /// An infinity gives that infinity.
            pub fn date(self) -> Date {
                let days = if self.is_finite() { self.0.div_euclid(DAY) } else { self.0.signum() * i32::MAX as i64 };
                Date::from_days(days as i32)
            }

            /// `None` for an infinity.
            pub fn time(self) -> Option<Time> {
                self.is_finite().then_some(Time(self.0.rem_euclid(DAY)))
            }

            pub const fn is_finite(self) -> bool {
                is_finite(self.0)
            }

            /// An infinity stays as it is.
            pub fn checked_add_micros(self, micros: i64) -> Option<Self> {
                if self.is_finite() { self.0.checked_add(micros).filter(|&sum| is_finite(sum)).map(Self) } else { Some(self) }
            }

            /// `None` if either is an infinity.
            pub fn micros_since(self, earlier: Self) -> Option<i64> {
                self.0.checked_sub(earlier.0).filter(|_| self.is_finite() && earlier.is_finite())
            }

            fn write(self, f: &mut fmt::Formatter, zone: &str) -> fmt::Result {
                let (separator, time) = (if f.alternate() { 'T' } else { ' ' }, self.time().unwrap_or(Time::MIDNIGHT));
                self.date().write(f, format_args!("{separator}{time}{zone}"))
            }
        }
    )*};
}

timestamps!(Timestamp, TimestampTz);

impl Timestamp {
    pub const fn assume_utc(self) -> TimestampTz {
        TimestampTz(self.0)
    }
}

impl TimestampTz {
    /// What a clock in UTC shows.
    pub const fn utc(self) -> Timestamp {
        Timestamp(self.0)
    }
}

impl Text for Timestamp {
    const EXPECTED: &str = "a timestamp with no zone, such as 2020-01-31 23:59:59.999999";

    fn read(text: &str) -> Option<Self> {
        read(text, |zone| zone.is_empty().then_some(0)).map(Self)
    }
}

impl Text for TimestampTz {
    const EXPECTED: &str = "a timestamp such as 2020-01-31 23:59:59.999999+01:00";

    fn read(text: &str) -> Option<Self> {
        read(text, offset).map(Self)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, "")
    }
}

impl fmt::Display for TimestampTz {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, if f.alternate() { "Z" } else { "+00" })
    }
}

const fn is_finite(micros: i64) -> bool {
    micros.unsigned_abs() < i64::MAX as u64
}

fn join(date: Date, micros: i64) -> Option<i64> {
    if !date.is_finite() {
        return Some(i64::from(date.days().signum()) * i64::MAX);
    }
    let sum = i128::from(date.days()) * i128::from(DAY) + i128::from(micros);
    sum.try_into().ok().filter(|&sum| is_finite(sum))
}

fn read(text: &str, offset: fn(&str) -> Option<i64>) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    let (date, rest) = Date::read_start(&text)?;
    let Some(rest) = rest else { return join(date, 0) };
    let (clock, zone) = rest.split_at(rest.find(['+', '-', 'z', 'u']).unwrap_or(rest.len()));
    join(date, Time::read(clock.trim_ascii())?.micros() - offset(zone)?)
}

fn offset(zone: &str) -> Option<i64> {
    if matches!(zone, "" | "z" | "utc") {
        return Some(0);
    }
    let (sign, size) = signed(zone);
    let (hours, rest) =
        size.split_once(':').or(if size.len() > 2 { size.split_at_checked(2) } else { Some((size, "00")) })?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "00"));
    let hours = digits(hours, 1..=2).filter(|&hours| hours < 16)?;
    Some(sign * (hours * HOUR + sixtieths(minutes)? * MINUTE + sixtieths(seconds)? * SECOND))
}
