//! Dates, times and intervals as integers that sort as they do. Dates and timestamps share one scale, microseconds
//! since 1970, so they compare with each other. Literals arrive trimmed and in lower case.

use std::ops::RangeInclusive;

use tailrace_plugin::Scalar;

const SECOND: i128 = 1_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;
/// The length by which Postgres compares intervals.
const MONTH: i128 = 30 * DAY;
const INFINITY: i128 = i128::MAX;

pub fn date_order(days: i32) -> i128 {
    if days.unsigned_abs() == i32::MAX as u32 { INFINITY * i128::from(days.signum()) } else { i128::from(days) * DAY }
}

pub fn timestamp_order(micros: i64) -> i128 {
    if micros.unsigned_abs() == i64::MAX as u64 { INFINITY * i128::from(micros.signum()) } else { micros.into() }
}

/// In nanoseconds.
pub fn interval_order(bytes: [u8; 16]) -> i128 {
    let fields = i128::from_le_bytes(bytes);
    let (months, days, nanos) = (fields as i32, (fields >> 32) as i32, fields >> 64);
    (i128::from(months) * MONTH + i128::from(days) * DAY) * 1000 + nanos
}

/// A date or timestamp in ISO 8601. A part that the type has no room for is refused, where Postgres would drop it.
pub fn instant(text: &str, scalar: Scalar) -> Option<i128> {
    match text {
        "infinity" | "+infinity" => return Some(INFINITY),
        "-infinity" => return Some(-INFINITY),
        "epoch" => return Some(0),
        _ => {}
    }
    let Some((day, rest)) = text.split_once([' ', 't']) else { return date(text) };
    let (clock, zone) = rest.split_at(rest.find(['+', '-', 'z', 'u']).unwrap_or(rest.len()));
    let offset = match scalar {
        Scalar::TimestampTz => offset(zone)?,
        Scalar::Timestamp if zone.is_empty() => 0,
        _ => return None,
    };
    Some(date(day)? + time(clock.trim_ascii())? - offset)
}

fn date(text: &str) -> Option<i128> {
    let (year, rest) = text.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let (year, month, day) = (digits(year, 4..=6)?, digits(month, 1..=2)?, digits(day, 1..=2)?);
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let lengths = [31, 28 + i128::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let (length, earlier_months) = lengths.get(..month as usize)?.split_last()?;
    let days_before = |year: i128| (year - 1) * 365 + (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
    let days = days_before(year) - days_before(1970) + earlier_months.iter().sum::<i128>() + day - 1;
    (year > 0 && (1..=*length).contains(&day)).then_some(days * DAY)
}

pub fn time(text: &str) -> Option<i128> {
    clock(text).filter(|&time| time <= DAY)
}

/// `H:MM`, `H:MM:SS` or `H:MM:SS.ffffff`, with any number of hours.
fn clock(text: &str) -> Option<i128> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "00"));
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
    let micros = digits(fraction, 1..=6)? * 10i128.pow(6 - fraction.len() as u32);
    Some(digits(hours, 1..=9)? * HOUR + sixtieths(minutes)? * MINUTE + sixtieths(seconds)? * SECOND + micros)
}

fn offset(zone: &str) -> Option<i128> {
    if matches!(zone, "" | "z" | "utc") {
        return Some(0);
    }
    let size = zone.strip_prefix(['+', '-'])?;
    let (hours, minutes) =
        size.split_once(':').or(if size.len() > 2 { size.split_at_checked(2) } else { Some((size, "00")) })?;
    let offset = digits(hours, 1..=2).filter(|&hours| hours < 16)? * HOUR + sixtieths(minutes)? * MINUTE;
    Some(if zone.starts_with('-') { -offset } else { offset })
}

/// Whole numbers of units and a clock time, each with its own sign: `1 year -2 days 03:00`. In nanoseconds.
pub fn interval(text: &str) -> Option<i128> {
    let mut words = text.split_ascii_whitespace();
    let mut total = None;
    while let Some(word) = words.next() {
        let size = word.strip_prefix(['+', '-']).unwrap_or(word);
        let length = if size.contains(':') { clock(size)? } else { digits(size, 1..=18)? * unit(words.next()?)? };
        let nanos = length * if word.starts_with('-') { -1000 } else { 1000 };
        total = Some(total.unwrap_or(0i128).checked_add(nanos)?);
    }
    total
}

fn unit(name: &str) -> Option<i128> {
    Some(match name.strip_suffix('s').unwrap_or(name) {
        "year" => 12 * MONTH,
        "month" | "mon" => MONTH,
        "week" => 7 * DAY,
        "day" => DAY,
        "hour" => HOUR,
        "minute" | "min" => MINUTE,
        "second" | "sec" => SECOND,
        "millisecond" => 1000,
        "microsecond" => 1,
        _ => return None,
    })
}

fn sixtieths(text: &str) -> Option<i128> {
    digits(text, 2..=2).filter(|&count| count < 60)
}

fn digits(text: &str, length: RangeInclusive<usize>) -> Option<i128> {
    let valid = length.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    valid.then(|| text.bytes().fold(0, |value, digit| value * 10 + i128::from(digit - b'0')))
}
