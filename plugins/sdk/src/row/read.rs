//! Reading a column one cell at a time.

use std::borrow::Cow;

use super::{Fault, Field, Problem};
use crate::cells::is_valid;
use crate::wit::{self, Values};
use crate::{Batch, Date, Decimal, Failure, Interval, Json, Scalar, Time, Timestamp, TimestampTz, Uuid};

/// A [`Field`] that may borrow from a batch.
#[diagnostic::on_unimplemented(message = "a row cannot have a field of type `{Self}`")]
pub trait Read<'a>: Field + Sized {
    /// The values of a column. The default has none.
    type View: Default;
    const NULL: Result<Self, Problem> = Err(Problem::Null);

    /// `None` if the values are not those of the type.
    fn view(cells: &'a wit::Cells, scalar: Scalar) -> Option<Self::View>;

    fn get(view: &Self::View, index: usize) -> Result<Self, Problem>;
}

/// Where in a batch each field of a row is, and as what. `None` is a column that is yet to come.
pub struct Sources<'a, 'b> {
    pub(crate) batch: &'a Batch,
    pub(crate) places: &'b [Option<(usize, Scalar)>],
}

impl<'a> Sources<'a, '_> {
    pub fn reader<F: Read<'a>>(&self, field: usize) -> Result<Reader<'a, F>, Failure> {
        let Some((read, scalar)) = self.places[field] else { return Ok(Reader::default()) };
        Reader::new(&self.batch.column(read)?.0, scalar).ok_or_else(|| {
            Failure::new(format!("column {read} of the batch does not hold {scalar}, as its table says"))
        })
    }
}

pub struct Reader<'a, F: Read<'a>> {
    view: F::View,
    valid: Option<&'a [u8]>,
}

/// Every cell is NULL.
impl<'a, F: Read<'a>> Default for Reader<'a, F> {
    fn default() -> Self {
        Self { view: Default::default(), valid: Some(&[]) }
    }
}

impl<'a, F: Read<'a>> Reader<'a, F> {
    fn new(cells: &'a wit::Cells, scalar: Scalar) -> Option<Self> {
        let valid = if F::COMPUTES.is_list { &cells.lists.as_ref()?.valid } else { &cells.valid };
        Some(Self { view: F::view(cells, scalar)?, valid: valid.as_deref() })
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Result<F, Problem> {
        if is_valid(self.valid, index) { F::get(&self.view, index) } else { F::NULL }
    }

    #[inline(always)]
    pub fn field(&self, row: usize, place: usize) -> Result<F, Fault> {
        self.get(row).map_err(|problem| Fault(place, problem))
    }
}

impl<'a, T: Read<'a>> Read<'a> for Option<T> {
    type View = T::View;
    const NULL: Result<Self, Problem> = Ok(None);

    fn view(cells: &'a wit::Cells, scalar: Scalar) -> Option<T::View> {
        T::view(cells, scalar)
    }

    #[inline(always)]
    fn get(view: &T::View, index: usize) -> Result<Self, Problem> {
        T::get(view, index).map(Some)
    }
}

impl<'a, T: Read<'a>> Read<'a> for Vec<T> {
    type View = (&'a [u32], Reader<'a, T>);

    fn view(cells: &'a wit::Cells, scalar: Scalar) -> Option<Self::View> {
        Some((&cells.lists.as_ref()?.offsets, Reader::new(cells, scalar)?))
    }

    fn get((offsets, elements): &Self::View, index: usize) -> Result<Self, Problem> {
        let list = range(offsets, index)?.map(|element| elements.get(element)).collect::<Result<_, _>>();
        list.map_err(|problem| if let Problem::Null = problem { Problem::NullElement } else { problem })
    }
}

/// Each line has the type, the case that it borrows, any that it widens, and how it is made of a slot.
macro_rules! slots {
    ($($field:ty: $case:ident $(or $narrower:ident)* of $slot:ty => $make:expr;)*) => {$(
        impl<'a> Read<'a> for $field {
            type View = Cow<'a, [$slot]>;

            fn view(cells: &'a wit::Cells, _: Scalar) -> Option<Self::View> {
                match &cells.values {
                    Values::$case(slots) => Some(slots.into()),
                    $(Values::$narrower(slots) => Some(slots.iter().map(|&slot| <$slot>::from(slot)).collect()),)*
                    _ => None,
                }
            }

            #[inline(always)]
            fn get(slots: &Self::View, index: usize) -> Result<Self, Problem> {
                slots.get(index).copied().map($make).ok_or(Problem::Malformed)
            }
        }
    )*};
}

