//! One column of a batch, and the two ways between Arrow and plain buffers that every codec uses.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, ListArray, StringArray, UInt32Array, make_array, new_null_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};

use crate::{Result, Scalar, Type, fatal};

/// Each cell is a value, NULL or absent. An absent cell is one that the source did not send; in `values` it is NULL.
#[derive(Clone, Debug)]
pub struct Cells {
    pub values: ArrayRef,
    pub absent: Option<BooleanBuffer>,
}

impl Cells {
    pub fn all_absent(ty: Type, rows: usize) -> Self {
        Self { values: new_null_array(&ty.arrow(), rows), absent: Some(BooleanBuffer::new_set(rows)) }
    }

    #[inline]
    pub fn is_absent(&self, row: usize) -> bool {
        self.absent.as_ref().is_some_and(|absent| absent.value(row))
    }

    /// The cells at `rows`. A NULL index gives an absent cell.
    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        if self.values.is_empty() {
            let values = new_null_array(self.values.data_type(), rows.len());
            return Ok(Self { values, absent: Some(BooleanBuffer::new_set(rows.len())) });
        }
        let absent = match &self.absent {
            None => rows.nulls().map(|nulls| !nulls.inner()),
            Some(absent) => Some(BooleanBuffer::collect_bool(rows.len(), |i| {
                rows.is_null(i) || absent.value(rows.value(i) as usize)
            })),
        };
        Ok(Self { values: arrow_select::take::take(&self.values, rows, None)?, absent })
    }
}

impl From<ArrayRef> for Cells {
    fn from(values: ArrayRef) -> Self {
        Self { values, absent: None }
    }
}

/// A column as plain buffers. Values of constant width lie end to end in `data`, a byte for a boolean; the others
/// have `offsets` too.
#[derive(Debug)]
pub struct Parts {
    pub data: Buffer,
    pub offsets: Option<ScalarBuffer<i32>>,
    pub nulls: Option<NullBuffer>,
    /// For a list column: which values each cell holds, and which cells are NULL.
    pub lists: Option<(ScalarBuffer<i32>, Option<NullBuffer>)>,
}

impl Parts {
    pub fn of(array: &dyn Array, ty: Type) -> Self {
        if ty.list {
            let list = array.as_list::<i32>();
            let lists = Some((list.offsets().inner().clone(), list.nulls().cloned()));
            return Self { lists, ..Self::of(list.values(), ty.scalar.into()) };
        }
        let raw = array.to_data();
        let (data, offsets) = match (ty.scalar, ty.scalar.width()) {
            (Scalar::Boolean, _) => (array.as_boolean().values().iter().map(u8::from).collect::<Vec<_>>().into(), None),
            (_, Some(width)) => (raw.buffers()[0].slice_with_length(raw.offset() * width, raw.len() * width), None),
            (_, None) => {
                let offsets = ScalarBuffer::new(raw.buffers()[0].clone(), raw.offset(), raw.len() + 1);
                (raw.buffers()[1].clone(), Some(offsets))
            }
        };
        Self { data, offsets, nulls: array.nulls().cloned(), lists: None }
    }

    /// Checks all of the layout, UTF-8 included, so the buffers may come from anywhere.
    pub fn into_array(self, ty: Type) -> Result<ArrayRef> {
        let (len, buffers) = match (ty.scalar.width(), self.offsets) {
            (Some(width), None) if self.data.len().is_multiple_of(width) => (self.data.len() / width, vec![self.data]),
            (None, Some(offsets)) if !offsets.is_empty() => (offsets.len() - 1, vec![offsets.into_inner(), self.data]),
            _ => return Err(fatal!("the buffers do not hold values of type {ty}")),
        };
        if self.nulls.as_ref().is_some_and(|nulls| nulls.len() != len) {
            return Err(fatal!("the validity bits do not match the {len} values"));
        }
        let values: ArrayRef = match ty.scalar {
            Scalar::Boolean => {
                Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(len, |i| buffers[0][i] != 0), self.nulls))
            }
            // The general check below takes several times as long for each value.
            scalar if scalar.arrow() == DataType::Utf8 => {
                let offsets =
                    checked(buffers[0].clone().into()).ok_or_else(|| fatal!("the offsets are out of order"))?;
                Arc::new(StringArray::try_new(offsets, buffers[1].clone(), self.nulls)?)
            }
            scalar => {
                let data = ArrayData::builder(scalar.arrow()).len(len).buffers(buffers).nulls(self.nulls);
                make_array(data.align_buffers(true).build()?)
            }
        };
        match self.lists.map(|(offsets, nulls)| (checked(offsets), nulls)) {
            None if !ty.list => Ok(values),
            Some((Some(offsets), nulls)) if ty.list => {
                let field = Arc::new(Field::new_list_field(ty.scalar.arrow(), true));
                Ok(Arc::new(ListArray::try_new(field, offsets, values, nulls)?))
            }
            _ => Err(fatal!("the list offsets do not suit type {ty}")),
        }
    }
}

