use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Neg;

use super::Text;
use crate::{DecimalSize, Number};

const MAX_DIGITS: u8 = 38;

static POWERS: [i128; MAX_DIGITS as usize + 1] = {
    let (mut powers, mut exponent) = ([1; _], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// An exact number of at most 38 digits. It keeps its scale, and compares by value: 1.5 equals 1.50.
///
/// Arithmetic gives `None` where the result needs more digits. Rounding takes halves away from zero, as Postgres does.
#[derive(Clone, Copy, Default)]
pub struct Decimal {
    pub(crate) unscaled: i128,
    pub(crate) scale: u8,
}

impl Decimal {
    pub const ZERO: Self = Self { unscaled: 0, scale: 0 };

    /// 1.50 is `new(150, 2)`.
    #[inline]
    pub fn new(unscaled: i128, scale: u8) -> Option<Self> {
        (scale <= MAX_DIGITS && has_at_most(unscaled, MAX_DIGITS)).then_some(Self { unscaled, scale })
    }

    pub const fn unscaled(self) -> i128 {
        self.unscaled
    }

    /// How many digits follow the point.
    pub const fn scale(self) -> u8 {
        self.scale
    }

    /// The same value at another scale. `None` if that would lose a digit.
    #[inline]
    pub fn rescale(self, scale: u8) -> Option<Self> {
        if scale == self.scale { Some(self) } else { self.round(scale).filter(|rounded| *rounded == self) }
    }

    /// The nearest value with this scale.
    pub fn round(self, scale: u8) -> Option<Self> {
        match scale.checked_sub(self.scale) {
            Some(places) => Self::new(shift(self.unscaled, places)?, scale),
            None => Self::new(divide(self.unscaled, shift(1, self.scale - scale)?, 0)?, scale),
        }
    }

    /// What a column of this size holds for the value. `None` if that would lose a digit.
    #[inline]
    pub fn unscaled_in(self, size: DecimalSize) -> Option<i128> {
        Some(self.rescale(size.scale)?.unscaled).filter(|&unscaled| has_at_most(unscaled, size.precision))
    }

    /// With no zeros at the end of its fraction.
    pub fn normalize(mut self) -> Self {
        while self.scale > 0 && self.unscaled % 10 == 0 {
            self = Self { unscaled: self.unscaled / 10, scale: self.scale - 1 };
        }
        self
    }

    pub const fn abs(self) -> Self {
        Self { unscaled: self.unscaled.abs(), ..self }
    }

    /// The sum has the larger of the scales.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let (a, b) = (shift(self.unscaled, scale - self.scale)?, shift(other.unscaled, scale - other.scale)?);
        Self::new(a.checked_add(b)?, scale)
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    /// The product has the sum of the scales.
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        Self::new(self.unscaled.checked_mul(other.unscaled)?, self.scale + other.scale)
    }

    /// The quotient, rounded to `scale`. `None` also for a divisor of zero.
    pub fn checked_div(self, divisor: Self, scale: u8) -> Option<Self> {
        let reached = scale.checked_add(divisor.scale)?;
        let unscaled = match reached.checked_sub(self.scale) {
            Some(places) => divide(self.unscaled, divisor.unscaled, places)?,
            // Digits beyond the one that decides the rounding do not matter.
            None => divide(self.unscaled.checked_div(divisor.unscaled)?, shift(1, self.scale - reached)?, 0)?,
        };
        Self::new(unscaled, scale)
    }

    /// `None` unless the value is a whole number in range.
    pub fn to_i64(self) -> Option<i64> {
        self.rescale(0)?.unscaled.try_into().ok()
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        // Where both floats are exact, their quotient is rounded only once.
        if self.scale <= 22 && self.unscaled.unsigned_abs() < 1 << f64::MANTISSA_DIGITS {
            return self.unscaled as i64 as f64 / POWERS[usize::from(self.scale)] as f64;
        }
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// `finer` has the larger scale.
    #[inline(always)]
    fn cmp_to_finer(&self, finer: &Self) -> Ordering {
        // What overflows is further from zero than any decimal.
        let shifted = shift(self.unscaled, finer.scale - self.scale);
        shifted.map_or_else(|| self.unscaled.cmp(&0), |unscaled| unscaled.cmp(&finer.unscaled))
    }
}

#[inline]
fn has_at_most(unscaled: i128, digits: u8) -> bool {
    POWERS.get(usize::from(digits)).is_none_or(|&limit| unscaled.unsigned_abs() < limit as u128)
}

#[inline]
fn shift(unscaled: i128, places: u8) -> Option<i128> {
    let power = *POWERS.get(usize::from(places))?;
    match i32::try_from(unscaled) {
        // WebAssembly multiplies 128 bits in software.
        Ok(small) if places <= 9 => Some((i64::from(small) * power as i64).into()),
        _ => unscaled.checked_mul(power),
    }
}

/// `dividend * 10^places / divisor`, rounded. Long division, because the product may not fit where the quotient does.
fn divide(dividend: i128, divisor: i128, places: u8) -> Option<i128> {
    let (size, by) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    let (mut quotient, mut rest) = (size.checked_div(by)?, size % by);
    for _ in 0..places {
        let step = rest;
        (quotient, rest) = (quotient.checked_mul(10)?, 0);
        for _ in 0..10 {
            rest += step;
            if rest >= by {
                (quotient, rest) = (quotient.checked_add(1)?, rest - by);
            }
        }
    }
    let rounded = i128::try_from(quotient.checked_add((rest * 2 >= by).into())?).ok()?;
    Some(if (dividend < 0) == (divisor < 0) { rounded } else { -rounded })
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match self.scale.cmp(&other.scale) {
            Ordering::Equal => self.unscaled.cmp(&other.unscaled),
            Ordering::Less => self.cmp_to_finer(other),
            Ordering::Greater => other.cmp_to_finer(self).reverse(),
        }
    }
}

impl PartialOrd for Decimal {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { unscaled, scale } = self.normalize();
        (unscaled, scale).hash(state);
    }
}

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self { unscaled: -self.unscaled, ..self }
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Decimal {
            fn from(integer: $integer) -> Self {
                Self { unscaled: integer.into(), scale: 0 }
            }
        }
    )*};
}

from_integers!(i16, i32, i64, u32, u64);

impl Text for Decimal {
    const EXPECTED: &str = "a number of at most 38 digits, such as 10.50";

    fn read(text: &str) -> Option<Self> {
        let number = Number::parse(text)?;
        Self::new(number.unscaled(number.scale())?, number.scale().try_into().ok()?)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (size, scale) = (self.unscaled.unsigned_abs(), usize::from(self.scale));
        let (sign, one) = (if self.unscaled < 0 { "-" } else { "" }, POWERS[scale] as u128);
        if scale == 0 { write!(f, "{sign}{size}") } else { write!(f, "{sign}{}.{:0scale$}", size / one, size % one) }
    }
}
