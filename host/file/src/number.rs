//! Decimal text, read without rounding.

use std::borrow::Cow;

/// Bounds what an exponent or a scale can make of a short text.
const MOST_DIGITS: usize = 16_384;

/// A number without an exponent.
pub struct Digits<'a> {
    pub is_negative: bool,
    /// Without leading zeros.
    pub whole: Cow<'a, str>,
    pub fraction: Cow<'a, str>,
}

pub fn are_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

impl<'a> Digits<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (is_negative, text) = (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text));
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let this = Self { is_negative, whole: whole.trim_start_matches('0').into(), fraction: fraction.into() };
        if rest.is_empty() { Some(this) } else { this.shifted(rest.strip_prefix(['e', 'E'])?.parse().ok()?) }
    }

    /// Times ten to the power of `exponent`.
    fn shifted(self, exponent: i32) -> Option<Self> {
        let by = Some(exponent.unsigned_abs() as usize).filter(|&by| by <= MOST_DIGITS)?;
        let (all, point) = match exponent {
            0.. => (format!("{}{:0<by$}", self.whole, self.fraction), self.whole.len() + by),
            _ => (format!("{:0>by$}{}", self.whole, self.fraction), self.whole.len().saturating_sub(by)),
        };
        let (whole, fraction) = (all[..point].trim_start_matches('0').to_string(), all[point..].to_string());
        Some(Self { is_negative: self.is_negative, whole: whole.into(), fraction: fraction.into() })
    }

    /// The number times ten to the power of `scale`, if that is whole and has at most `precision` digits.
    pub fn scaled(&self, precision: u8, scale: u8) -> Option<i128> {
        let (kept, lost) = self.fraction.split_at(self.fraction.len().min(scale.into()));
        if self.whole.len() + usize::from(scale) > precision.into() || lost.bytes().any(|digit| digit != b'0') {
            return None;
        }
        let digits = self.whole.bytes().chain(kept.bytes()).fold(0, |n, digit| n * 10 + i128::from(digit - b'0'));
        let magnitude = digits * 10i128.pow(u32::from(scale) - kept.len() as u32);
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    pub fn text(&self) -> String {
        let is_zero = self.whole.is_empty() && self.fraction.bytes().all(|digit| digit == b'0');
        let sign = if self.is_negative && !is_zero { "-" } else { "" };
        format!("{sign}{:0>1}{}{}", self.whole, if self.fraction.is_empty() { "" } else { "." }, self.fraction)
    }
}

/// The text of an integer in big-endian two's complement, over ten to the power of `scale`.
pub fn unscale(bytes: &[u8], scale: i32) -> Option<String> {
    const LIMB: u64 = 1_000_000_000;
    let is_negative = *bytes.first().filter(|_| bytes.len() <= MOST_DIGITS / 2)? >= 0x80;
    let mut limbs = Vec::new();
    let mut multiply_and_add = |factor, mut carry: u64| {
        for limb in &mut limbs {
            carry += *limb * factor;
            (*limb, carry) = (carry % LIMB, carry / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
    };
    bytes.iter().for_each(|&byte| multiply_and_add(256, if is_negative { !byte } else { byte }.into()));
    multiply_and_add(1, is_negative.into());
    let whole: String = limbs.iter().rev().map(|limb| format!("{limb:09}")).collect();
    Some(Digits { is_negative, whole: whole.into(), fraction: "".into() }.shifted(scale.checked_neg()?)?.text())
}
