//! Typed values, and Postgres's rules for bringing two of them to a common type.

use common::types::{is_float, is_instant, is_integer, is_number};
use tailrace_plugin::{ColumnType, Number, Scalar};

use crate::condition::{Condition, Test};
use crate::literal;
use crate::numeric::{self, Numeric};
use crate::operand::{Ordinal, Strings};
use crate::syntax::{Comparison, Operator};

#[derive(Clone)]
pub enum Term {
    /// NULL, or a column that does not exist yet.
    Null,
    /// A quoted literal that has not met a type.
    Untyped(String),
    Ordinal(Ordinal, Scalar),
    Strings(Strings, Scalar),
    /// A JSON or list column, which has no order.
    Opaque(usize, ColumnType),
}

impl Term {
    pub fn column(read: usize, column_type: ColumnType) -> Self {
        match column_type.scalar {
            scalar if column_type.is_list || scalar == Scalar::Json => Self::Opaque(read, column_type),
            scalar if is_string(scalar) => Self::Strings(Strings::Column(read), scalar),
            scalar => Self::Ordinal(Ordinal::Column(read, scalar), scalar),
        }
    }

    pub fn constant(value: i128, scalar: Scalar) -> Self {
        Self::Ordinal(Ordinal::Constant(Some(value)), scalar)
    }

    pub fn string(value: impl Into<Vec<u8>>, scalar: Scalar) -> Self {
        Self::Strings(Strings::Constant(Some(value.into())), scalar)
    }

    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Ordinal(_, scalar) | Self::Strings(_, scalar) => Some(*scalar),
            _ => None,
        }
    }

    pub fn null_test(self) -> Condition {
        match self {
            Self::Null => Condition::Constant(Some(true)),
            Self::Opaque(read, _) | Self::Ordinal(Ordinal::Column(read, _), _) => Condition::IsNull(read),
            Self::Strings(Strings::Column(read), _) => Condition::IsNull(read),
            Self::Untyped(_) | Self::Strings(..) => Condition::Constant(Some(false)),
            Self::Ordinal(value, _) => {
                let has_value = Test::new(value, Comparison::Distinct, Ordinal::Constant(None));
                Condition::Not(Condition::Ordinals(has_value).into())
            }
        }
    }

    pub fn into_condition(self) -> Result<Condition, String> {
        match self.typed(Scalar::Boolean)? {
            Self::Ordinal(value, Scalar::Boolean) => {
                Ok(Condition::Ordinals(Test::new(value, Comparison::Equal, Ordinal::Constant(Some(1)))))
            }
            other => Err(format!("expected a condition, found {}; compare it with something", other.type_name())),
        }
    }

    pub fn into_text(self) -> Result<Strings, String> {
        match self.typed(Scalar::Text)? {
            Self::Strings(text, Scalar::Text) => Ok(text),
            other => Err(format!("LIKE takes text, not {}", other.type_name())),
        }
    }

    /// Rounds a number to a `real`, and leaves anything else alone.
    pub fn into_real(self) -> Result<Self, String> {
        if !self.scalar().is_some_and(is_number) {
            return Ok(self);
        }
        Ok(Self::Ordinal(self.into_float(Scalar::Float32)?, Scalar::Float32))
    }

    /// Gives this type to a term that has none.
    fn typed(self, scalar: Scalar) -> Result<Self, String> {
        match self {
            Self::Untyped(text) => literal::quoted(&text, scalar),
            Self::Null if is_string(scalar) => Ok(Self::Strings(Strings::Constant(None), scalar)),
            Self::Null => Ok(Self::Ordinal(Ordinal::Constant(None), scalar)),
            typed => Ok(typed),
        }
    }

    fn type_name(&self) -> String {
        match self {
            Self::Opaque(_, column_type) => column_type.to_string(),
            other => other.scalar().unwrap_or(Scalar::Text).to_string(),
        }
    }

    /// An exact number as an integer and a scale, if it fits one.
    fn fixed_point(&self) -> Option<(Ordinal, u8)> {
        match self {
            Self::Ordinal(value, scalar) => Some((value.clone(), scale_of(*scalar))),
            Self::Strings(Strings::Constant(Some(digits)), _) => {
                let number = Number::parse(str::from_utf8(digits).ok()?)?;
                Some((Ordinal::Constant(Some(number.unscaled(number.scale())?)), number.scale() as u8))
            }
            _ => None,
        }
    }

    /// An exact number in plain digits.
    fn into_digits(self) -> Strings {
        match self {
            Self::Ordinal(Ordinal::Constant(value), scalar) => {
                Strings::Constant(value.map(|value| numeric::digits(value, scale_of(scalar))))
            }
            Self::Ordinal(value, scalar) => Strings::Digits(value.into(), scale_of(scalar)),
            Self::Strings(digits, _) => digits,
            _ => Strings::Constant(None),
        }
    }

    fn into_float(self, width: Scalar) -> Result<Ordinal, String> {
        match self {
            Self::Ordinal(value, scalar) if is_float(scalar) => Ok(value),
            exact => match exact.into_digits() {
                Strings::Constant(Some(digits)) => match numeric::parse_float(&digits, width) {
                    Some(float) => Ok(Ordinal::Constant(Some(float))),
                    None => Err(format!("the number is out of range for {width}")),
                },
                digits => Ok(Ordinal::Float(digits.into(), width)),
            },
        }
    }
}

