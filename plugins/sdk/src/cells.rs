//! Reading a column.

use std::ops::Range;

use crate::Failure;
use crate::wit::{self, Values};

/// The cells of one column.
///
/// Read them through the view for the column's type, in which `None` is NULL. Build them by collecting `Option`s
/// of what that view gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Cells(pub(crate) wit::Cells);

macro_rules! number_views {
    ($($(#[$doc:meta])* $view:ident: $case:ident of $number:ty;)*) => {$(
        $(#[$doc])*
        pub fn $view(&self) -> Result<impl ExactSizeIterator<Item = Option<$number>>, Failure> {
            let Values::$case(values) = &self.0.values else { return Err(wrong_view(stringify!($view))) };
            Ok(masked(values.iter().copied(), &self.0.valid))
        }
    )*};
}

impl Cells {
    /// Whether a cell is NULL, in a column of any type.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        !is_valid(self.0.lists.as_ref().map_or(&self.0.valid, |lists| &lists.valid).as_deref(), row)
    }

    pub fn booleans(&self) -> Result<impl ExactSizeIterator<Item = Option<bool>>, Failure> {
        let Values::Booleans(values) = &self.0.values else { return Err(wrong_view("booleans")) };
        Ok(masked(values.iter().map(|&byte| byte != 0), &self.0.valid))
    }

    number_views! {
        int16s: Int16s of i16;
        /// Also dates, in days since 1970.
        int32s: Int32s of i32;
        /// Also times and timestamps, in microseconds.
        int64s: Int64s of i64;
        float32s: Float32s of f32;
        float64s: Float64s of f64;
    }

    /// Unscaled values: 1.50 in a `decimal(5, 2)` is 150.
    pub fn decimals(&self) -> Result<impl ExactSizeIterator<Item = Option<i128>>, Failure> {
        Ok(self.fixed()?.map(|bytes| bytes.map(i128::from_le_bytes)))
    }

    /// UUIDs and intervals.
    pub fn fixed(&self) -> Result<impl ExactSizeIterator<Item = Option<[u8; 16]>>, Failure> {
        let Values::Fixed(bytes) = &self.0.values else { return Err(wrong_view("fixed")) };
        Ok(masked(bytes.as_chunks().0.iter().copied(), &self.0.valid))
    }

    /// Text, JSON and numeric.
    pub fn texts(&self) -> Result<impl ExactSizeIterator<Item = Option<&str>>, Failure> {
        let Values::Strings(strings) = &self.0.values else { return Err(wrong_view("texts")) };
        let data = str::from_utf8(&strings.data).map_err(|_| wrong_view("texts"))?;
        Ok(masked(ranges(&strings.offsets).map(|range| data.get(range).unwrap_or_default()), &self.0.valid))
    }

    /// Bytes, or whatever [`texts`](Self::texts) reads, with no check for UTF-8.
    pub fn bytes(&self) -> Result<impl ExactSizeIterator<Item = Option<&[u8]>>, Failure> {
        let Values::Strings(strings) = &self.0.values else { return Err(wrong_view("bytes")) };
        Ok(masked(ranges(&strings.offsets).map(|range| strings.data.get(range).unwrap_or_default()), &self.0.valid))
    }

    /// In a list column the other views give the elements of all cells, and this gives each cell's share of them.
    pub fn lists(&self) -> Result<impl ExactSizeIterator<Item = Option<Range<usize>>>, Failure> {
        let lists = self.0.lists.as_ref().ok_or_else(|| wrong_view("lists"))?;
        Ok(masked(ranges(&lists.offsets), &lists.valid))
    }
}

fn ranges(offsets: &[u32]) -> impl ExactSizeIterator<Item = Range<usize>> {
    offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
}

fn masked<T>(
    values: impl ExactSizeIterator<Item = T>,
    valid: &wit::Validity,
) -> impl ExactSizeIterator<Item = Option<T>> {
    let valid = valid.as_deref();
    values.enumerate().map(move |(index, value)| is_valid(valid, index).then_some(value))
}

#[inline(always)]
pub(crate) fn is_valid(valid: Option<&[u8]>, index: usize) -> bool {
    valid.is_none_or(|bits| bits.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1))
}

fn wrong_view(view: &str) -> Failure {
    Failure::new(format!("the plugin read a column of another type as `{view}`; it should check types in `prepare`"))
}
