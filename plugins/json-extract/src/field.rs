//! One path, and the column that it gives.

use std::borrow::Cow;

use common::json::{Json, Shape};
use common::parse::Elements;
use common::types;
use serde::Deserialize;
use tailrace_plugin::{ColumnType, Failure, Scalar};

use crate::path::Path;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldConfig {
    path: String,
    r#type: Option<String>,
    name: Option<String>,
}

pub struct Field {
    pub name: String,
    pub column_type: ColumnType,
    path: Path,
}

impl Field {
    pub fn new(config: FieldConfig, column: &str) -> Result<Self, String> {
        let path = Path::parse(&config.path).map_err(|at| {
            format!("`path` makes no sense from character {at}; write it like items[0].\"unit price\", with no `$`")
        })?;
        let column_type = types::parse(config.r#type.as_deref().unwrap_or("text"))
            .ok_or_else(|| format!("`type` is unknown; {}", types::KNOWN))?;
        Ok(Self { name: config.name.unwrap_or_else(|| path.name(column)), column_type, path })
    }

    /// Adds this field's value in a document to `column`. `None` if it is of the wrong kind.
    pub fn collect<'a>(&self, document: Option<Json<'_, 'a>>, column: &mut Elements<Cow<'a, str>>) -> Option<()> {
        let value = document.and_then(|root| self.path.follow(root));
        match value.filter(|value| value.source().shape != Shape::Null) {
            None => column.push_null(),
            Some(value) if !self.column_type.is_list => column.push([self.text(value)?]),
            Some(list) if list.source().shape == Shape::Array => {
                column.push(list.children().map(|value| self.text(value)).collect::<Option<Vec<_>>>()?);
            }
            Some(_) => return None,
        }
        Some(())
    }

    /// The text for the type to read. A string may hold any type, since JSON has no other way to write most.
    fn text<'a>(&self, value: Json<'_, 'a>) -> Option<Option<Cow<'a, str>>> {
        let (source, scalar) = (value.source(), self.column_type.scalar);
        let fits = match source.shape {
            Shape::Null => return Some(None),
            _ if scalar == Scalar::Json => return Some(Some(source.text.into())),
            Shape::PlainString | Shape::EscapedString => true,
            Shape::Number => scalar == Scalar::Text || types::is_number(scalar),
            Shape::Boolean => matches!(scalar, Scalar::Text | Scalar::Boolean),
            Shape::Array | Shape::Object => false,
        };
        fits.then(|| Some(source.content()))
    }

    pub fn misfit(&self, row: usize) -> Failure {
        let remedy = "give the field a `type` that holds it, such as json, which holds anything";
        Failure::at(row, format!("the value for column \"{}\" does not fit {}; {remedy}", self.name, self.column_type))
    }
}
