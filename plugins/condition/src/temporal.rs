//! Dates, timestamps and intervals as integers that sort as they do. Dates and timestamps share one scale,
//! microseconds since 1970, so they compare with each other.

use tailrace_plugin::{Date, Interval, Timestamp};

const DAY: i128 = 86_400_000_000;
const INFINITY: i128 = i128::MAX;

pub fn date_order(days: i32) -> i128 {
    if Date::from_days(days).is_finite() { i128::from(days) * DAY } else { INFINITY * i128::from(days.signum()) }
}

pub fn timestamp_order(micros: i64) -> i128 {
    if Timestamp::from_micros(micros).is_finite() { micros.into() } else { INFINITY * i128::from(micros.signum()) }
}

pub fn interval_order(bytes: [u8; 16]) -> i128 {
    Interval::from_bytes(bytes).total_nanos()
}
