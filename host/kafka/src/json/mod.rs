//! JSON as Kafka Connect's `JsonConverter` writes it.
//!
//! Only Tailrace's own messages are read back, so the reader expects each field in its place and no white space. That
//! spares it a search for names, and lets it skip a schema by its length.

mod schema;

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use schema::frame;
use serde::Serialize;

use crate::envelope::{OPERATIONS, Syntax};

pub struct Json;

impl Syntax for Json {
    const NULL: &'static [u8] = b"null";
    const SOME: &'static [u8] = b"";

    #[inline]
    fn put_mark(mark: &str, out: &mut Vec<u8>) {
        out.extend_from_slice(mark.as_bytes());
    }

    #[inline]
    fn put_boolean(value: bool, out: &mut Vec<u8>) {
        put(value, out);
    }

    #[inline]
    fn put_long(value: i64, out: &mut Vec<u8>) {
        put(value, out);
    }

    #[inline]
    fn put_float(value: f32, out: &mut Vec<u8>) {
        if value.is_finite() { put(value, out) } else { Self::put_double(value.into(), out) }
    }

    #[inline]
    fn put_double(value: f64, out: &mut Vec<u8>) {
        match value {
            f64::INFINITY => put("Infinity", out),
            f64::NEG_INFINITY => put("-Infinity", out),
            _ if value.is_nan() => put("NaN", out),
            _ => put(value, out),
        }
    }

    #[inline]
    fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
        Self::put_short(out, |out| {
            let at = out.len();
            out.resize(at + bytes.len().div_ceil(3) * 4, 0);
            BASE64_STANDARD.encode_slice(bytes, &mut out[at..]).expect("there is room");
        });
    }

    #[inline]
    fn put_text(text: &[u8], out: &mut Vec<u8>) {
        // With no early exit, so that it is vectorised.
        match text.iter().fold(false, |escapes, &byte| escapes | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
            true => put(str::from_utf8(text).expect("Arrow has checked its text"), out),
            false => Self::put_short(out, |out| out.extend_from_slice(text)),
        }
    }

    /// Here the text may be of any length.
    #[inline]
    fn put_short(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        out.push(b'"');
        write(out);
        out.push(b'"');
    }

    #[inline]
    fn put_operation(place: usize, out: &mut Vec<u8>) {
        Self::put_short(out, |out| out.extend_from_slice(OPERATIONS[place].1.as_bytes()));
    }

    fn put_array<T>(
        elements: impl ExactSizeIterator<Item = T>,
        out: &mut Vec<u8>,
        mut put: impl FnMut(T, &mut Vec<u8>),
    ) {
        out.push(b'[');
        for (place, element) in elements.enumerate() {
            out.extend((place > 0).then_some(b','));
            put(element, out);
        }
        out.push(b']');
    }

    #[inline]
    fn get_mark(mark: &str, input: &mut &[u8]) -> Option<()> {
        input.strip_prefix(mark.as_bytes()).map(|rest| *input = rest)
    }

    #[inline]
    fn get_is_some(input: &mut &[u8]) -> Option<bool> {
        Some(Self::get_mark("null", input).is_none())
    }

    #[inline]
    fn get_boolean(input: &mut &[u8]) -> Option<bool> {
        Self::get_mark("true", input).map(|()| true).or_else(|| Self::get_mark("false", input).map(|()| false))
    }

    #[inline]
    fn get_long(input: &mut &[u8]) -> Option<i64> {
        let is_negative = Self::get_mark("-", input).is_some();
        let (mut size, mut len) = (0_u64, 0);
        // So many digits cannot overflow, and what follows a number is checked.
        for digit in input.iter().take(19).take_while(|byte| byte.is_ascii_digit()) {
            (size, len) = (size * 10 + u64::from(digit - b'0'), len + 1);
        }
        input.split_off(..len)?.first()?;
        if is_negative { 0_i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
    }

    #[inline]
    fn get_float(input: &mut &[u8]) -> Option<f32> {
        get_real(input)
    }

    #[inline]
    fn get_double(input: &mut &[u8]) -> Option<f64> {
        get_real(input)
    }

    #[inline]
    fn get_bytes<'a: 's, 's>(input: &mut &'a [u8], scratch: &'s mut Vec<u8>) -> Option<&'s [u8]> {
        if Self::get_mark(r#""""#, input).is_some() {
            return Some(&[]);
        }
        scratch.clear();
        BASE64_STANDARD.decode_vec(get_plain(input)?, scratch).ok()?;
        Some(scratch)
    }

    #[inline]
    fn get_text<'a: 's, 's>(input: &mut &'a [u8], scratch: &'s mut Vec<u8>) -> Option<&'s [u8]> {
        Self::get_mark("\"", input)?;
        scratch.clear();
        loop {
            let plain = input.split_off(..memchr::memchr2(b'"', b'\\', input)?)?;
            let is_last = *input.split_off_first()? == b'"';
            if is_last && scratch.is_empty() {
                return Some(plain);
            }
            scratch.extend_from_slice(plain);
            if is_last {
                return Some(scratch);
            }
            scratch.push(get_escaped(input)?);
        }
    }

    #[inline]
    fn get_operation(input: &mut &[u8]) -> Option<usize> {
        let symbol = get_plain(input)?;
        OPERATIONS.iter().position(|(_, known)| known.as_bytes() == symbol)
    }

    fn get_array(input: &mut &[u8], mut get: impl FnMut(&mut &[u8]) -> Option<()>) -> Option<()> {
        Self::get_mark("[", input)?;
        let mut separator = "";
        while Self::get_mark("]", input).is_none() {
            Self::get_mark(std::mem::replace(&mut separator, ","), input)?;
            get(input)?;
        }
        Some(())
    }

    fn label(place: usize, name: &str) -> String {
        format!("{}{}:", if place > 0 { "," } else { "" }, serde_json::Value::from(name))
    }
}

#[inline]
fn put(value: impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("a vector takes any value that has only strings as keys");
}

/// A string that has no escapes.
#[inline]
fn get_plain<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    Json::get_mark("\"", input)?;
    let text = input.split_off(..memchr::memchr(b'"', input)?)?;
    input.split_off_first().map(|_| text)
}

/// What follows a backslash. Only ASCII is ever escaped.
#[inline]
fn get_escaped(input: &mut &[u8]) -> Option<u8> {
    match *input.split_off_first()? {
        byte @ (b'"' | b'\\') => Some(byte),
        b'b' => Some(0x08),
        b'f' => Some(0x0c),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        b'u' => u8::from_str_radix(str::from_utf8(input.split_off(..4)?).ok()?, 16).ok().filter(u8::is_ascii),
        _ => None,
    }
}

/// A number, or the string that names one which is not finite.
#[inline]
fn get_real<T: FromStr>(input: &mut &[u8]) -> Option<T> {
    let text = match input.first()? {
        b'"' => get_plain(input)?,
        _ => input.split_off(..input.iter().position(|byte| matches!(byte, b',' | b'}' | b']'))?)?,
    };
    str::from_utf8(text).ok()?.parse().ok()
}
