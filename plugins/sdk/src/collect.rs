//! Building a column, by collecting `Option`s into [`Cells`].

use std::borrow::Cow;

use crate::Cells;
use crate::wit::{self, Values};

/// Gathers the validity bits of values as they pass. Only a NULL costs more than counting.
#[derive(Default)]
pub(crate) struct Validity {
    /// Empty until the first NULL. All other bits are set, ahead of their values.
    bits: Vec<u8>,
    length: usize,
}

impl Validity {
    #[inline]
    pub fn push(&mut self, is_valid: bool) {
        if !is_valid {
            clear(&mut self.bits, self.length);
        }
        self.length += 1;
    }

    /// Gives what fills the value's slot.
    #[inline]
    fn note<T: Default>(&mut self, value: Option<T>) -> T {
        self.push(value.is_some());
        value.unwrap_or_default()
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn finish(mut self) -> wit::Validity {
        if self.bits.is_empty() {
            return None;
        }
        self.bits.resize(self.length.div_ceil(8), u8::MAX);
        if !self.length.is_multiple_of(8) {
            self.bits[self.length / 8] &= (1 << (self.length % 8)) - 1;
        }
        Some(self.bits)
    }
}

fn clear(bits: &mut Vec<u8>, index: usize) {
    if bits.len() <= index / 8 {
        bits.resize(index / 4 + 1, u8::MAX);
    }
    bits[index / 8] &= !(1 << (index % 8));
}

macro_rules! collect {
    ($($value:ty => |$slots:ident| $values:expr;)*) => {$(
        impl<'a> FromIterator<Option<$value>> for Cells {
            fn from_iter<I: IntoIterator<Item = Option<$value>>>(cells: I) -> Self {
                let mut validity = Validity::default();
                let $slots = cells.into_iter().map(|cell| validity.note(cell));
                Self(wit::Cells { values: $values, valid: validity.finish(), lists: None })
            }
        }
    )*};
}

collect! {
    bool => |slots| Values::Booleans(slots.map(u8::from).collect());
    i16 => |slots| Values::Int16s(slots.collect());
    i32 => |slots| Values::Int32s(slots.collect());
    i64 => |slots| Values::Int64s(slots.collect());
    f32 => |slots| Values::Float32s(slots.collect());
    f64 => |slots| Values::Float64s(slots.collect());
    i128 => |slots| Values::Fixed(slots.map(i128::to_le_bytes).collect::<Vec<_>>().into_flattened());
    [u8; 16] => |slots| Values::Fixed(slots.collect::<Vec<_>>().into_flattened());
    &'a str => |slots| strings(slots, |text| text.as_bytes());
    Cow<'a, str> => |slots| strings(slots, |text| text.as_bytes());
    String => |slots| strings(slots, String::as_bytes);
    &'a [u8] => |slots| strings(slots, |bytes| bytes);
    Vec<u8> => |slots| strings(slots, Vec::as_slice);
    // A text in three parts, which need not be joined first.
    [&'a str; 3] => |slots| written(slots, |[start, middle, end], data| {
        append_any(data, start);
        append_any(data, middle);
        append_any(data, end);
    });
}

fn strings<T>(slots: impl Iterator<Item = T>, bytes: impl Fn(&T) -> &[u8]) -> Values {
    written(slots, |slot, data| append(data, bytes(&slot)))
}

fn written<T>(slots: impl Iterator<Item = T>, write: impl Fn(T, &mut Vec<u8>)) -> Values {
    let mut data = Vec::with_capacity(slots.size_hint().0 * 16);
    let ends = slots.map(|slot| {
        write(slot, &mut data);
        data.len() as u32
    });
    Values::Strings(wit::Strings { offsets: [0].into_iter().chain(ends).collect(), data })
}

/// A copy of unknown length is a call out of WebAssembly, which costs more than a short value's two overlapping words.
#[inline(always)]
pub(crate) fn append(data: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(data: &mut Vec<u8>, bytes: &[u8]) {
        let last_at = data.len() + bytes.len() - N;
        data.extend_from_slice(&bytes[..N]);
        data.truncate(last_at);
        data.extend_from_slice(&bytes[bytes.len() - N..][..N]);
    }
    match bytes.len() {
        4..=8 => both_ends::<4>(data, bytes),
        9..=16 => both_ends::<8>(data, bytes),
        _ => data.extend_from_slice(bytes),
    }
}

