//! Dates, times and intervals, in ISO 8601 and as SQL prints them. Nothing is rounded, and no zone is assumed.

use tailrace_core::calendar::{self, MICROS_PER_DAY};

use crate::number::{Digits, are_digits};

const SECOND: i64 = 1_000_000;

fn infinity(text: &str) -> Option<i32> {
    let is_infinite = text.strip_prefix(['-', '+']).unwrap_or(text).eq_ignore_ascii_case("infinity");
    is_infinite.then(|| if text.starts_with('-') { -1 } else { 1 })
}

fn two_digits(text: &str) -> Option<(i64, &str)> {
    let (digits, rest) = text.split_at_checked(2).filter(|(digits, _)| are_digits(digits))?;
    Some((digits.parse().ok()?, rest))
}

/// Days since 1970, and the rest of the text.
fn leading_date(text: &str) -> Option<(i64, &str)> {
    let (year, rest) = text.split_at(4 + text.get(4..)?.find('-')?);
    let year: i32 = year.parse().ok().filter(|_| year.trim_start_matches(['-', '+']).len() >= 4)?;
    let (month, rest) = two_digits(&rest[1..])?;
    let (day, rest) = two_digits(rest.strip_prefix('-')?)?;
    let (year, rest) = rest.strip_prefix(" (BC)").map_or((year.into(), rest), |rest| (1 - i64::from(year), rest));
    Some((calendar::date(year, month, day)?, rest))
}

/// The microseconds in `:MM[:SS[.F]]`, and the rest of the text.
fn past_the_hour(text: &str) -> Option<(i64, &str)> {
    let (minutes, rest) = two_digits(text.strip_prefix(':')?)?;
    let (seconds, rest) = rest.strip_prefix(':').map_or(Some((0, rest)), two_digits)?;
    let digits = rest.strip_prefix('.').map(|rest| rest.bytes().take_while(u8::is_ascii_digit).count());
    let (fraction, rest) = rest.split_at(digits.map_or(0, |digits| digits + 1));
    let micros = if fraction.is_empty() { 0 } else { Digits::parse(fraction)?.scaled(6, 6)? as i64 };
    (minutes < 60 && seconds < 60).then_some(((minutes * 60 + seconds) * SECOND + micros, rest))
}

fn leading_time(text: &str) -> Option<(i64, &str)> {
    let (hours, rest) = text.split_at(text.find(':').filter(|&at| at <= 2)?);
    let (micros, rest) = past_the_hour(rest)?;
    let micros = i64::from(hours.parse::<u8>().ok()?) * 3600 * SECOND + micros;
    (micros <= MICROS_PER_DAY).then_some((micros, rest))
}

/// In seconds east of UTC.
fn offset(text: &str) -> Option<i64> {
    if matches!(text, "Z" | "z" | "UTC") {
        return Some(0);
    }
    let (mut rest, mut seconds) = (text.strip_prefix(['+', '-'])?, 0);
    for (unit, limit) in [(3600, 24), (60, 60), (1, 60)] {
        let (part, after) = two_digits(rest).filter(|(part, _)| *part < limit)?;
        seconds += part * unit;
        if after.is_empty() {
            return Some(if text.starts_with('-') { -seconds } else { seconds });
        }
        rest = after.strip_prefix(':').unwrap_or(after);
    }
    None
}

pub fn date(text: &str) -> Option<i32> {
    let finite = || leading_date(text).filter(|(_, rest)| rest.is_empty())?.0.try_into().ok();
    infinity(text).map(|sign| sign * i32::MAX).or_else(finite)
}

pub fn time(text: &str) -> Option<i64> {
    leading_time(text).filter(|(_, rest)| rest.is_empty()).map(|(micros, _)| micros)
}

pub fn timestamp(text: &str) -> Option<i64> {
    moment(text, |rest| rest.is_empty().then_some(0))
}

pub fn instant(text: &str) -> Option<i64> {
    moment(text, |rest| offset(rest.trim_start()))
}

