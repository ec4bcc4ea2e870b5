//! How each column's values travel.

use serde::{Deserialize, Serialize};
use tailrace_core::{CellsBuilder, Scalar, Type};
pub use tailrace_libpq::binary::{EPOCH_MICROS, Element, Unfit};
use tailrace_libpq::binary::{built_in, decode_array, numeric};

use crate::catalog::{Attribute, Types};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    Value(Element),
    Array(Element),
    /// Binary in a form that only the server knows, with the type that can read it. The server turns it into text.
    Foreign(u32),
    /// An array of such values, with the type of its elements.
    ForeignArray(u32),
    /// The type has no binary form, so it comes as text.
    Printed,
}

impl Codec {
    pub fn choose(column: &Attribute, as_text: bool, types: &Types) -> Self {
        let (mut modifier, mut dimensions) = (column.modifier, column.dimensions);
        // A domain's precision is on the domain, however deep.
        let mut resolve = |oid| {
            let mut info = types.get(oid)?;
            while info.kind == 'd' {
                (modifier, dimensions) = (modifier.max(info.modifier), dimensions.max(info.dimensions));
                info = types.get(info.base)?;
            }
            Some(info)
        };
        let Some(outer) = resolve(column.type_oid).filter(|info| info.has_binary) else { return Self::Printed };
        let inner = outer.element.and_then(resolve).unwrap_or(outer);

        let element = match inner.oid {
            26 => Some(Element::Oid),
            3802 => Some(Element::Jsonb),
            1700 => Some(Element::Plain(numeric(modifier))),
            _ if inner.kind == 'e' || (inner.kind == 'b' && inner.name == "citext") => {
                Some(Element::Plain(Scalar::Text))
            }
            oid => inner.money_scale.map(Element::Money).or(built_in(oid).map(Element::Plain)),
        };
        match (element, outer.element) {
            _ if as_text || (outer.element.is_some() && dimensions > 1) => Self::Foreign(outer.oid),
            (Some(element), None) => Self::Value(element),
            (Some(element), Some(_)) => Self::Array(element),
            (None, None) => Self::Foreign(outer.oid),
            (None, Some(_)) => Self::ForeignArray(inner.oid),
        }
    }

    pub fn ty(self) -> Type {
        match self {
            Self::Value(element) => element.scalar().into(),
            Self::Array(element) => Type { scalar: element.scalar(), list: true },
            Self::Foreign(_) | Self::Printed => Scalar::Text.into(),
            Self::ForeignArray(_) => Type { scalar: Scalar::Text, list: true },
        }
    }

    /// The type that the server needs to print this column's values.
    pub fn foreign_type(self) -> Option<u32> {
        match self {
            Self::Foreign(oid) | Self::ForeignArray(oid) => Some(oid),
            _ => None,
        }
    }

    #[inline]
    pub fn decode(self, bytes: &[u8], out: &mut CellsBuilder) -> Result<(), Unfit> {
        match self {
            Self::Value(element) => return element.decode(bytes, out),
            Self::Array(element) => return decode_array(element, bytes, out),
            Self::ForeignArray(_) => return decode_array(Element::Plain(Scalar::Bytes), bytes, out),
            Self::Foreign(_) | Self::Printed => out.push_bytes(bytes),
        }
        Ok(())
    }
}
