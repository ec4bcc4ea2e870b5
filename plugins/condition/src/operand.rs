//! The values that a condition compares. Each type is read as an integer or as bytes, ordered as Postgres orders
//! the type.

use std::borrow::Cow;
use std::convert::identity;

use tailrace_plugin::{Batch, Cells, Failure, Scalar};

use crate::condition::Condition;
use crate::syntax::Operator;
use crate::{numeric, temporal};

/// One for each row. `None` is NULL.
pub type Values<T> = Result<Vec<Option<T>>, Failure>;

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub batch: &'a Batch,
    /// The rows whose result still matters. Only they may fail, so that `n <> 0 AND total / n > 5` is safe.
    pub undecided: &'a [bool],
}

impl Scope<'_> {
    /// Runs a step that may fail, on the undecided rows whose value is not NULL.
    fn try_map<T>(
        self,
        values: impl Iterator<Item = Option<T>>,
        step: impl Fn(T) -> Result<i128, String>,
    ) -> Values<i128> {
        let mut results = Vec::with_capacity(self.undecided.len());
        for (row, (value, &undecided)) in values.zip(self.undecided).enumerate() {
            let result = value.filter(|_| undecided).map(&step).transpose();
            results.push(result.map_err(|message| Failure::at(row, message))?);
        }
        Ok(results)
    }
}

pub trait Operand: Clone + PartialEq + 'static {
    type Value<'a>: Ord;

    /// Hands each row's value to `step`. A column's go straight from the batch, with no copy between.
    fn map<'a, T>(&'a self, scope: Scope<'a>, step: impl Fn(Option<Self::Value<'a>>) -> Option<T>) -> Values<T>;

    fn values<'a>(&'a self, scope: Scope<'a>) -> Values<Self::Value<'a>> {
        self.map(scope, |value| value)
    }

    /// The value, if it is the same in all rows and not NULL.
    fn constant(&self) -> Option<Self::Value<'_>>;
}

#[derive(Clone, PartialEq)]
pub enum Ordinal {
    Column(usize, Scalar),
    Constant(Option<i128>),
    Truth(Box<Condition>),
    /// Fails outside the range of this integer type.
    Arithmetic(Box<Ordinal>, Operator, Box<Ordinal>, Scalar),
    Scaled(Box<Ordinal>, i128),
    /// Plain digits, rounded to this float type.
    Float(Box<Strings>, Scalar),
}

impl Ordinal {
    /// Multiplies by a power of ten. Saturating keeps a comparison exact: the other side has at most 38 digits.
    pub fn shifted(self, places: u8) -> Self {
        let factor = 10i128.saturating_pow(places.into());
        match self {
            Self::Constant(value) => Self::Constant(value.map(|value| value.saturating_mul(factor))),
            _ if places == 0 => self,
            _ => Self::Scaled(self.into(), factor),
        }
    }

    fn computed(&self, scope: Scope) -> Values<i128> {
        match self {
            Self::Column(..) => self.values(scope),
            Self::Constant(value) => Ok(vec![*value; scope.batch.rows()]),
            Self::Truth(condition) => each(condition.truths(scope)?.into_iter(), i128::from, identity),
            Self::Arithmetic(left, operator, right, width) => {
                let pairs = left.values(scope)?.into_iter().zip(right.values(scope)?).map(|(a, b)| a.zip(b));
                scope.try_map(pairs, |(a, b)| calculate(a as i64, *operator, b as i64, *width))
            }
            Self::Scaled(value, factor) => {
                each(value.values(scope)?.into_iter(), |value| value.saturating_mul(*factor), identity)
            }
            Self::Float(digits, width) => scope.try_map(digits.values(scope)?.into_iter(), |digits| {
                numeric::parse_float(&digits, *width)
                    .ok_or_else(|| format!("`where` compares a number with {width}, for which it is out of range"))
            }),
        }
    }
}

impl Operand for Ordinal {
    type Value<'a> = i128;

