//! The three ways to hide a value.

use std::iter::repeat_n;

use common::text::{self, Texts};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use tailrace_plugin::{Cells, ColumnType, Conversion, Failure, Scalar};

use crate::{Config, MethodName};

/// Whoever knows one value and its hash could search for a shorter key.
const SHORTEST_KEY: usize = 16;

pub enum Method {
    Redact { with: String },
    Partial { with: String, first: usize, last: usize },
    Hash(Box<Hmac<Sha256>>),
}

impl Method {
    pub fn new(config: &Config) -> Result<Self, String> {
        let Config { method, keep_first, keep_last, .. } = *config;
        if config.key.is_some() && method != MethodName::Hash {
            return Err("`key` is only for method = \"hash\"; add that, or leave `key` out".into());
        }
        if keep_first.or(keep_last).is_some() && method != MethodName::Partial {
            return Err(
                "`keep_first` and `keep_last` are only for method = \"partial\"; add that, or leave them out".into()
            );
        }
        if config.with.is_some() && method == MethodName::Hash {
            return Err("`with` is not for method = \"hash\"; leave it out".into());
        }
        let with = config.with.as_deref().unwrap_or("****").into();
        Ok(match method {
            MethodName::Redact => Self::Redact { with },
            MethodName::Partial => {
                let last = keep_last.unwrap_or(if keep_first.is_some() { 0 } else { 4 });
                Self::Partial { with, first: keep_first.unwrap_or(0), last }
            }
            MethodName::Hash => {
                let key = config.key.as_ref().filter(|key| key.len() >= SHORTEST_KEY);
                let keyed = key.and_then(|key| Hmac::new_from_slice(key.as_bytes()).ok()).ok_or_else(|| {
                    format!(
                        "method = \"hash\" needs a `key` of at least {SHORTEST_KEY} bytes; make one with \
                         `openssl rand -hex 32`, and name its environment variable, as in key = \"${{MASK_KEY}}\""
                    )
                })?;
                Self::Hash(keyed.into())
            }
        })
    }

    /// Whether values of this type become text. The others become NULL.
    fn writes(&self, ColumnType { scalar, is_list }: ColumnType) -> bool {
        use Scalar::{Decimal, Int16, Int32, Int64, Numeric, Text, Uuid};
        match self {
            Self::Redact { .. } => !is_list && scalar == Text,
            // An end of a boolean is all of it, and one of a list or a document may be a whole element.
            Self::Partial { .. } => {
                !is_list && matches!(scalar, Text | Int16 | Int32 | Int64 | Decimal(_) | Numeric | Uuid)
            }
            Self::Hash(_) => true,
        }
    }

    pub fn conversion(&self, column: usize, column_type: ColumnType) -> Conversion {
        match self {
            Self::Hash(_) => Conversion::of(column, Scalar::Text).one_to_one(),
            _ if self.writes(column_type) => Conversion::of(column, Scalar::Text),
            _ => Conversion::of(column, column_type),
        }
    }

    pub fn hide(&self, cells: &Cells, column_type: ColumnType, rows: usize) -> Result<Cells, Failure> {
        if !self.writes(column_type) {
            return Ok(nulls(column_type, rows));
        }
        match self {
            Self::Redact { with } => {
                let lengths = cells.bytes()?.map(|value| value.and(Some(with.len())));
                Ok(Cells::from_text(with.repeat(rows), lengths))
            }
            Self::Partial { with, first, last } => Ok(if column_type == Scalar::Text.into() {
                shorten(cells.texts()?, *first, with, *last)
            } else {
                shorten(Texts::of(cells, column_type)?.iter(), *first, with, *last)
            }),
            Self::Hash(keyed) => {
                let hash = |value: &str, out: &mut String| {
                    text::hex(&Hmac::clone(keyed).chain_update(value).finalize().into_bytes(), out);
                };
                Ok(Texts::write(Texts::of(cells, column_type)?.iter(), hash).cells())
            }
        }
    }
}

fn shorten<'a>(values: impl Iterator<Item = Option<&'a str>>, first: usize, with: &'a str, last: usize) -> Cells {
    let parts = |value| {
        let (start, end) = ends(value, first, last).unwrap_or_default();
        [start, with, end]
    };
    values.map(|value| value.map(parts)).collect()
}

fn nulls(ColumnType { scalar, is_list }: ColumnType, rows: usize) -> Cells {
    let count = if is_list { 0 } else { rows };
    let values: Cells = match scalar {
        Scalar::Boolean => repeat_n(None::<bool>, count).collect(),
        Scalar::Int16 => repeat_n(None::<i16>, count).collect(),
        Scalar::Int32 | Scalar::Date => repeat_n(None::<i32>, count).collect(),
        Scalar::Int64 | Scalar::Time | Scalar::Timestamp | Scalar::TimestampTz => {
            repeat_n(None::<i64>, count).collect()
        }
        Scalar::Float32 => repeat_n(None::<f32>, count).collect(),
        Scalar::Float64 => repeat_n(None::<f64>, count).collect(),
        Scalar::Decimal(_) | Scalar::Interval | Scalar::Uuid => repeat_n(None::<i128>, count).collect(),
        Scalar::Numeric | Scalar::Text | Scalar::Bytes | Scalar::Json => repeat_n(None::<&str>, count).collect(),
    };
    if is_list { values.into_lists(repeat_n(None, rows)) } else { values }
}

/// The first and the last characters, if at least one lies between them.
#[inline]
fn ends(value: &str, first: usize, last: usize) -> Option<(&str, &str)> {
    // Where the ends are ASCII, their bytes are their characters.
    if let Some((start, rest)) = value.split_at_checked(first)
        && let Some((middle, end)) = rest.split_at_checked(rest.len().saturating_sub(last))
        && is_ascii(start)
        && is_ascii(end)
    {
        return (!middle.is_empty()).then_some((start, end));
    }
    let mut middle = value.chars();
    for _ in 0..first {
        middle.next()?;
    }
    let start = value.len() - middle.as_str().len();
    for _ in 0..last {
        middle.next_back()?;
    }
    let hidden = middle.as_str().len();
    (hidden > 0).then(|| (&value[..start], &value[start + hidden..]))
}

/// Each turn of a loop checks the sandbox's clock, so this takes four bytes at a time.
#[inline]
fn is_ascii(text: &str) -> bool {
    let (words, rest) = text.as_bytes().as_chunks();
    words.iter().all(|&word| u32::from_ne_bytes(word) & 0x8080_8080 == 0) && rest.iter().all(u8::is_ascii)
}
