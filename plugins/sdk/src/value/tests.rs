use std::fmt::{Debug, Display};
use std::str::FromStr;

use super::*;
use crate::DecimalSize;

fn value<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().expect(text)
}

/// Each case is `written => shown`, or text that shows as itself. Both forms of display must parse back.
fn check<T: FromStr<Err: Debug> + Display + Debug + PartialEq>(cases: &[&str], refused: &[&str]) {
    for case in cases {
        let (written, shown) = case.split_once(" => ").unwrap_or((case, case));
        let read: T = value(written);
        assert_eq!(read.to_string(), shown);
        assert_eq!([value::<T>(shown), value(&format!("{read:#}"))].each_ref(), [&read; 2]);
    }
    for text in refused.iter().chain(&["", "é", "-"]) {
        assert!(text.parse::<T>().is_err(), "{text}");
    }
}

#[test]
fn text_is_that_of_postgres() {
    check::<Decimal>(&["-0.05", "1.50", " 1e3 => 1000", &"9".repeat(38)], &["NaN", "1e38", "1e-39"]);
    check::<Date>(
        &["2000-2-29 => 2000-02-29", "-0043-03-15 => 0044-03-15 BC", "0001-01-01 BC", "5874897-12-31", "-infinity"],
        &["1900-02-29", "0000-01-01", "2020-13-01", "2020-00-10", "2020-01-00", "2020-01-01 00:00", "9999999-01-01"],
    );
    check::<Time>(
        &["24:00 => 24:00:00", "01:02:03.040000000 => 01:02:03.04"],
        &["24:00:01", "1:60", "0:00:00.0000001"],
    );
    check::<Timestamp>(
        &["1969-12-31T23:59:59.999999 => 1969-12-31 23:59:59.999999", "4713-01-01 12:00:00 BC", "Infinity => infinity"],
        &["2020-01-01 00:00Z", "300000-01-01"],
    );
    check::<TimestampTz>(
        &["1900-01-01 00:00:00+00:19:32 => 1899-12-31 23:40:28+00", "0044-03-15 12:00:00+00 BC", "-infinity"],
        &["2020-01-01 00:00+16"],
    );
    check::<Interval>(
        &["14 Months 1 week => 1 year 2 mons 7 days", "-1 days +02:03:00.5", "1 day -100:00:00", "0 days => 00:00:00"],
        &["1", "3000000000 days"],
    );
    check::<Uuid>(&["{023E4567e89b12d3a456026614174000} => 023e4567-e89b-12d3-a456-026614174000"], &["123e4567"]);
    check::<Json>(&[r#"{"a": 1.0}"#], &["{} x"]);
    assert_eq!(format!("{:#}", value::<TimestampTz>("2020-01-31 01:00+01")), "2020-01-31T00:00:00Z");
}

#[test]
fn the_calendar_holds_over_the_whole_range() {
    let known = ["1970-01-01", "2000-03-01", "0001-01-01"].map(value::<Date>);
    assert_eq!(known.map(|date| (date.days(), date.weekday().unwrap())), [(0, 4), (11_017, 3), (-719_162, 1)]);
    for date in (-i32::MAX..=i32::MAX).step_by(1_000_003).chain([1 - i32::MAX, i32::MAX - 1]).map(Date::from_days) {
        assert_eq!(value::<Date>(&date.to_string()), date);
    }
    for timestamp in [1 - i64::MAX, -1, i64::MAX - 1].map(Timestamp::from_micros) {
        assert_eq!(value::<Timestamp>(&timestamp.to_string()), timestamp);
    }
    assert_eq!(Timestamp::from_micros(i64::MAX - 1).checked_add_micros(1), None);
    assert_eq!(Date::INFINITY.checked_add_days(-1), Some(Date::INFINITY));
    let interval = Interval { months: -1, days: 2, nanos: -3 };
    assert_eq!(Interval::from_bytes(interval.to_bytes()), interval);
}

#[test]
fn decimals_are_exact_across_scales() {
    let d = value::<Decimal>;
    let ascending = ["-1e37", "-1.5", "-1e-38", "0", "1e-38", "0.99", "1", "3000000000.5", "1e37"].map(d);
    for (a, b) in (0..9).flat_map(|a| (0..9).map(move |b| (a, b))) {
        assert_eq!(ascending[a].cmp(&ascending[b]), a.cmp(&b));
    }
    assert_eq!(std::collections::HashSet::from(["1.5", "1.50"].map(d)).len(), 1);
    let results = [
        (d("0.1").checked_sub(d("0.25")), "-0.15"),
        (d("1.10").checked_mul(d("-2.5")), "-2.750"),
        (d("-2").checked_div(d("0.3"), 3), "-6.667"),
        (d("1.0999").checked_div(d("2"), 1), "0.5"),
        (d("8e37").checked_div(d("9e37"), 4), "0.8889"),
        (d("-2.5").round(0), "-3"),
        (d("1.50").rescale(1), "1.5"),
    ];
    for (result, expected) in results {
        assert_eq!(result.unwrap().to_string(), expected);
    }
    assert_eq!([d("9e37").checked_add(d("1e37")), d("1").checked_div(d("0"), 2), d("1.25").rescale(1)], [None; 3]);
    let size = DecimalSize { precision: 3, scale: 2 };
    assert_eq!(["9.9", "10"].map(|text| d(text).unscaled_in(size)), [Some(990), None]);
    assert_eq!(["0.1", "1e-30"].map(|text| d(text).to_f64()), [0.1, 1e-30]);
}

#[test]
fn a_decimal_is_deserialized_only_where_its_digits_are_known() {
    let json = Json::new(r#"[["0.12345678901234567890", -7, 19.99], 0.12345678901234567890]"#).unwrap();
    let (known, rounded): ([Decimal; 3], Json) = json.parse().unwrap();
    assert_eq!(known, ["0.1234567890123456789", "-7", "19.99"].map(value));
    assert!(rounded.parse::<Decimal>().unwrap_err().contains("quotes"));
}
