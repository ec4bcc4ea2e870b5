//! The row level: structs whose fields are columns, and functions of them.
//!
//! Names and types are settled once, in [`Bound::new`]. The loop over a batch is then compiled for the one struct and
//! function, so that a row costs no lookup, dispatch or allocation.

mod bound;
mod field;
mod read;
mod write;

use std::fmt::Display;

pub use bound::{Bound, Inputs};
pub use field::{Description, Field};
pub use read::{Reader, Sources};
pub use write::{Builder, write};

use crate::Failure;

/// A struct whose fields are columns. Derive it.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a row", note = "add `#[derive(Row)]` to the struct")]
pub trait Row {
    #[doc(hidden)]
    const FIELDS: &'static [Description];

    #[doc(hidden)]
    fn write(&self, builders: &mut [Builder]) -> Result<(), Fault>;
}

/// A [`Row`] that may borrow from a batch. The derive implements it too.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a row", note = "take a `#[derive(Row)]` struct by value")]
pub trait ReadRow<'a>: Row + Sized {
    type Readers;

    fn readers(sources: &Sources<'a, '_>) -> Result<Self::Readers, Failure>;

    fn read(readers: &Self::Readers, row: usize) -> Result<Self, Fault>;
}

/// No columns.
impl Row for () {
    const FIELDS: &'static [Description] = &[];

    #[inline]
    fn write(&self, _: &mut [Builder]) -> Result<(), Fault> {
        Ok(())
    }
}

/// What a [`transform`](crate::transform) returns: `bool` to filter, a [`Row`] of computed columns, an `Option` of one
/// to do both, or a `Result` of any of these, whose error stops the pipeline at that row.
#[diagnostic::on_unimplemented(
    message = "a transform cannot return `{Self}`",
    note = "return `bool`, a `#[derive(Row)]` struct, an `Option` of such a struct, or a `Result` of one of these"
)]
pub trait Outcome {
    #[doc(hidden)]
    type Computed: Row;
    #[doc(hidden)]
    const FILTERS: bool;

    #[doc(hidden)]
    fn computed(self) -> Result<Option<Self::Computed>, String>;
}

impl Outcome for bool {
    type Computed = ();
    const FILTERS: bool = true;

    #[inline]
    fn computed(self) -> Result<Option<()>, String> {
        Ok(self.then_some(()))
    }
}

#[diagnostic::do_not_recommend]
impl<R: Row> Outcome for R {
    type Computed = R;
    const FILTERS: bool = false;

    fn computed(self) -> Result<Option<R>, String> {
        Ok(Some(self))
    }
}

#[diagnostic::do_not_recommend]
impl<R: Row> Outcome for Option<R> {
    type Computed = R;
    const FILTERS: bool = true;

    fn computed(self) -> Result<Option<R>, String> {
        Ok(self)
    }
}

impl<O: Outcome, E: Display> Outcome for Result<O, E> {
    type Computed = O::Computed;
    const FILTERS: bool = O::FILTERS;

    fn computed(self) -> Result<Option<O::Computed>, String> {
        self.map_err(|error| error.to_string())?.computed()
    }
}

/// The config of a function that takes none. Any key is a mistake.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

/// Why a cell and a field do not go together.
#[derive(Clone, Copy)]
pub enum Problem {
    Null,
    NullElement,
    NoDecimal,
    DoesNotFit,
    Malformed,
}

/// A problem with the field at this place.
#[derive(Clone, Copy)]
pub struct Fault(usize, Problem);

impl Fault {
    #[cold]
    pub(crate) fn at(self, row: usize, fields: &[Description]) -> Failure {
        let Description { field, column, computes, .. } = fields[self.0];
        let cause = match self.1 {
            Problem::Null => format!("is NULL; make the plugin's field `{field}` an `Option`"),
            Problem::NullElement => {
                format!("has a NULL element; make the plugin's field `{field}` a `Vec` of `Option`")
            }
            Problem::NoDecimal => {
                format!("is NaN, infinite or over 38 digits; make the plugin's field `{field}` a `&str`")
            }
            Problem::DoesNotFit => format!(
                "is {computes}, which cannot hold every digit of the plugin's value; `round` it, or widen the field \
                 `{field}`"
            ),
            Problem::Malformed => "does not have one value of its type for each row of the batch".into(),
        };
        Failure::at(row, format!("column \"{column}\" {cause}"))
    }
}
