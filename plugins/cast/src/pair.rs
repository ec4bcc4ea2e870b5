//! A cast from one type to another. Each goes through text, so that one exact reader for each type serves all pairs.

use common::parse::Elements;
use common::text::{self, Texts};
use common::types::{is_float, is_instant, is_integer, is_number};
use tailrace_plugin::{Cells, Column, ColumnType, Conversion, Failure, Scalar};

pub struct Pair {
    column: String,
    from: ColumnType,
    to: ColumnType,
}

impl Pair {
    pub fn new(column: &Column, to: ColumnType) -> Result<Self, String> {
        let from = column.column_type;
        if to == Scalar::Text.into() || (from.is_list == to.is_list && exists(from.scalar, to.scalar)) {
            return Ok(Self { column: column.name.clone(), from, to });
        }
        let remedy = match from.scalar {
            Scalar::Json => "use json-extract",
            _ if from.is_list => "cast it to an array, or to text",
            _ => "choose another type, such as text",
        };
        Err(format!("column \"{}\" is {from}, which has no cast to {to}; {remedy}", column.name))
    }

    pub fn conversion(&self, column: usize) -> Conversion {
        let (from, to) = (self.from.scalar, self.to.scalar);
        // An exact cast merges only values that are written in several ways, such as 1 and 01, or 0 and -0.
        let is_one_to_one = match (from, to) {
            _ if from == to || to == Scalar::Text => true,
            (Scalar::Int16, Scalar::Float32) | (Scalar::Int16 | Scalar::Int32 | Scalar::Float32, Scalar::Float64) => {
                true
            }
            (Scalar::Text | Scalar::Numeric, _) => false,
            _ => !is_float(from) && !is_float(to),
        };
        Conversion { is_one_to_one, ..Conversion::of(column, self.to).revealing() }
    }

    pub fn convert(&self, cells: &Cells) -> Result<Cells, Failure> {
        let Self { column, from, to } = self;
        if from == to {
            return Ok(cells.clone());
        }
        if *to == Scalar::Text.into() {
            return Ok(Texts::of(cells, *from)?.cells());
        }
        let (texts, mut elements) = (self.texts(cells)?, Elements::new(*to));
        if from.is_list {
            for list in cells.lists()? {
                match list {
                    Some(list) => elements.push(list.map(|index| texts.get(index))),
                    None => elements.push_null(),
                }
            }
        } else {
            texts.iter().for_each(|text| elements.push([text]));
        }
        elements.parse().map_err(|row| {
            let remedy = "choose a type that holds it, or keep the row out with a filter before this transform";
            Failure::at(row, format!("a value of column \"{column}\" cannot be cast to {to} exactly; {remedy}"))
        })
    }

    /// The values, as the new type reads them.
    fn texts(&self, cells: &Cells) -> Result<Texts, Failure> {
        let (from, to) = (self.from.scalar, self.to.scalar);
        let float = |value: f64, out: &mut String| match to {
            // The shortest digits of a large float end in zeros that it does not have.
            _ if is_integer(to) && value.fract() == 0.0 => text::display(value as i128, out),
            // Rounding the shortest digits instead would round twice.
            Scalar::Float32 if (value as f32).is_normal() => text::display(value as f32, out),
            _ => text::display(format_args!("{value:e}"), out),
        };
        Ok(match from {
            Scalar::Boolean if is_integer(to) => {
                Texts::write(cells.booleans()?.map(|v| v.map(u8::from)), text::display)
            }
            Scalar::Float32 if is_integer(to) || to == Scalar::Float64 => {
                Texts::write(cells.float32s()?.map(|value| value.map(f64::from)), float)
            }
            Scalar::Float64 if is_integer(to) || to == Scalar::Float32 => Texts::write(cells.float64s()?, float),
            Scalar::Timestamp | Scalar::TimestampTz if to == Scalar::Date => {
                let stamps = Texts::of(cells, Scalar::Timestamp.into())?;
                Texts::write(stamps.iter(), |stamp, out| out.extend(stamp.split(" 00:00:00")))
            }
            Scalar::TimestampTz if to == Scalar::Timestamp => Texts::of(cells, to.into())?,
            _ => Texts::of(cells, from.into())?,
        })
    }
}

fn exists(from: Scalar, to: Scalar) -> bool {
    let is_flag = |a, b| a == Scalar::Boolean && is_integer(b);
    from == to
        || [from, to].contains(&Scalar::Text)
        || (is_number(from) && is_number(to))
        || (is_instant(from) && is_instant(to))
        || is_flag(from, to)
        || is_flag(to, from)
}
