//! From a cell's text to the bytes of its type. A value that would change does not fit.

use base64::prelude::{BASE64_STANDARD, Engine};
use tailrace_core::{Scalar, Type};

use crate::number::Digits;
use crate::record::{Cell, Form};
use crate::{json, temporal};

/// Where values go, in the manner of a `CellsBuilder`.
pub trait Out {
    fn value(&mut self, bytes: &[u8]);
    fn null_element(&mut self);
    fn null_cell(&mut self);
    fn end_list(&mut self);
}

/// Bytes that are equal just when the cells are.
impl Out for Vec<u8> {
    fn value(&mut self, bytes: &[u8]) {
        self.push(0);
        self.extend_from_slice(&bytes.len().to_le_bytes());
        self.extend_from_slice(bytes);
    }

    fn null_element(&mut self) {
        self.push(1);
    }

    fn null_cell(&mut self) {
        self.push(2);
    }

    fn end_list(&mut self) {
        self.push(3);
    }
}

#[derive(Clone, Copy)]
pub struct Decoder {
    pub ty: Type,
    /// Debezium puts a document inside a string, and counts a date in days.
    pub is_of_events: bool,
}

impl Decoder {
    /// Spreadsheets that quote all fields write `""` for a number that is not there.
    pub fn is_null(self, cell: &Cell) -> bool {
        match cell {
            Cell::Value(Form::Field, text) => {
                (self.ty.list || !matches!(self.ty.scalar, Scalar::Text | Scalar::Bytes))
                    && text.trim_ascii().is_empty()
            }
            Cell::Value(..) => false,
            _ => true,
        }
    }

    pub fn decode(self, cell: &Cell, out: &mut impl Out) -> Option<()> {
        match cell {
            Cell::Value(form, text) if !self.is_null(cell) && !self.ty.list => self.scalar(*form, text, out)?,
            Cell::Value(form, text) if !self.is_null(cell) => {
                for element in json::elements(text).or_else(|| sql_list(text).filter(|_| *form == Form::Field))? {
                    match element {
                        Cell::Value(form, text) => self.scalar(form, &text, out)?,
                        _ => out.null_element(),
                    }
                }
                out.end_list();
            }
            _ => out.null_cell(),
        }
        Some(())
    }

    fn scalar(self, form: Form, whole: &str, out: &mut impl Out) -> Option<()> {
        let text = whole.trim_ascii();
        let integer = || text.parse::<i64>().ok().or_else(|| Digits::parse(text)?.scaled(19, 0)?.try_into().ok());
        // A number that is too large parses as infinity, and one that is too small as zero.
        let is_in_range = |float: f64| match float {
            0.0 => text.bytes().take_while(|byte| !b"eE".contains(byte)).all(|byte| !matches!(byte, b'1'..=b'9')),
            _ => float.is_finite() || !text.bytes().any(|byte| byte.is_ascii_digit()),
        };
        match self.ty.scalar {
            Scalar::Text => out.value(whole.as_bytes()),
            Scalar::Boolean => out.value(&[boolean(text)?.into()]),
            Scalar::Int16 => out.value(&i16::try_from(integer()?).ok()?.to_ne_bytes()),
            Scalar::Int32 => out.value(&i32::try_from(integer()?).ok()?.to_ne_bytes()),
            Scalar::Int64 => out.value(&integer()?.to_ne_bytes()),
            Scalar::Float32 => out.value(&text.parse::<f32>().ok().filter(|&n| is_in_range(n.into()))?.to_ne_bytes()),
            Scalar::Float64 => out.value(&text.parse::<f64>().ok().filter(|&n| is_in_range(n))?.to_ne_bytes()),
            Scalar::Decimal { precision, scale } => {
                out.value(&Digits::parse(text)?.scaled(precision, scale)?.to_ne_bytes())
            }
            Scalar::Numeric if matches!(text, "NaN" | "Infinity" | "-Infinity") => out.value(text.as_bytes()),
            Scalar::Numeric => out.value(Digits::parse(text)?.text().as_bytes()),
            Scalar::Bytes if form == Form::Field => out.value(&sql_bytes(whole)?),
            Scalar::Bytes => out.value(&BASE64_STANDARD.decode(text).ok()?),
            Scalar::Date if form == Form::Literal && self.is_of_events => {
                out.value(&text.parse::<i32>().ok()?.max(-i32::MAX).to_ne_bytes())
            }
            Scalar::Date => out.value(&temporal::date(text)?.to_ne_bytes()),
            Scalar::Time => out.value(&temporal::time(text)?.to_ne_bytes()),
            Scalar::Timestamp => out.value(&temporal::timestamp(text)?.to_ne_bytes()),
            Scalar::TimestampTz => out.value(&temporal::instant(text)?.to_ne_bytes()),
            Scalar::Interval => {
                let (months, days, nanos) = temporal::interval(text)?;
                out.value(&[&months.to_ne_bytes()[..], &days.to_ne_bytes(), &nanos.to_ne_bytes()].concat());
            }
            Scalar::Uuid => out.value(uuid::Uuid::try_parse(text).ok()?.as_bytes()),
            Scalar::Json if form == Form::String && !self.is_of_events => out.value(&serde_json::to_vec(whole).ok()?),
            Scalar::Json => out.value((form == Form::Literal || json::is_valid(whole)).then_some(whole.as_bytes())?),
        }
        Some(())
    }