/// In WebAssembly, even a copy of nothing is a call.
#[inline(always)]
fn append_any(data: &mut Vec<u8>, part: &str) {
    if !part.is_empty() {
        append(data, part.as_bytes());
    }
}

impl Cells {
    /// Makes a text column of `text` with no copy, by cutting it into cells of the given lengths in bytes. `None` is
    /// a NULL cell. What is left over is dropped.
    pub fn from_text(text: String, lengths: impl IntoIterator<Item = Option<usize>>) -> Self {
        let ((offsets, valid), mut data) = (offsets(lengths), text.into_bytes());
        data.truncate(offsets[offsets.len() - 1] as usize);
        Self(wit::Cells { values: Values::Strings(wit::Strings { offsets, data }), valid, lists: None })
    }

    /// Makes a list column, by grouping these values into cells of the given lengths. `None` is a NULL cell.
    pub fn into_lists(mut self, lengths: impl IntoIterator<Item = Option<usize>>) -> Self {
        let (offsets, valid) = offsets(lengths);
        self.0.lists = Some(wit::Lists { offsets, valid });
        self
    }
}

fn offsets(lengths: impl IntoIterator<Item = Option<usize>>) -> (Vec<u32>, wit::Validity) {
    let (mut validity, mut end) = (Validity::default(), 0);
    let ends = lengths.into_iter().map(|length| {
        end += validity.note(length) as u32;
        end
    });
    ([0].into_iter().chain(ends).collect(), validity.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validity_is_least_significant_bit_first_and_absent_without_nulls() {
        let cells: Cells = (0..10).map(|n: i64| (n != 1 && n != 8).then_some(n)).collect();
        assert_eq!(cells.0.valid, Some(vec![0b1111_1101, 0b10]));
        assert_eq!(Cells::from_iter([Some(1i64)]).0.valid, None);
    }

    #[test]
    fn each_view_reads_what_was_collected() {
        macro_rules! check {
            ($($view:ident: $value:expr),*) => {$(
                let values = [None, Some($value), None, Some($value)];
                assert!(Cells::from_iter(values).$view().unwrap().eq(values), stringify!($view));
            )*};
        }
        check!(booleans: true, int16s: -1i16, int32s: -1i32, int64s: -1i64, float32s: 0.5f32, float64s: 0.5f64);
        check!(decimals: -150i128, fixed: [7u8; 16], texts: "né", bytes: &[0xffu8, 0][..]);
    }

    #[test]
    fn text_of_any_length_is_copied_whole() {
        let texts = (0..20).map(|length| Some(&"abcdefghijklmnopqrst"[..length]));
        assert!(Cells::from_iter(texts.clone()).texts().unwrap().eq(texts));
    }

    #[test]
    fn text_may_come_in_parts_or_in_one_piece() {
        let expected = Cells::from_iter([Some("né"), None, Some(""), Some("abc")]);
        assert_eq!(Cells::from_iter([Some(["n", "", "é"]), None, Some([""; 3]), Some(["a", "b", "c"])]), expected);
        assert_eq!(Cells::from_text("néabcd".into(), [Some(3), None, Some(0), Some(3)]), expected);
    }

    #[test]
    fn the_wrong_view_is_a_failure() {
        let cells = Cells::from_iter([Some(vec![0xff])]);
        assert!(cells.int64s().is_err() && cells.texts().is_err() && cells.lists().is_err());
    }

    #[test]
    fn a_null_list_differs_from_a_null_element() {
        let cells = Cells::from_iter([None, Some(2i32)]).into_lists([Some(2), None, Some(0)]);
        assert!(cells.lists().unwrap().eq([Some(0..2), None, Some(2..2)]));
        assert_eq!([0, 1, 2].map(|row| cells.is_null(row)), [false, true, false]);
    }
}
