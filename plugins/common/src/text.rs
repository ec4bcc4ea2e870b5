//! Values as Postgres's `::text` writes them, in the UTC zone. Different values of a type never share a text.

use std::fmt::{Display, LowerExp, Write};
use std::ops::Range;

use tailrace_plugin::{
    Cells, ColumnType, Date, Decimal, Failure, Interval, Scalar, Time, Timestamp, TimestampTz, Uuid,
};

/// A column of text in one buffer, so that a row costs no allocation.
pub struct Texts {
    data: String,
    spans: Vec<Option<Range<u32>>>,
}

impl Texts {
    /// `write` appends the text of a value that is not NULL.
    pub fn write<T>(values: impl Iterator<Item = Option<T>>, mut write: impl FnMut(T, &mut String)) -> Self {
        let mut data = String::with_capacity(values.size_hint().0 * 16);
        let mut span = |value| {
            let start = data.len() as u32;
            write(value, &mut data);
            start..data.len() as u32
        };
        Self { spans: values.map(|value| value.map(&mut span)).collect(), data }
    }

    /// The text of each cell. Given the scalar type of a list column, that of each element.
    pub fn of(cells: &Cells, ColumnType { scalar, is_list }: ColumnType) -> Result<Self, Failure> {
        let elements = match scalar {
            Scalar::Boolean if is_list => Self::write(cells.booleans()?, |v, out| out.push(if v { 't' } else { 'f' })),
            Scalar::Boolean => Self::write(cells.booleans()?, display),
            Scalar::Int16 => Self::write(cells.int16s()?, display),
            Scalar::Int32 => Self::write(cells.int32s()?, display),
            Scalar::Int64 => Self::write(cells.int64s()?, display),
            Scalar::Float32 => Self::write(cells.float32s()?, |value, out| float(value, f32::DIGITS, out)),
            Scalar::Float64 => Self::write(cells.float64s()?, |value, out| float(value, f64::DIGITS, out)),
            Scalar::Decimal(size) => shown(cells.decimals()?, |unscaled| Decimal::new(unscaled, size.scale)),
            Scalar::Numeric | Scalar::Text | Scalar::Json => Self::write(cells.texts()?, |v, out| out.push_str(v)),
            Scalar::Bytes => Self::write(cells.bytes()?, |bytes, out| {
                out.push_str("\\x");
                hex(bytes, out);
            }),
            Scalar::Date => shown(cells.int32s()?, |days| Some(Date::from_days(days))),
            Scalar::Time => shown(cells.int64s()?, Time::from_micros),
            Scalar::Timestamp => shown(cells.int64s()?, |micros| Some(Timestamp::from_micros(micros))),
            Scalar::TimestampTz => shown(cells.int64s()?, |micros| Some(TimestampTz::from_micros(micros))),
            Scalar::Interval => shown(cells.fixed()?, |bytes| Some(Interval::from_bytes(bytes))),
            Scalar::Uuid => shown(cells.fixed()?, |bytes| Some(Uuid::from_bytes(bytes))),
        };
        Ok(if is_list { Self::write(cells.lists()?, |list, out| elements.write_list(list, out)) } else { elements })
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        self.text(self.spans.get(index)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&str>> {
        self.spans.iter().map(|span| self.text(span))
    }

    pub fn cells(self) -> Cells {
        Cells::from_text(self.data, self.spans.into_iter().map(|span| Some(span?.len())))
    }

    #[inline]
    fn text(&self, span: &Option<Range<u32>>) -> Option<&str> {
        span.as_ref().map(|span| &self.data[span.start as usize..span.end as usize])
    }

    fn write_list(&self, list: Range<usize>, out: &mut String) {
        const SPECIAL: [char; 11] = ['"', '\\', '{', '}', ',', ' ', '\t', '\n', '\r', '\x0b', '\x0c'];
        out.push('{');
        for index in list.clone() {
            out.extend((index > list.start).then_some(','));
            match self.get(index) {
                Some(text) if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(SPECIAL) => {
                    let escaped = |c| matches!(c, '"' | '\\').then_some('\\').into_iter().chain([c]);
                    out.extend(['"'].into_iter().chain(text.chars().flat_map(escaped)).chain(['"']));
                }
                plain => out.push_str(plain.unwrap_or("NULL")),
            }
        }
        out.push('}');
    }
}

fn shown<S, T: Display>(stored: impl Iterator<Item = Option<S>>, value: impl Fn(S) -> Option<T>) -> Texts {
    Texts::write(stored.map(|stored| value(stored?)), display)
}

pub fn display(value: impl Display, out: &mut String) {
    // A `String` takes all that it is given.
    let _ = write!(out, "{value}");
}

pub fn hex(bytes: &[u8], out: &mut String) {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().for_each(|byte| out.extend([digit(byte >> 4), digit(byte & 15)]));
}

/// The shortest digits that read back, with an exponent where `%g` would have one.
fn float(value: impl Display + LowerExp, precision: u32, out: &mut String) {
    let start = out.len();
    display(format_args!("{value:e}"), out);
    let exponent = out[start..].split_once('e').and_then(|(digits, power)| Some((digits.len(), power.parse().ok()?)));
    match exponent {
        None if out.ends_with("inf") => out.replace_range(out.len() - 3.., "Infinity"),
        None => {}
        Some((_, power)) if (-4..precision as i32).contains(&power) => {
            out.truncate(start);
            display(value, out);
        }
        Some((length, power)) => {
            out.truncate(start + length);
            display(format_args!("e{power:+03}"), out);
        }
    }
}
