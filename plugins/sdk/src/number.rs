//! Numbers in text, read without passing through a float.

use std::fmt::{self, Write};

/// A finite number as SQL and JSON write it, such as `-1.50e3`. It displays in plain digits, as `numeric` needs,
/// and keeps the zeros that end its fraction, as Postgres does.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Number<'a> {
    /// Enough for any float, while a few bytes cannot stand for a gigabyte of zeros.
    pub const MAX_EXPONENT: i64 = 1000;

    /// `None` if this is no number, or its exponent is beyond [`MAX_EXPONENT`](Self::MAX_EXPONENT) either way.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (whole, rest) = leading_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        let exponent = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse().ok()? };
        let valid = whole.len() + fraction.len() > 0 && (-Self::MAX_EXPONENT..=Self::MAX_EXPONENT).contains(&exponent);
        valid.then_some(Self { negative: text.starts_with('-'), whole, fraction, exponent })
    }

    /// How many digits follow the point.
    pub fn scale(&self) -> usize {
        (self.fraction.len() as i64 - self.exponent).max(0) as usize
    }

    /// How many digits precede the point, leading zeros aside.
    pub fn whole_digits(&self) -> usize {
        self.digits().position(|digit| digit != 0).map_or(0, |zeros| (self.point() - zeros as i64).max(0) as usize)
    }

    /// The value in a `decimal(38, scale)`, if that holds all its digits.
    pub fn unscaled(&self, scale: usize) -> Option<i128> {
        if self.scale() > scale || self.whole_digits() + scale > 38 {
            return None;
        }
        let written = self.digits().fold(0, |value, digit| value * 10 + i128::from(digit));
        let zeros = scale as i64 + self.exponent - self.fraction.len() as i64;
        let magnitude = (0..zeros).fold(written, |value, _| value * 10);
        Some(if self.negative { -magnitude } else { magnitude })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    /// Where the point falls, counted from the first digit written.
    fn point(&self) -> i64 {
        self.whole.len() as i64 + self.exponent
    }

    /// The digit at a place counted likewise, which may lie outside those written.
    fn digit(&self, place: i64) -> char {
        let written = usize::try_from(place).ok().and_then(|place| match place.checked_sub(self.whole.len()) {
            None => self.whole.as_bytes().get(place),
            Some(place) => self.fraction.as_bytes().get(place),
        });
        written.map_or('0', |&digit| digit.into())
    }
}

impl fmt::Display for Number<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.negative && self.digits().any(|digit| digit != 0) {
            f.write_char('-')?;
        }
        let point = self.point();
        for place in point - self.whole_digits().max(1) as i64..point + self.scale() as i64 {
            if place == point {
                f.write_char('.')?;
            }
            f.write_char(self.digit(place))?;
        }
        Ok(())
    }
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_digits_are_those_of_postgres() {
        let written = ["-0", "-0.0", "1.0", "1e3", "1.50E+1", "-12e-4", "007.10", ".5", "+5.", "0e9", "0.01e2"];
        let plain = ["0", "0.0", "1.0", "1000", "15.0", "-0.0012", "7.10", "0.5", "5", "0", "1"];
        assert_eq!(written.map(|text| Number::parse(text).unwrap().to_string()), plain);
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "-", ".", "e3", "1e", "1.2.3", "--1", "1 ", "NaN", "1e1001", "1e-9223372036854775808"] {
            assert!(Number::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_decimal_holds_every_digit_or_is_refused() {
        let unscaled = |text, scale| Number::parse(text).unwrap().unscaled(scale);
        assert_eq!(unscaled("-1.5", 3), Some(-1500));
        assert_eq!(unscaled("0e1000", 38), Some(0));
        assert_eq!(unscaled("1e37", 0), Some(10i128.pow(37)));
        assert_eq!(unscaled("1e37", 1), None);
        assert_eq!(unscaled("1.25", 1), None);
    }
}
