//! The type and rendering of scalars.

use super::*;

/// The type of the column that holds these values, and its cells.
fn column(values: &[&str]) -> String {
    let lines = split(values);
    let cells = lines[1..].iter().map(|line| line.split_once(':').unwrap().1);
    format!("{}:{}", &lines[0]["orders(id, doc ".len()..lines[0].len() - 1], String::from_iter(cells))
}

#[test]
fn a_number_takes_the_narrowest_exact_type() {
    assert_eq!(column(&["9007199254740993", "-0", "1e3", "1.5E1"]), "bigint: 9007199254740993 0 1000 15");
    assert_eq!(column(&["-9223372036854775808"]), "bigint: -9223372036854775808");
    assert_eq!(column(&["9223372036854775808"]), "decimal(38, 0): 9223372036854775808");
    assert_eq!(column(&["1.0"]), "decimal(38, 1): 1.0");
    assert_eq!(column(&["1e-38"]), format!("decimal(38, 38): 0.{:038}", 1));
    assert_eq!(column(&["-1e38"]), format!("numeric: -1{:038}", 0));
}

#[test]
fn a_number_too_large_to_write_out_is_text() {
    assert_eq!(column(&["1e999999999", "-1E-99999999999999999999"]), "text: 1e999999999 -1E-99999999999999999999");
    assert!(column(&[&"9".repeat(140_000)]).starts_with("text: 999"));
}

#[test]
fn a_column_widens_to_hold_all_its_values() {
    assert_eq!(column(&["1", "-0.5", "2.25"]), "decimal(38, 2): 1.00 -0.50 2.25");
    assert_eq!(column(&["1234567890", "1e-29"]), format!("numeric: 1234567890 0.{:029}", 1));
    assert_eq!(column(&["-0", "1e3", "1.50", "-0.0", "true", r#""-0""#]), "text: 0 1000 1.50 0.0 true -0");
    assert_eq!(column(&["false", "1"]), "text: false 1");
}

#[test]
fn escapes_are_decoded() {
    assert_eq!(column(&[r#""a\u0000b\ud83d\ude00\"\\\/\b\f\n\r\té""#]), "text: a\0b😀\"\\/\x08\x0c\n\r\té");
}
