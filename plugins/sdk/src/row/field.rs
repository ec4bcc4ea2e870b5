//! Which Rust types go with which columns.

use std::borrow::Cow;

use super::{Builder, Problem};
use crate::{ColumnType, Date, Decimal, DecimalSize, Interval, Json, Scalar, Time, Timestamp, TimestampTz, Uuid};

/// A type that a field of a [`Row`](crate::Row) may have.
#[diagnostic::on_unimplemented(
    message = "a row cannot have a field of type `{Self}`",
    note = "use bool, i16, i32, i64, f32, f64, &str, String, &[u8], Vec<u8>, Decimal, Date, Time, Timestamp, \
            TimestampTz, Interval, Uuid or Json, or an Option or Vec of one"
)]
pub trait Field {
    /// The type of the column that it computes.
    const COMPUTES: ColumnType;

    /// Whether it reads a column of this type.
    fn reads(column: ColumnType) -> bool;

    #[doc(hidden)]
    fn append_to(&self, builder: &mut Builder) -> Result<(), Problem>;
}

/// Each line has the type, the column that it computes, any others that it reads, and how it is written.
macro_rules! fields {
    ($($field:ty: $scalar:ident $(or $others:pat)? => |$value:ident| $push:ident($slot:expr);)*) => {$(
        impl Field for $field {
            const COMPUTES: ColumnType = ColumnType { scalar: Scalar::$scalar, is_list: false };

            fn reads(column: ColumnType) -> bool {
                !column.is_list && matches!(column.scalar, Scalar::$scalar $(| $others)?)
            }

            #[inline]
            fn append_to(&self, builder: &mut Builder) -> Result<(), Problem> {
                let $value = self;
                builder.$push($slot)
            }
        }
    )*};
}

fields! {
    bool: Boolean => |value| boolean(u8::from(*value));
    i16: Int16 => |value| int16(*value);
    i32: Int32 or Scalar::Int16 => |value| int32(*value);
    i64: Int64 or Scalar::Int16 | Scalar::Int32 => |value| int64(*value);
    f32: Float32 => |value| float32(*value);
    f64: Float64 or Scalar::Float32 => |value| float64(*value);
    Decimal: Numeric or Scalar::Decimal(_) | Scalar::Int16 | Scalar::Int32 | Scalar::Int64 => |value| decimal(*value);
    &str: Text or Scalar::Json | Scalar::Numeric => |text| string(text.as_bytes());
    String: Text or Scalar::Json | Scalar::Numeric => |text| string(text.as_bytes());
    Cow<'_, str>: Text or Scalar::Json | Scalar::Numeric => |text| string(text.as_bytes());
    &[u8]: Bytes => |bytes| string(bytes);
    Vec<u8>: Bytes => |bytes| string(bytes);
    Date: Date => |date| int32(date.days());
    Time: Time => |time| int64(time.micros());
    Timestamp: Timestamp => |timestamp| int64(timestamp.micros());
    TimestampTz: TimestampTz => |timestamp| int64(timestamp.micros());
    Interval: Interval => |interval| fixed(interval.to_bytes());
    Uuid: Uuid => |uuid| fixed(uuid.to_bytes());
    Json<'_>: Json or Scalar::Text => |json| string(json.as_str().as_bytes());
}

impl<T: Field> Field for Option<T> {
    const COMPUTES: ColumnType = T::COMPUTES;

    fn reads(column: ColumnType) -> bool {
        T::reads(column)
    }

    #[inline]
    fn append_to(&self, builder: &mut Builder) -> Result<(), Problem> {
        match self {
            Some(value) => return value.append_to(builder),
            None if T::COMPUTES.is_list => builder.end_list(false),
            None => builder.null(),
        }
        Ok(())
    }
}

impl<T: Field> Field for Vec<T> {
    const COMPUTES: ColumnType = {
        assert!(!T::COMPUTES.is_list, "a column cannot hold lists of lists");
        ColumnType { is_list: true, ..T::COMPUTES }
    };

    fn reads(column: ColumnType) -> bool {
        column.is_list && T::reads(column.scalar.into())
    }

    fn append_to(&self, builder: &mut Builder) -> Result<(), Problem> {
        self.iter().try_for_each(|element| element.append_to(builder))?;
        builder.end_list(true);
        Ok(())
    }
}

/// One field of a row.
#[derive(Clone, Copy)]
pub struct Description {
    pub(crate) field: &'static str,
    pub(crate) column: &'static str,
    pub(crate) computes: ColumnType,
    pub(crate) reads: fn(ColumnType) -> bool,
}

impl Description {
    pub const fn of<F: Field>(field: &'static str, column: &'static str) -> Self {
        Self { field, column, computes: F::COMPUTES, reads: F::reads }
    }

    pub const fn decimal(mut self, precision: u8, scale: u8) -> Self {
        assert!(matches!(self.computes.scalar, Scalar::Numeric), "`#[row(decimal(..))]` belongs on a `Decimal`");
        self.computes.scalar = Scalar::Decimal(DecimalSize { precision, scale });
        self
    }
}

/// The type to suggest for a field that reads this column.
pub fn rust_type(column: ColumnType) -> String {
    let name = match column.scalar {
        Scalar::Boolean => "bool",
        Scalar::Int16 => "i16",
        Scalar::Int32 => "i32",
        Scalar::Int64 => "i64",
        Scalar::Float32 => "f32",
        Scalar::Float64 => "f64",
        Scalar::Decimal(_) | Scalar::Numeric => "Decimal",
        Scalar::Text => "&str",
        Scalar::Bytes => "&[u8]",
        Scalar::Date => "Date",
        Scalar::Time => "Time",
        Scalar::Timestamp => "Timestamp",
        Scalar::TimestampTz => "TimestampTz",
        Scalar::Interval => "Interval",
        Scalar::Uuid => "Uuid",
        Scalar::Json => "Json",
    };
    if column.is_list { format!("Vec<{name}>") } else { name.into() }
}
