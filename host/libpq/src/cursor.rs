//! Reads the fields of a message. Each method returns `None` for bytes that are cut short.

use crate::binary::EPOCH_MICROS;

pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Microseconds since 1970.
    pub fn time(&mut self) -> Option<i64> {
        (self.u64()? as i64).checked_add(EPOCH_MICROS)
    }

    /// A length and that many bytes, or -1 for NULL.
    #[inline]
    pub fn nullable(&mut self) -> Option<Option<&'a [u8]>> {
        match self.u32()? {
            u32::MAX => Some(None),
            len => self.take(len as usize).map(Some),
        }
    }

    pub fn name(&mut self) -> Option<&'a str> {
        let name = std::ffi::CStr::from_bytes_until_nul(self.0).ok()?.to_str().ok()?;
        self.take(name.len() + 1).map(|_| name)
    }
}