    /// What a value that does not fit should look like.
    pub fn expectation(self) -> &'static str {
        match self.ty.scalar {
            _ if self.ty.list => "a JSON array of such values",
            Scalar::Boolean => "true or false",
            Scalar::Int16 | Scalar::Int32 | Scalar::Int64 => "a whole number in its range, with no separators",
            Scalar::Float32 | Scalar::Float64 | Scalar::Decimal { .. } | Scalar::Numeric => {
                "a number within its size, with a point for decimals and no other separator"
            }
            Scalar::Bytes => "base64, or in CSV a \\x before each byte that is in hex",
            Scalar::Date => "such as 2001-12-31",
            Scalar::Time => "such as 23:59:59.999999",
            Scalar::Timestamp => "such as 2001-12-31T23:59:59.999999, with no zone",
            Scalar::TimestampTz => "such as 2001-12-31T23:59:59.999999Z, with Z or an offset",
            Scalar::Interval => "such as P1Y2M3DT4H5M6.7S",
            Scalar::Uuid => "32 hex digits",
            Scalar::Json | Scalar::Text => "valid JSON within the limit on nesting",
        }
    }
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_among(["true", "t", "yes", "y", "1"])
        .then_some(true)
        .or_else(|| is_among(["false", "f", "no", "n", "0"]).then_some(false))
}

/// As DuckDB prints bytes. Postgres's one `\x` before all would read as other bytes, so it is refused.
fn sql_bytes(text: &str) -> Option<Vec<u8>> {
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if text.strip_prefix("\\x").is_some_and(|hex| hex.len() > 2 && hex.len().is_multiple_of(2) && is_hex(hex)) {
        return None;
    }
    let mut runs = text.split("\\x");
    let mut bytes = runs.next()?.as_bytes().to_vec();
    for run in runs {
        let (hex, rest) = run.split_at_checked(2).filter(|(hex, _)| is_hex(hex))?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

/// As DuckDB prints a list: `[a, 'b, c', NULL]`.
fn sql_list(text: &str) -> Option<Vec<Cell<'_>>> {
    let (mut rest, mut cells) = (text.strip_prefix('[')?.strip_suffix(']')?, Vec::new());
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('\'') {
            let (mut chars, mut value) = (quoted.chars(), String::new());
            while let Some(c) = Some(chars.next()?).filter(|&c| c != '\'') {
                value.push(if c == '\\' { chars.next()? } else { c });
            }
            cells.push(Cell::Value(Form::Field, value.into()));
            rest = chars.as_str();
        } else {
            let value;
            (value, rest) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            cells.push(if value == "NULL" { Cell::Null } else { Cell::Value(Form::Field, value.into()) });
        }
        rest = if rest.is_empty() { rest } else { rest.strip_prefix(',')?.trim_start() };
    }
    Some(cells)
}
