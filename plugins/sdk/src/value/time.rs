use std::fmt;

use super::{Text, digits};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// A time of day, from 00:00 to 24:00, in microseconds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub(crate) i64);

impl Time {
    pub const MIDNIGHT: Self = Self(0);

    /// From microseconds since midnight, as a column holds them.
    pub fn from_micros(micros: i64) -> Option<Self> {
        (0..=DAY).contains(&micros).then_some(Self(micros))
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    pub fn from_hms(hour: u8, minute: u8, second: u8) -> Option<Self> {
        let micros = i64::from(hour) * HOUR + i64::from(minute) * MINUTE + i64::from(second) * SECOND;
        Self::from_micros(micros).filter(|_| minute < 60 && second < 60)
    }

    pub const fn hour(self) -> u8 {
        (self.0 / HOUR) as u8
    }

    pub const fn minute(self) -> u8 {
        (self.0 % HOUR / MINUTE) as u8
    }

    pub const fn second(self) -> u8 {
        (self.0 % MINUTE / SECOND) as u8
    }

    pub const fn microsecond(self) -> u32 {
        (self.0 % SECOND) as u32
    }
}

impl Text for Time {
    const EXPECTED: &str = "a time such as 23:59:59.999999";

    fn read(text: &str) -> Option<Self> {
        Self::from_micros(read_clock(text)?)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_clock(f, self.0.unsigned_abs().saturating_mul(1000))
    }
}

/// The microseconds of `H:MM`, `H:MM:SS` or `H:MM:SS.ffffff`, with any number of hours.
pub fn read_clock(text: &str) -> Option<i64> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "00"));
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
    // Clocks with nanoseconds write further zeros, which change nothing.
    let (fraction, _) = fraction.split_at_checked(6).filter(|(_, finer)| is_zeros(finer)).unwrap_or((fraction, ""));
    let micros = digits(fraction, 1..=6)? * 10i64.pow(6 - fraction.len() as u32);
    Some(digits(hours, 1..=9)? * HOUR + sixtieths(minutes)? * MINUTE + sixtieths(seconds)? * SECOND + micros)
}

pub fn write_clock(f: &mut fmt::Formatter, nanos: u64) -> fmt::Result {
    let (seconds, mut fraction, mut width) = (nanos / 1_000_000_000, nanos % 1_000_000_000, 9);
    write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 {
        return Ok(());
    }
    while fraction.is_multiple_of(10) {
        (fraction, width) = (fraction / 10, width - 1);
    }
    write!(f, ".{fraction:0width$}")
}

pub fn sixtieths(text: &str) -> Option<i64> {
    digits(text, 2..=2).filter(|&count| count < 60)
}

fn is_zeros(text: &str) -> bool {
    text.bytes().all(|digit| digit == b'0')
}