fn moment(text: &str, offset: impl Fn(&str) -> Option<i64>) -> Option<i64> {
    if let Some(sign) = infinity(text) {
        return Some(i64::from(sign) * i64::MAX);
    }
    let (days, rest) = leading_date(text)?;
    let (time, rest) = rest.strip_prefix(['T', 't', ' ']).map_or(Some((0, rest)), leading_time)?;
    (i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(time - offset(rest)? * SECOND)).try_into().ok()
}

/// Months, days and nanoseconds, of `P1Y2M3DT4H5M6.7S` or of `1 year 2 months 3 days 04:05:06.7`.
pub fn interval(text: &str) -> Option<(i32, i32, i64)> {
    let mut parts = Vec::new();
    if let Some(rest) = text.strip_prefix('P') {
        let (date, time) = rest.split_once('T').unwrap_or((rest, ""));
        for (half, month_or_minute) in [(date, "mon"), (time, "minute")] {
            for part in half.split_inclusive(|c: char| c.is_ascii_uppercase()) {
                let (number, unit) = part.split_at_checked(part.len() - 1)?;
                parts.push((number, if unit == "M" { month_or_minute } else { unit }));
            }
        }
    } else {
        let mut words = text.split(' ');
        while let Some(word) = words.next() {
            parts.push((word, if word.contains(':') { ":" } else { words.next()?.trim_end_matches('s') }));
        }
    }
    let (mut months, mut days, mut micros) = (0, 0, 0);
    for &(number, unit) in &parts {
        let whole = |number: &str| number.parse::<i64>().ok().map(i128::from);
        match unit {
            "Y" | "year" => months += whole(number)? * 12,
            "mon" | "month" => months += whole(number)?,
            "W" | "week" => days += whole(number)? * 7,
            "D" | "day" => days += whole(number)?,
            "H" | "hour" => micros += whole(number)? * 3_600_000_000,
            "minute" => micros += whole(number)? * 60_000_000,
            "S" | "second" => micros += Digits::parse(number)?.scaled(24, 6)?,
            ":" => {
                let (hours, rest) = number.split_at(number.find(':')?);
                let rest = past_the_hour(rest).filter(|(_, rest)| rest.is_empty())?.0;
                micros += whole(hours)? * 3_600_000_000 + i128::from(if hours.starts_with('-') { -rest } else { rest });
            }
            _ => return None,
        }
    }
    let nanos = micros.checked_mul(1000).filter(|_| !parts.is_empty())?;
    Some((months.try_into().ok()?, days.try_into().ok()?, nanos.try_into().ok()?))
}

pub fn date_text(days: i32) -> String {
    match days {
        i32::MAX => "infinity".into(),
        _ if days <= -i32::MAX => "-infinity".into(),
        _ => calendar::date_text(days),
    }
}

/// With as many digits as it needs, and its point.
fn fraction(nanos: u128) -> String {
    format!(".{:09}", nanos % 1_000_000_000).trim_end_matches('0').trim_end_matches('.').into()
}

pub fn time_text(nanos: i128) -> String {
    let (sign, nanos) = (if nanos < 0 { "-" } else { "" }, nanos.unsigned_abs());
    let seconds = nanos / 1_000_000_000;
    format!("{sign}{:02}:{:02}:{:02}{}", seconds / 3600, seconds / 60 % 60, seconds % 60, fraction(nanos))
}

pub fn timestamp_text(micros: i64, zone: &str) -> String {
    if micros.unsigned_abs() == i64::MAX as u64 {
        return calendar::instant_text(micros);
    }
    let date = calendar::date_text(micros.div_euclid(MICROS_PER_DAY) as i32);
    format!("{date}T{}{zone}", time_text(i128::from(micros.rem_euclid(MICROS_PER_DAY)) * 1000))
}

pub fn interval_text(months: i32, days: i32, nanos: i64) -> String {
    let (sign, nanos) = (if nanos < 0 { "-" } else { "" }, nanos.unsigned_abs());
    format!("P{months}M{days}DT{sign}{}{}S", nanos / 1_000_000_000, fraction(nanos.into()))
}