slots! {
    bool: Booleans of u8 => |slot| slot != 0;
    i16: Int16s of i16 => Self::from;
    i32: Int32s or Int16s of i32 => Self::from;
    i64: Int64s or Int32s or Int16s of i64 => Self::from;
    f32: Float32s of f32 => Self::from;
    f64: Float64s or Float32s of f64 => Self::from;
    Date: Int32s of i32 => Self::from_days;
    Time: Int64s of i64 => Self;
    Timestamp: Int64s of i64 => Self::from_micros;
    TimestampTz: Int64s of i64 => Self::from_micros;
}

/// Each line has the type, the functions that give its view and a slot of that, and how it is made of the slot.
macro_rules! spans {
    ($($field:ty: $view:ident($type:ty), $get:ident => $make:expr;)*) => {$(
        impl<'a: 'b, 'b> Read<'a> for $field {
            type View = $type;

            fn view(cells: &'a wit::Cells, _: Scalar) -> Option<Self::View> {
                $view(cells)
            }

            #[inline(always)]
            fn get(view: &Self::View, index: usize) -> Result<Self, Problem> {
                $get(*view, index).map($make)
            }
        }
    )*};
}

type Texts<'a> = (&'a [u32], &'a str);
type Strings<'a> = (&'a [u32], &'a [u8]);

spans! {
    &'b str: texts(Texts<'a>), text => Self::from;
    String: texts(Texts<'a>), text => Self::from;
    Cow<'b, str>: texts(Texts<'a>), text => Self::from;
    Json<'b>: texts(Texts<'a>), text => |text| Self(text.into());
    &'b [u8]: strings(Strings<'a>), string => Self::from;
    Vec<u8>: strings(Strings<'a>), string => Self::from;
    Uuid: chunks(&'a [[u8; 16]]), chunk => Self::from_bytes;
    Interval: chunks(&'a [[u8; 16]]), chunk => Self::from_bytes;
}

#[derive(Default)]
pub enum Decimals<'a> {
    Scaled(&'a [[u8; 16]], u8),
    Integers(Cow<'a, [i64]>),
    Digits(Texts<'a>),
    #[default]
    None,
}

impl<'a> Read<'a> for Decimal {
    type View = Decimals<'a>;

    fn view(cells: &'a wit::Cells, scalar: Scalar) -> Option<Decimals<'a>> {
        Some(match scalar {
            Scalar::Decimal(size) => Decimals::Scaled(chunks(cells)?, Self::new(0, size.scale)?.scale),
            Scalar::Numeric => Decimals::Digits(texts(cells)?),
            _ => Decimals::Integers(i64::view(cells, scalar)?),
        })
    }

    #[inline(always)]
    fn get(view: &Decimals, index: usize) -> Result<Self, Problem> {
        match view {
            &Decimals::Scaled(slots, scale) => Ok(Self { unscaled: i128::from_le_bytes(chunk(slots, index)?), scale }),
            Decimals::Integers(slots) => i64::get(slots, index).map(Self::from),
            Decimals::Digits(texts) => text(*texts, index)?.parse().map_err(|_| Problem::NoDecimal),
            Decimals::None => Err(Problem::Malformed),
        }
    }
}

fn chunks(cells: &wit::Cells) -> Option<&[[u8; 16]]> {
    if let Values::Fixed(bytes) = &cells.values { Some(bytes.as_chunks().0) } else { None }
}

fn strings(cells: &wit::Cells) -> Option<Strings<'_>> {
    if let Values::Strings(strings) = &cells.values { Some((&strings.offsets, &strings.data)) } else { None }
}

fn texts(cells: &wit::Cells) -> Option<Texts<'_>> {
    strings(cells).and_then(|(offsets, data)| Some((offsets, str::from_utf8(data).ok()?)))
}

#[inline(always)]
fn chunk(chunks: &[[u8; 16]], index: usize) -> Result<[u8; 16], Problem> {
    chunks.get(index).copied().ok_or(Problem::Malformed)
}

#[inline(always)]
fn string<'a>((offsets, data): Strings<'a>, index: usize) -> Result<&'a [u8], Problem> {
    data.get(range(offsets, index)?).ok_or(Problem::Malformed)
}

#[inline(always)]
fn text<'a>((offsets, data): Texts<'a>, index: usize) -> Result<&'a str, Problem> {
    data.get(range(offsets, index)?).ok_or(Problem::Malformed)
}

#[inline(always)]
fn range(offsets: &[u32], index: usize) -> Result<std::ops::Range<usize>, Problem> {
    let Some(&[start, end, ..]) = offsets.get(index..) else { return Err(Problem::Malformed) };
    Ok(start as usize..end as usize)
}
