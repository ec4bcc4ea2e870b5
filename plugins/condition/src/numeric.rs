//! The order of floats and of numbers of any size. In both, as in Postgres, NaN equals itself and is above the rest.

use std::borrow::Cow;
use std::cmp::Ordering;

use common::parse;
use tailrace_plugin::Scalar;

use crate::operand::{Operand, Scope, Strings, Values};

/// Strings that hold plain digits, `NaN`, `Infinity` or `-Infinity`.
#[derive(Clone, PartialEq)]
pub struct Numeric(pub Strings);

impl Operand for Numeric {
    type Value<'a> = Exact<'a>;

    fn map<'a, T>(&'a self, scope: Scope<'a>, step: impl Fn(Option<Exact<'a>>) -> Option<T>) -> Values<T> {
        self.0.map(scope, |digits| step(digits.map(Exact::new)))
    }

    fn constant(&self) -> Option<Exact<'_>> {
        self.0.constant().map(Exact::new)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    NegativeInfinity,
    Negative,
    Zero,
    Positive,
    Infinity,
    NotANumber,
}

#[derive(PartialEq, Eq)]
pub struct Exact<'a> {
    class: Class,
    whole_digits: usize,
    /// With no sign, and no zero or point that does not change the value.
    magnitude: Cow<'a, [u8]>,
}

impl<'a> Exact<'a> {
    fn new(text: Cow<'a, [u8]>) -> Self {
        let start = text.iter().take_while(|byte| matches!(byte, b'-' | b'0')).count();
        let point = text.iter().position(|&byte| byte == b'.').unwrap_or(text.len());
        let end =
            point + text[point..].iter().rposition(|byte| !matches!(byte, b'0' | b'.')).map_or(0, |last| last + 1);
        let class = match &*text {
            b"NaN" => Class::NotANumber,
            b"Infinity" => Class::Infinity,
            b"-Infinity" => Class::NegativeInfinity,
            _ if start == end => Class::Zero,
            [b'-', ..] => Class::Negative,
            _ => Class::Positive,
        };
        let magnitude = match text {
            Cow::Borrowed(text) => text[start..end].into(),
            Cow::Owned(text) => text[start..end].to_vec().into(),
        };
        Self { class, whole_digits: point - start, magnitude }
    }
}

impl Ord for Exact<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.class.cmp(&other.class).then_with(|| {
            let size = (self.whole_digits, &self.magnitude).cmp(&(other.whole_digits, &other.magnitude));
            if self.class == Class::Negative { size.reverse() } else { size }
        })
    }
}

impl PartialOrd for Exact<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A decimal in plain digits.
pub fn digits(unscaled: i128, scale: u8) -> Vec<u8> {
    let scale = usize::from(scale);
    let mut text = format!("{unscaled:0width$}", width = scale + 2).into_bytes();
    text.insert(text.len() - scale, b'.');
    text
}

/// An integer that sorts as the float does, with both zeros equal.
pub fn float_order(float: f64) -> i128 {
    let magnitude = i128::from(float.abs().to_bits());
    match float.partial_cmp(&0.0) {
        None => i128::MAX,
        Some(Ordering::Less) => -magnitude,
        Some(_) => magnitude,
    }
}

/// The [`float_order`] of the nearest float of this type. `None` where rounding would reach zero or infinity.
pub fn parse_float(digits: &[u8], width: Scalar) -> Option<i128> {
    let text = str::from_utf8(digits).ok()?;
    let float = if width == Scalar::Float32 { parse::float::<f32>(text)?.into() } else { parse::float(text)? };
    Some(float_order(float))
}
