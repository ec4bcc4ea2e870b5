//! Postgres's `numeric`: a sign, and digits in base 10,000 of which the first has the place value 10,000^`weight`.

use crate::binary::{MALFORMED, Unfit};

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const MINUS_INFINITY: u16 = 0xF000;

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut i = 1;
    while i < powers.len() {
        powers[i] = powers[i - 1] * 10;
        i += 1;
    }
    powers
};

pub struct Numeric<'a> {
    weight: i32,
    sign: u16,
    /// The decimal places that Postgres shows.
    places: usize,
    digits: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, Unfit> {
        let ([_count, weight, sign, places, digits @ ..], []) = bytes.as_chunks() else { return Err(MALFORMED) };
        let (sign, places) = (u16::from_be_bytes(*sign), u16::from_be_bytes(*places).into());
        Ok(Self { weight: i16::from_be_bytes(*weight).into(), sign, places, digits })
    }

    /// The value times 10^`scale`, which is whole for a column of that scale.
    pub fn unscaled(&self, scale: u8) -> Result<i128, Unfit> {
        if !matches!(self.sign, POSITIVE | NEGATIVE) {
            return Err("NaN");
        }
        let mut sum: i128 = 0;
        for (digit, place) in self.digits.iter().zip(0..) {
            let (digit, exponent) = (u16::from_be_bytes(*digit), 4 * (self.weight - place) + i32::from(scale));
            let power = *POWERS_OF_TEN.get(exponent.unsigned_abs() as usize).ok_or(MALFORMED)?;
            let term = match exponent {
                0.. => power.checked_mul(digit.into()),
                -3..0 if digit.is_multiple_of(power as u16) => Some((digit / power as u16).into()),
                _ => None,
            };
            sum = term.and_then(|term| sum.checked_add(term)).ok_or(MALFORMED)?;
        }
        Ok(if self.sign == NEGATIVE { -sum } else { sum })
    }

    /// Just as Postgres prints it.
    pub fn text(&self) -> Vec<u8> {
        let mut text = match self.sign {
            POSITIVE => Vec::new(),
            NEGATIVE => b"-".to_vec(),
            INFINITY => return b"Infinity".to_vec(),
            MINUS_INFINITY => return b"-Infinity".to_vec(),
            _ => return b"NaN".to_vec(),
        };
        let decimals = |place: i32| {
            let digit = usize::try_from(place).ok().and_then(|place| self.digits.get(place));
            let digit = digit.map_or(0, |digit| u16::from_be_bytes(*digit));
            [1000, 100, 10, 1].map(|unit| b'0' + (digit / unit % 10) as u8)
        };
        let before = text.len();
        text.extend((0..=self.weight).flat_map(decimals).skip_while(|&digit| digit == b'0'));
        if text.len() == before {
            text.push(b'0');
        }
        if self.places > 0 {
            text.push(b'.');
            text.extend((self.weight + 1..).flat_map(decimals).take(self.places));
        }
        text
    }
}

fn write_header(count: usize, weight: i16, sign: u16, places: u16, out: &mut Vec<u8>) {
    [count as u16, weight as u16, sign, places].iter().for_each(|word| out.extend_from_slice(&word.to_be_bytes()));
}

/// Appends `unscaled` / 10^`scale`.
#[inline]
pub fn write_decimal(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    // Dividing 128 bits is slow, and seldom needed.
    let split = |number: u128, unit: u64| match u64::try_from(number) {
        Ok(number) => ((number / unit).into(), (number % unit) as u16),
        Err(_) => (number / u128::from(unit), (number % u128::from(unit)) as u16),
    };
    let (mut digits, mut count, mut rest) = ([0_u16; 11], 0, unscaled.unsigned_abs());
    if !scale.is_multiple_of(4) {
        let unit = 10_u16.pow((scale % 4).into());
        (rest, digits[0]) = split(rest, unit.into());
        (digits[0], count) = (digits[0] * (10_000 / unit), 1);
    }
    while rest > 0 {
        (rest, digits[count]) = split(rest, 10_000);
        count += 1;
    }
    let weight = count as i16 - 1 - i16::from(scale.div_ceil(4));
    write_header(count, weight, if unscaled < 0 { NEGATIVE } else { POSITIVE }, scale.into(), out);
    digits[..count].iter().rev().for_each(|digit| out.extend_from_slice(&digit.to_be_bytes()));
}

/// Appends a number that is given as `Numeric::text` gives it.
pub fn write_digits(text: &[u8], out: &mut Vec<u8>) -> Result<(), Unfit> {
    let (sign, digits) = match text {
        b"NaN" => (NAN, &[][..]),
        b"Infinity" => (INFINITY, &[][..]),
        b"-Infinity" => (MINUS_INFINITY, &[][..]),
        [b'-', digits @ ..] => (NEGATIVE, digits),
        digits => (POSITIVE, digits),
    };
    let point = digits.iter().position(|&byte| byte == b'.');
    let (whole, fraction) = point.map_or((digits, &[][..]), |point| (&digits[..point], &digits[point + 1..]));
    if !whole.iter().chain(fraction).all(u8::is_ascii_digit) {
        return Err(MALFORMED);
    }
    if whole.len() > 131_072 || fraction.len() > 16_383 {
        return Err("a number with over 131072 digits before its point or 16383 after");
    }
    let (before, after) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    write_header(before + after, (before as i32 - 1) as i16, sign, fraction.len() as u16, out);
    let value = |group: &[u8]| group.iter().fold(0, |sum, digit| sum * 10 + u16::from(digit - b'0'));
    let padded = fraction.chunks(4).map(|group| value(group) * 10_u16.pow(4 - group.len() as u32));
    whole.rchunks(4).rev().map(value).chain(padded).for_each(|digit| out.extend_from_slice(&digit.to_be_bytes()));
    Ok(())
}
