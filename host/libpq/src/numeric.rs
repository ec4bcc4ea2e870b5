//! Postgres's `numeric`: a sign, and digits in base 10,000 of which the first has the place value 10,000^`weight`.

use crate::binary::{MALFORMED, Unfit};

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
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