    fn map<'a, T>(&'a self, scope: Scope<'a>, step: impl Fn(Option<Self::Value<'a>>) -> Option<T>) -> Values<T> {
        match self {
            Self::Column(read, scalar) => ordinals(scope.batch.column(*read)?, *scalar, step),
            _ => Ok(self.computed(scope)?.into_iter().map(step).collect()),
        }
    }

    fn constant(&self) -> Option<i128> {
        if let Self::Constant(value) = self { *value } else { None }
    }
}

fn ordinals<T>(cells: &Cells, scalar: Scalar, step: impl Fn(Option<i128>) -> Option<T>) -> Values<T> {
    match scalar {
        Scalar::Boolean => each(cells.booleans()?, i128::from, step),
        Scalar::Int16 => each(cells.int16s()?, i128::from, step),
        Scalar::Int32 => each(cells.int32s()?, i128::from, step),
        Scalar::Float32 => each(cells.float32s()?, |float| numeric::float_order(float.into()), step),
        Scalar::Float64 => each(cells.float64s()?, numeric::float_order, step),
        Scalar::Decimal(_) => each(cells.decimals()?, identity, step),
        Scalar::Date => each(cells.int32s()?, temporal::date_order, step),
        Scalar::Timestamp | Scalar::TimestampTz => each(cells.int64s()?, temporal::timestamp_order, step),
        Scalar::Interval => each(cells.fixed()?, temporal::interval_order, step),
        Scalar::Uuid => each(cells.fixed()?, uuid_order, step),
        _ => each(cells.int64s()?, i128::from, step),
    }
}

pub fn uuid_order(bytes: [u8; 16]) -> i128 {
    i128::from_be_bytes(bytes) ^ i128::MIN
}

fn calculate(a: i64, operator: Operator, b: i64, width: Scalar) -> Result<i128, String> {
    let result = match operator {
        Operator::Divide | Operator::Remainder if b == 0 => {
            return Err("`where` divides by zero; test the divisor first, as in `n <> 0 AND total / n > 5`".into());
        }
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => a.checked_div(b),
        Operator::Remainder => Some(a.wrapping_rem(b)),
    };
    result.filter(|&result| fits(result, width)).map(i128::from).ok_or_else(|| {
        format!("arithmetic in `where` is out of range for {width}; test the operands first, or rearrange it")
    })
}

pub fn fits(value: i64, width: Scalar) -> bool {
    match width {
        Scalar::Int16 => i16::try_from(value).is_ok(),
        Scalar::Int32 => i32::try_from(value).is_ok(),
        _ => true,
    }
}

#[derive(Clone, PartialEq)]
pub enum Strings {
    Column(usize),
    Constant(Option<Vec<u8>>),
    /// An unscaled integer with this scale, in plain digits.
    Digits(Box<Ordinal>, u8),
}

impl Operand for Strings {
    /// The order of UTF-8's bytes is that of its code points.
    type Value<'a> = Cow<'a, [u8]>;

    fn map<'a, T>(&'a self, scope: Scope<'a>, step: impl Fn(Option<Cow<'a, [u8]>>) -> Option<T>) -> Values<T> {
        match self {
            Self::Column(read) => each(scope.batch.column(*read)?.bytes()?, Cow::Borrowed, step),
            Self::Constant(_) => Ok((0..scope.batch.rows()).map(|_| step(self.constant())).collect()),
            Self::Digits(value, scale) => {
                each(value.values(scope)?.into_iter(), |value| numeric::digits(value, *scale).into(), step)
            }
        }
    }

    fn constant(&self) -> Option<Cow<'_, [u8]>> {
        if let Self::Constant(value) = self { value.as_deref().map(Cow::Borrowed) } else { None }
    }
}

fn each<S, V, T>(
    stored: impl Iterator<Item = Option<S>>,
    value: impl Fn(S) -> V,
    step: impl Fn(Option<V>) -> Option<T>,
) -> Values<T> {
    Ok(stored.map(|stored| step(stored.map(&value))).collect())
}
