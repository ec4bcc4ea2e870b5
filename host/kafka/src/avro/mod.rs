//! Avro's binary encoding.

mod schema;

pub use schema::{fingerprinted, schema};

use crate::envelope::Syntax;

pub struct Avro;

impl Syntax for Avro {
    /// The branches of `["null", T]`.
    const NULL: &'static [u8] = &[0];
    const SOME: &'static [u8] = &[2];

    #[inline]
    fn put_mark(_: &str, _: &mut Vec<u8>) {}

    #[inline]
    fn put_boolean(value: bool, out: &mut Vec<u8>) {
        out.push(value.into());
    }

    #[inline]
    fn put_long(value: i64, out: &mut Vec<u8>) {
        let mut rest = (value << 1 ^ value >> 63) as u64;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    #[inline]
    fn put_float(value: f32, out: &mut Vec<u8>) {
        out.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_double(value: f64, out: &mut Vec<u8>) {
        out.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
        Self::put_long(bytes.len() as i64, out);
        out.extend_from_slice(bytes);
    }

    #[inline]
    fn put_text(text: &[u8], out: &mut Vec<u8>) {
        Self::put_bytes(text, out);
    }

    /// Its length takes one byte.
    #[inline]
    fn put_short(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let at = out.len();
        out.push(0);
        write(out);
        out[at] = ((out.len() - at - 1) * 2) as u8;
    }

    #[inline]
    fn put_operation(place: usize, out: &mut Vec<u8>) {
        Self::put_long(place as i64, out);
    }

    fn put_array<T>(
        elements: impl ExactSizeIterator<Item = T>,
        out: &mut Vec<u8>,
        mut put: impl FnMut(T, &mut Vec<u8>),
    ) {
        if elements.len() > 0 {
            Self::put_long(elements.len() as i64, out);
            elements.for_each(|element| put(element, out));
        }
        out.push(0);
    }

    #[inline]
    fn get_mark(_: &str, _: &mut &[u8]) -> Option<()> {
        Some(())
    }

    #[inline]
    fn get_is_some(input: &mut &[u8]) -> Option<bool> {
        match input.split_off(..1)? {
            Self::NULL => Some(false),
            Self::SOME => Some(true),
            _ => None,
        }
    }

    #[inline]
    fn get_boolean(input: &mut &[u8]) -> Option<bool> {
        input.split_off_first().map(|&byte| byte != 0)
    }

    #[inline]
    fn get_long(input: &mut &[u8]) -> Option<i64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *input.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value >> 1) as i64 ^ -((value & 1) as i64));
            }
        }
        None
    }

    #[inline]
    fn get_float(input: &mut &[u8]) -> Option<f32> {
        input.split_off(..4)?.try_into().ok().map(f32::from_le_bytes)
    }

    #[inline]
    fn get_double(input: &mut &[u8]) -> Option<f64> {
        input.split_off(..8)?.try_into().ok().map(f64::from_le_bytes)
    }

    #[inline]
    fn get_bytes<'a: 's, 's>(input: &mut &'a [u8], _: &'s mut Vec<u8>) -> Option<&'s [u8]> {
        let len: usize = Self::get_long(input)?.try_into().ok()?;
        input.split_off(..len)
    }

    #[inline]
    fn get_text<'a: 's, 's>(input: &mut &'a [u8], scratch: &'s mut Vec<u8>) -> Option<&'s [u8]> {
        Self::get_bytes(input, scratch)
    }

    #[inline]
    fn get_operation(input: &mut &[u8]) -> Option<usize> {
        Self::get_long(input)?.try_into().ok()
    }

    fn get_array(input: &mut &[u8], mut get: impl FnMut(&mut &[u8]) -> Option<()>) -> Option<()> {
        while let count @ 1.. = u64::try_from(Self::get_long(input)?).ok()? {
            (0..count).try_for_each(|_| get(input))?;
        }
        Some(())
    }

    fn label(_: usize, _: &str) -> String {
        String::new()
    }
}
