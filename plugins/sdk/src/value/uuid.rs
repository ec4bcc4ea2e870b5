use std::fmt;

use super::Text;

/// Sixteen bytes, ordered as they are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid([u8; 16]);

impl Uuid {
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    pub const fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    pub const fn version(self) -> u8 {
        self.0[6] >> 4
    }
}

impl Text for Uuid {
    const EXPECTED: &str = "a UUID such as 123e4567-e89b-12d3-a456-426614174000";

    fn read(text: &str) -> Option<Self> {
        let text = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
        let digits = text.chars().filter(|&digit| digit != '-');
        let value = digits.clone().try_fold(0, |value, digit| Some(value << 4 | u128::from(digit.to_digit(16)?)))?;
        (digits.count() == 32).then_some(Self(value.to_be_bytes()))
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let value = u128::from_be_bytes(self.0);
        let [a, b, c, d] = [96, 80, 64, 48].map(|shift| (value >> shift) as u32);
        write!(f, "{a:08x}-{:04x}-{:04x}-{:04x}-{:012x}", b as u16, c as u16, d as u16, value as u64 & 0xffff_ffff_ffff)
    }
}
