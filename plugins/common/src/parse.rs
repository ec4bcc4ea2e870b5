//! Reads text as a type. The forms are fewer than Postgres's and mean the same, but what it would round is refused.

use std::str::FromStr;

use tailrace_plugin::{
    Cells, ColumnType, Date, DecimalSize, Interval, Json, Number, Scalar, Time, Timestamp, TimestampTz, Uuid,
};

/// The texts of a column that is to be read.
pub struct Elements<T> {
    column_type: ColumnType,
    texts: Vec<Option<T>>,
    /// Of each cell of a list column.
    lengths: Vec<Option<usize>>,
}

impl<T: AsRef<str>> Elements<T> {
    pub fn new(column_type: ColumnType) -> Self {
        Self { column_type, texts: Vec::new(), lengths: Vec::new() }
    }

    pub fn push_null(&mut self) {
        if self.column_type.is_list { self.lengths.push(None) } else { self.texts.push(None) }
    }

    /// Adds a cell: a list's elements, or the one value of any other type.
    pub fn push(&mut self, elements: impl IntoIterator<Item = Option<T>>) {
        let start = self.texts.len();
        self.texts.extend(elements);
        if self.column_type.is_list {
            self.lengths.push(Some(self.texts.len() - start));
        }
    }

    /// The error is the first row that the type does not hold.
    pub fn parse(self) -> Result<Cells, usize> {
        let values = self.values();
        if !self.column_type.is_list {
            return values;
        }
        let ends = self.lengths.iter().scan(0, |end, length| {
            *end += length.unwrap_or(0);
            Some(*end)
        });
        Ok(values.map_err(|element| ends.take_while(|&end| end <= element).count())?.into_lists(self.lengths))
    }

    fn values(&self) -> Result<Cells, usize> {
        match self.column_type.scalar {
            Scalar::Boolean => self.each(boolean),
            Scalar::Int16 => self.each(integer::<i16>),
            Scalar::Int32 => self.each(integer::<i32>),
            Scalar::Int64 => self.each(integer::<i64>),
            Scalar::Float32 => self.each(float::<f32>),
            Scalar::Float64 => self.each(float::<f64>),
            Scalar::Decimal(size) => self.each(|text| unscaled(text, size)),
            Scalar::Numeric => self.each(plain_digits),
            Scalar::Text => self.each(Some),
            Scalar::Bytes => self.each(bytes),
            Scalar::Date => self.each(|text| text.parse().ok().map(Date::days)),
            Scalar::Time => self.each(|text| text.parse().ok().map(Time::micros)),
            Scalar::Timestamp => self.each(|text| text.parse().ok().map(Timestamp::micros)),
            Scalar::TimestampTz => self.each(|text| text.parse().ok().map(TimestampTz::micros)),
            Scalar::Interval => self.each(|text| text.parse().ok().map(Interval::to_bytes)),
            Scalar::Uuid => self.each(|text| text.parse().ok().map(Uuid::to_bytes)),
            Scalar::Json => self.each(|text| Json::new(text).is_ok().then_some(text)),
        }
    }

    fn each<'a, V>(&'a self, read: impl Fn(&'a str) -> Option<V>) -> Result<Cells, usize>
    where
        Cells: FromIterator<Option<V>>,
    {
        let texts = self.texts.iter().enumerate();
        texts.map(|(index, text)| text.as_ref().map(|text| read(text.as_ref()).ok_or(index)).transpose()).collect()
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim_ascii()));
    let is_true = is_among(["true", "t", "yes", "y", "on", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "off", "0"])).then_some(is_true)
}

/// Also takes `1.0` and `1e3`.
fn integer<T: FromStr + TryFrom<i128>>(text: &str) -> Option<T> {
    text.parse().ok().or_else(|| unscaled(text, DecimalSize { precision: 38, scale: 0 })?.try_into().ok())
}

fn unscaled(text: &str, size: DecimalSize) -> Option<i128> {
    let (number, scale) = (Number::parse(text.trim_ascii())?, usize::from(size.scale));
    if number.whole_digits() + scale > size.precision.into() {
        None
    } else if number.scale() > scale {
        Number::parse(number.to_string().trim_end_matches('0'))?.unscaled(scale)
    } else {
        number.unscaled(scale)
    }
}

/// The nearest float. `None` where rounding would reach zero or infinity.
pub fn float<T: FromStr + Copy + Into<f64>>(text: &str) -> Option<T> {
    let float: T = text.trim_ascii().parse().ok()?;
    let has_size = || text.chars().take_while(|c| !matches!(c, 'e' | 'E')).any(|c| matches!(c, '1'..='9'));
    let is_out_of_range = (float.into() == 0.0 || float.into().is_infinite()) && has_size();
    (!is_out_of_range).then_some(float)
}

/// What a `numeric` holds for the text.
pub fn plain_digits(text: &str) -> Option<String> {
    if let Some(number) = Number::parse(text.trim_ascii()) {
        return Some(number.to_string());
    }
    match text.trim_ascii().to_ascii_lowercase().as_str() {
        "nan" => Some("NaN".into()),
        "infinity" | "+infinity" | "inf" | "+inf" => Some("Infinity".into()),
        "-infinity" | "-inf" => Some("-Infinity".into()),
        _ => None,
    }
}

/// `\x` and hex digits, or text with no backslash.
pub fn bytes(text: &str) -> Option<Vec<u8>> {
    if !text.contains('\\') {
        return Some(text.into());
    }
    let (pairs, []) = text.strip_prefix("\\x")?.as_bytes().as_chunks() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8)).collect()
}
