use std::fmt;

use super::time::{HOUR, MINUTE, SECOND, read_clock, write_clock};
use super::{Text, digits, signed};

/// A span in three parts, because months and days vary in length. It is written as `1 year 2 mons -3 days +04:05:06`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub nanos: i64,
}

impl Interval {
    /// From the bytes that a column holds.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        let parts = i128::from_le_bytes(bytes);
        Self { months: parts as i32, days: (parts >> 32) as i32, nanos: (parts >> 64) as i64 }
    }

    pub const fn to_bytes(self) -> [u8; 16] {
        (self.months as u32 as i128 | (self.days as u32 as i128) << 32 | (self.nanos as i128) << 64).to_le_bytes()
    }

    /// The length by which Postgres compares intervals: a month has 30 days, and a day 24 hours.
    pub const fn total_nanos(self) -> i128 {
        (self.months as i128 * 30 + self.days as i128) * 86_400_000_000_000 + self.nanos as i128
    }
}

impl Text for Interval {
    const EXPECTED: &str = "an interval such as 1 year 2 months 3 days 04:05:06";

    /// Whole numbers of units and a clock time, each with its own sign.
    fn read(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let mut words = text.split_ascii_whitespace();
        let mut parts = [0i64; 3];
        while let Some(word) = words.next() {
            let (sign, size) = signed(word);
            let (count, name) = if size.contains(':') {
                (read_clock(size)?, "microsecond")
            } else {
                (digits(size, 1..=18)?, words.next()?)
            };
            let (part, length) = unit(name)?;
            parts[part] = parts[part].checked_add(count.checked_mul(sign * length)?)?;
        }
        let [months, days, micros] = Some(parts).filter(|_| !text.is_empty())?;
        Some(Self { months: months.try_into().ok()?, days: days.try_into().ok()?, nanos: micros.checked_mul(1000)? })
    }
}

/// Which of months, days and microseconds a unit counts, and how many.
fn unit(name: &str) -> Option<(usize, i64)> {
    Some(match name.strip_suffix('s').unwrap_or(name) {
        "year" => (0, 12),
        "month" | "mon" => (0, 1),
        "week" => (1, 7),
        "day" => (1, 1),
        "hour" => (2, HOUR),
        "minute" | "min" => (2, MINUTE),
        "second" | "sec" => (2, SECOND),
        "millisecond" => (2, 1000),
        "microsecond" => (2, 1),
        _ => return None,
    })
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = |count: i64, previous: i32| match (count, previous) {
            (..0, 0) => "-",
            (_, 0) => "",
            (..0, _) => " -",
            (_, ..0) => " +",
            _ => " ",
        };
        let mut previous = 0;
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                let plural = if count == 1 { "" } else { "s" };
                write!(f, "{}{} {unit}{plural}", sign(count.into(), previous), count.unsigned_abs())?;
                previous = count;
            }
        }
        if self.nanos == 0 && previous != 0 {
            return Ok(());
        }
        f.write_str(sign(self.nanos, previous))?;
        write_clock(f, self.nanos.unsigned_abs())
    }
}