/// `None` where Arrow would panic.
fn checked(offsets: ScalarBuffer<i32>) -> Option<OffsetBuffer<i32>> {
    // With no early exit, so that it is vectorised.
    let ascends = offsets.iter().zip(offsets.get(1..)?).fold(true, |ascends, (start, end)| ascends & (start <= end));
    (ascends && offsets[0] >= 0).then(|| OffsetBuffer::new(offsets))
}

/// Reads any column's values as bytes, with no downcast for each type.
pub struct Reader {
    parts: Parts,
    width: usize,
    is_float: bool,
}

impl Reader {
    pub fn new(array: &dyn Array, ty: Type) -> Self {
        let is_float = matches!(ty.scalar, Scalar::Float32 | Scalar::Float64);
        Self { parts: Parts::of(array, ty), width: ty.scalar.width().unwrap_or(0), is_float }
    }

    /// A cell of a scalar column, or an element of a list column.
    #[inline]
    pub fn value(&self, i: usize) -> Option<&[u8]> {
        if self.parts.nulls.as_ref().is_some_and(|nulls| nulls.is_null(i)) {
            return None;
        }
        Some(match &self.parts.offsets {
            Some(offsets) => &self.parts.data[offsets[i] as usize..offsets[i + 1] as usize],
            None => &self.parts.data[i * self.width..][..self.width],
        })
    }

    /// As `value`, but the same for both zeros and for all NaNs, which a target may not keep apart.
    #[inline]
    pub fn canonical(&self, i: usize) -> Option<&[u8]> {
        let bytes = self.value(i)?;
        if !self.is_float {
            return Some(bytes);
        }
        let number =
            bytes.try_into().map(f64::from_ne_bytes).or(bytes.try_into().map(|bytes| f32::from_ne_bytes(bytes).into()));
        Some(match number {
            Ok(0.0) => b"0",
            Ok(number) if number.is_nan() => b"NaN",
            _ => bytes,
        })
    }

    /// The elements in a cell of a list column.
    pub fn list(&self, row: usize) -> Option<std::ops::Range<usize>> {
        let (offsets, nulls) = self.parts.lists.as_ref()?;
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| offsets[row] as usize..offsets[row + 1] as usize)
    }

    /// About how many bytes a cell takes.
    pub fn size(&self, row: usize) -> usize {
        let values = if self.parts.lists.is_some() { self.list(row).unwrap_or_default() } else { row..row + 1 };
        let bytes = |offsets: &ScalarBuffer<i32>| (offsets[values.end] - offsets[values.start]) as usize;
        self.parts.offsets.as_ref().map_or(0, bytes) + values.len().max(1) * self.width.max(size_of::<i32>())
    }

    /// Appends bytes that are equal exactly when two cells are, however many cells follow each other.
    #[inline]
    pub fn append_identity(&self, row: usize, out: &mut Vec<u8>) {
        if self.parts.lists.is_none() {
            return self.append_value(row, out);
        }
        let elements = self.list(row);
        out.extend(elements.as_ref().map_or(u32::MAX, |range| range.len() as u32).to_le_bytes());
        elements.into_iter().flatten().for_each(|i| self.append_value(i, out));
    }

    #[inline]
    fn append_value(&self, i: usize, out: &mut Vec<u8>) {
        let value = self.canonical(i);
        out.extend(value.map_or(u32::MAX, |value| value.len() as u32).to_le_bytes());
        out.extend_from_slice(value.unwrap_or_default());
    }
}
