//! The narrowest type that holds all of a column's values as they are.

use tailrace_core::Scalar;

use crate::number::{Digits, are_digits};
use crate::record::Form;
use crate::{json, temporal};

const BOOLEAN: u16 = 1;
const INTEGER: u16 = 1 << 1;
const DECIMAL: u16 = 1 << 2;
/// Such as `1,5` or `1,234.50`.
const COMMAS: u16 = 1 << 3;
const DATE: u16 = 1 << 4;
const TIMESTAMP: u16 = 1 << 5;
const INSTANT: u16 = 1 << 6;
const NESTED: u16 = 1 << 7;
const STRING: u16 = 1 << 8;
const TEXT: u16 = 1 << 9;

#[derive(Default)]
pub struct Guess {
    /// A bit for each kind of value seen.
    kinds: u16,
    has_fields: bool,
    whole_digits: usize,
    scale: usize,
    first_comma: u64,
    /// The line of a field that made text of a column of numbers or dates, as a row of totals or an `n/a` does.
    pub stray: Option<u64>,
}

impl Guess {
    pub fn see(&mut self, form: Form, text: &str, line: u64) {
        self.has_fields |= form == Form::Field;
        // It is NULL in a column of any type but text, so it speaks for none.
        if form == Form::Field && text.trim_ascii().is_empty() {
            return;
        }
        let kind = match (form, text.as_bytes().first()) {
            _ if self.kinds & TEXT != 0 => TEXT,
            (Form::String, _) => STRING,
            (Form::Literal, Some(b't' | b'f')) => BOOLEAN,
            (Form::Literal, Some(b'{' | b'[')) => NESTED,
            (Form::Literal, _) => self.number(text),
            (Form::Field, _) if is_plain_number(text) => self.number(text),
            (Form::Field, Some(b'{' | b'[')) if json::is_valid(text) => NESTED,
            (Form::Field, Some(b'0'..=b'9' | b'-')) => date_or_commas(text),
            (Form::Field, _) if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => BOOLEAN,
            (Form::Field, _) => TEXT,
        };
        if kind == COMMAS && self.kinds & COMMAS == 0 {
            self.first_comma = line;
        }
        if kind == TEXT && self.kinds != 0 && self.kinds & (TEXT | NESTED) == 0 && !are_digits(text) {
            self.stray = Some(line);
        }
        self.kinds |= kind;
    }

    fn number(&mut self, text: &str) -> u16 {
        let Some(digits) = Digits::parse(text) else { return TEXT };
        self.whole_digits = self.whole_digits.max(digits.whole.len());
        self.scale = self.scale.max(digits.fraction.len());
        if text.parse::<i64>().is_ok() { INTEGER } else { DECIMAL }
    }

    /// The error is the line of a number whose comma could mean two things.
    pub fn scalar(&self, is_of_events: bool) -> Result<Scalar, u64> {
        let are_all = |kinds: u16| self.kinds != 0 && self.kinds & !kinds == 0;
        Ok(match self.kinds {
            BOOLEAN => Scalar::Boolean,
            INTEGER => Scalar::Int64,
            DATE => Scalar::Date,
            TIMESTAMP => Scalar::Timestamp,
            INSTANT => Scalar::TimestampTz,
            NESTED => Scalar::Json,
            // The two widths that targets store, so that the type seldom changes as the file grows.
            _ if are_all(INTEGER | DECIMAL) => match self.whole_digits + self.scale {
                0..=18 => Scalar::Decimal { precision: 18, scale: self.scale as u8 },
                19..=38 => Scalar::Decimal { precision: 38, scale: self.scale as u8 },
                _ => Scalar::Numeric,
            },
            _ if are_all(INTEGER | DECIMAL | COMMAS) => return Err(self.first_comma),
            kinds if kinds & NESTED != 0 && !self.has_fields && !(is_of_events && kinds & STRING != 0) => Scalar::Json,
            _ => Scalar::Text,
        })
    }
}

/// Written as a number would be printed, so that nothing is lost: not `007`, `+1`, `-0`, `1.` or `1E5`.
fn is_plain_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    let has_plain_end = rest.is_empty() || rest.strip_prefix('.').is_some_and(|end| !end.is_empty() && are_digits(end));
    has_plain_end && !whole.is_empty() && (whole == "0" || !whole.starts_with('0')) && text != "-0"
}

/// For a field that starts like a number and is not a plain one.
fn date_or_commas(text: &str) -> u16 {
    let has_year = text.split_once('-').is_some_and(|(year, _)| year.len() == 4);
    let mut groups = text.strip_prefix('-').unwrap_or(text).split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']);
    if has_year && temporal::date(text).is_some() {
        DATE
    } else if has_year && temporal::instant(text).is_some() {
        INSTANT
    } else if has_year && temporal::timestamp(text).is_some() {
        TIMESTAMP
    } else if text.contains(',') && groups.all(|group| !group.is_empty() && are_digits(group)) {
        COMMAS
    } else {
        TEXT
    }
}
