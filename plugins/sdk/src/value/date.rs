use std::fmt;

use super::{Text, digits, signed};

/// The days of 400 years, after which the calendar repeats.
const ERA: i64 = 146_097;
/// From 1 March of the year 0 to 1970. In a year that starts with March, the leap day comes last.
const EPOCH: i64 = 719_468;

/// A day of the proleptic Gregorian calendar, or an infinity. `{}` writes `0044-03-15 BC`, and `{:#}` `-0043-03-15`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(i32);

impl Date {
    pub const INFINITY: Self = Self(i32::MAX);
    pub const NEG_INFINITY: Self = Self(-i32::MAX);

    /// From days since 1970, as a column holds them.
    pub const fn from_days(days: i32) -> Self {
        Self(days)
    }

    pub const fn days(self) -> i32 {
        self.0
    }

    /// `None` if there is no such day. The year 0 is 1 BC.
    pub fn from_ymd(year: i32, month: u8, day: u8) -> Option<Self> {
        let march_year = i64::from(year) - i64::from(month < 3);
        let (era, years) = (march_year.div_euclid(400), march_year.rem_euclid(400));
        let days = days_before_year(years) + days_before_month((i64::from(month) + 9) % 12) + i64::from(day) - 1;
        Self::finite(era * ERA + days - EPOCH).filter(|date| date.ymd() == Some((year, month, day)))
    }

    /// The year, month and day. `None` for an infinity, as with the other parts.
    pub fn ymd(self) -> Option<(i32, u8, u8)> {
        let days = i64::from(self.0) + EPOCH;
        let (era, days) = (days.div_euclid(ERA), days.rem_euclid(ERA));
        let years = (days - days / 1460 + days / 36_524 - days / (ERA - 1)) / 365;
        let days = days - days_before_year(years);
        let months = (5 * days + 2) / 153;
        let (month, day) = ((months + 2) % 12 + 1, days - days_before_month(months) + 1);
        self.is_finite().then_some(((era * 400 + years + i64::from(month < 3)) as i32, month as u8, day as u8))
    }

    pub fn year(self) -> Option<i32> {
        Some(self.ymd()?.0)
    }

    pub fn month(self) -> Option<u8> {
        Some(self.ymd()?.1)
    }

    pub fn day(self) -> Option<u8> {
        Some(self.ymd()?.2)
    }

    /// Monday is 1, and Sunday 7.
    pub fn weekday(self) -> Option<u8> {
        self.is_finite().then(|| (i64::from(self.0) + 3).rem_euclid(7) as u8 + 1)
    }

    pub const fn is_finite(self) -> bool {
        self.0.unsigned_abs() < i32::MAX as u32
    }

    /// An infinity stays as it is.
    pub fn checked_add_days(self, days: i32) -> Option<Self> {
        if self.is_finite() { Self::finite(i64::from(self.0) + i64::from(days)) } else { Some(self) }
    }

    fn finite(days: i64) -> Option<Self> {
        Some(Self(days.try_into().ok()?)).filter(|date| date.is_finite())
    }

    /// A date, and what stands between it and its era. The text is in lower case.
    pub(super) fn read_start(text: &str) -> Option<(Self, Option<&str>)> {
        match text {
            "infinity" | "+infinity" => return Some((Self::INFINITY, None)),
            "-infinity" => return Some((Self::NEG_INFINITY, None)),
            "epoch" => return Some((Self(0), None)),
            _ => {}
        }
        let (text, is_bc) = text.strip_suffix(" bc").map_or((text, false), |text| (text, true));
        let (text, rest) = text.split_once([' ', 't']).map_or((text, None), |(date, rest)| (date, Some(rest)));
        let (sign, unsigned) = signed(text);
        let (year, month_and_day) = unsigned.split_once('-')?;
        let (month, day) = month_and_day.split_once('-')?;
        // ISO 8601 signs a year before 1. Postgres has eras, and no year 0.
        let year = match (digits(year, 4..=7)?, unsigned.len() < text.len(), is_bc) {
            (year, true, false) => sign * year,
            (year @ 1.., false, false) => year,
            (year @ 1.., false, true) => 1 - year,
            _ => return None,
        };
        Some((Self::from_ymd(year as i32, digits(month, 1..=2)? as u8, digits(day, 1..=2)? as u8)?, rest))
    }

    /// Writes `rest` between a finite date and its era.
    pub(super) fn write(self, f: &mut fmt::Formatter, rest: fmt::Arguments) -> fmt::Result {
        match self.ymd() {
            None => f.write_str(if self.0 < 0 { "-infinity" } else { "infinity" }),
            Some((year @ (..1 | 10_000..), month, day)) if f.alternate() => {
                write!(f, "{year:+05}-{month:02}-{day:02}{rest}")
            }
            Some((year @ ..1, month, day)) => write!(f, "{:04}-{month:02}-{day:02}{rest} BC", 1 - year),
            Some((year, month, day)) => write!(f, "{year:04}-{month:02}-{day:02}{rest}"),
        }
    }
}

/// Within an era.
fn days_before_year(years: i64) -> i64 {
    years * 365 + years / 4 - years / 100
}

/// March is 0. From there, every five months have 153 days.
fn days_before_month(months: i64) -> i64 {
    (153 * months + 2) / 5
}

impl Text for Date {
    const EXPECTED: &str = "a date such as 2020-01-31";

    fn read(text: &str) -> Option<Self> {
        Self::read_start(&text.to_ascii_lowercase()).and_then(|(date, rest)| rest.is_none().then_some(date))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, format_args!(""))
    }
}
