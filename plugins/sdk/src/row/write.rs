//! Building a column one cell at a time.

use std::io::Write;

use super::{Fault, Field, Problem};
use crate::collect::{Validity, append};
use crate::wit::{self, Values};
use crate::{Cells, ColumnType, Decimal, Scalar};

pub struct Builder {
    scalar: Scalar,
    values: Values,
    validity: Validity,
    /// Offsets and validity, in a list column.
    lists: Option<(Vec<u32>, Validity)>,
}

#[inline]
pub fn write(value: &impl Field, builders: &mut [Builder], place: usize) -> Result<(), Fault> {
    value.append_to(&mut builders[place]).map_err(|problem| Fault(place, problem))
}

macro_rules! pushes {
    ($($name:ident($slot:ty): $case:ident($values:ident) => |$value:ident| $push:expr;)*) => {$(
        #[inline]
        pub(super) fn $name(&mut self, $value: $slot) -> Result<(), Problem> {
            let Values::$case($values) = &mut self.values else { return Err(Problem::Malformed) };
            $push;
            self.validity.push(true);
            Ok(())
        }
    )*};
}

impl Builder {
    pub(crate) fn new(column: ColumnType, rows: usize) -> Self {
        let offsets = || {
            let mut offsets = Vec::with_capacity(rows + 1);
            offsets.push(0);
            offsets
        };
        let values = match column.scalar {
            Scalar::Boolean => Values::Booleans(Vec::with_capacity(rows)),
            Scalar::Int16 => Values::Int16s(Vec::with_capacity(rows)),
            Scalar::Int32 | Scalar::Date => Values::Int32s(Vec::with_capacity(rows)),
            Scalar::Int64 | Scalar::Time | Scalar::Timestamp | Scalar::TimestampTz => {
                Values::Int64s(Vec::with_capacity(rows))
            }
            Scalar::Float32 => Values::Float32s(Vec::with_capacity(rows)),
            Scalar::Float64 => Values::Float64s(Vec::with_capacity(rows)),
            Scalar::Decimal(_) | Scalar::Interval | Scalar::Uuid => Values::Fixed(Vec::with_capacity(rows * 16)),
            Scalar::Numeric | Scalar::Text | Scalar::Bytes | Scalar::Json => {
                Values::Strings(wit::Strings { offsets: offsets(), data: Vec::new() })
            }
        };
        let lists = column.is_list.then(|| (offsets(), Validity::default()));
        Self { scalar: column.scalar, values, validity: Validity::default(), lists }
    }

    pushes! {
        boolean(u8): Booleans(values) => |value| values.push(value);
        int16(i16): Int16s(values) => |value| values.push(value);
        int32(i32): Int32s(values) => |value| values.push(value);
        int64(i64): Int64s(values) => |value| values.push(value);
        float32(f32): Float32s(values) => |value| values.push(value);
        float64(f64): Float64s(values) => |value| values.push(value);
        fixed([u8; 16]): Fixed(values) => |value| values.extend_from_slice(&value);
        string(&[u8]): Strings(strings) => |value| {
            append(&mut strings.data, value);
            strings.offsets.push(strings.data.len() as u32)
        };
        numeric(Decimal): Strings(strings) => |value| {
            write!(strings.data, "{value}").map_err(|_| Problem::Malformed)?;
            strings.offsets.push(strings.data.len() as u32)
        };
    }

    #[inline]
    pub(super) fn decimal(&mut self, value: Decimal) -> Result<(), Problem> {
        let Scalar::Decimal(size) = self.scalar else { return self.numeric(value) };
        self.fixed(value.unscaled_in(size).ok_or(Problem::DoesNotFit)?.to_le_bytes())
    }

    pub(super) fn null(&mut self) {
        match &mut self.values {
            Values::Booleans(values) => values.push(0),
            Values::Int16s(values) => values.push(0),
            Values::Int32s(values) => values.push(0),
            Values::Int64s(values) => values.push(0),
            Values::Float32s(values) => values.push(0.0),
            Values::Float64s(values) => values.push(0.0),
            Values::Fixed(values) => values.extend_from_slice(&[0; 16]),
            Values::Strings(strings) => strings.offsets.push(strings.data.len() as u32),
        }
        self.validity.push(false);
    }

    /// Makes a cell of the values since the last one.
    pub(super) fn end_list(&mut self, is_valid: bool) {
        if let Some((offsets, validity)) = &mut self.lists {
            offsets.push(self.validity.length() as u32);
            validity.push(is_valid);
        }
    }

    pub(crate) fn finish(self) -> Cells {
        let lists = self.lists.map(|(offsets, validity)| wit::Lists { offsets, valid: validity.finish() });
        Cells(wit::Cells { values: self.values, valid: self.validity.finish(), lists })
    }
}