pub fn compare(left: Term, comparison: Comparison, right: Term) -> Result<Condition, String> {
    if let (Term::Opaque(_, column_type), _) | (_, Term::Opaque(_, column_type)) = (&left, &right) {
        return Err(format!("{column_type} cannot be compared; it takes only IS NULL and IS NOT NULL"));
    }
    let scalar = left.scalar().or(right.scalar()).unwrap_or(Scalar::Text);
    match (left.typed(scalar)?, right.typed(scalar)?) {
        (left, right) if left.scalar().is_some_and(is_number) && right.scalar().is_some_and(is_number) => {
            compare_numbers(left, comparison, right)
        }
        (Term::Ordinal(left, a), Term::Ordinal(right, b)) if a == b || (is_instant(a) && is_instant(b)) => {
            Ok(Condition::Ordinals(Test::new(left, comparison, right)))
        }
        (Term::Strings(left, a), Term::Strings(right, b)) if a == b => {
            Ok(Condition::Strings(Test::new(left, comparison, right)))
        }
        (left, right) => Err(format!(
            "{} cannot be compared with {}; a literal in single quotes takes the type of the other side",
            left.type_name(),
            right.type_name()
        )),
    }
}

fn compare_numbers(left: Term, comparison: Comparison, right: Term) -> Result<Condition, String> {
    Ok(if left.scalar().is_some_and(is_float) || right.scalar().is_some_and(is_float) {
        Condition::Ordinals(Test::new(
            left.into_float(Scalar::Float64)?,
            comparison,
            right.into_float(Scalar::Float64)?,
        ))
    } else if let (Some((left, a)), Some((right, b))) = (left.fixed_point(), right.fixed_point()) {
        Condition::Ordinals(Test::new(
            left.shifted(b.saturating_sub(a)),
            comparison,
            right.shifted(a.saturating_sub(b)),
        ))
    } else {
        Condition::Numerics(Test::new(Numeric(left.into_digits()), comparison, Numeric(right.into_digits())))
    })
}

pub fn arithmetic(left: Term, operator: Operator, right: Term) -> Result<Term, String> {
    let integer = |term: &Term| match term {
        Term::Null => Ok(None),
        Term::Ordinal(value, scalar) if is_integer(*scalar) => Ok(Some((Box::new(value.clone()), *scalar))),
        other => Err(format!("arithmetic takes only integers, not {}", other.type_name())),
    };
    let (Some((left, a)), Some((right, b))) = (integer(&left)?, integer(&right)?) else { return Ok(Term::Null) };
    let wider = if a == Scalar::Int64 || b == Scalar::Int16 { a } else { b };
    Ok(Term::Ordinal(Ordinal::Arithmetic(left, operator, right, wider), wider))
}

fn scale_of(scalar: Scalar) -> u8 {
    if let Scalar::Decimal(size) = scalar { size.scale } else { 0 }
}

fn is_string(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Text | Scalar::Bytes | Scalar::Numeric)
}
