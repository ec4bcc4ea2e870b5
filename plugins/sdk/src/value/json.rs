use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::ParseError;

/// JSON text, borrowed from its column and parsed only on demand. Two are equal if their text is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Json<'a>(pub(crate) Cow<'a, str>);

impl<'a> Json<'a> {
    /// Checks that the text is JSON.
    pub fn new(text: impl Into<Cow<'a, str>>) -> Result<Self, ParseError> {
        let text = text.into();
        serde_json::from_str::<IgnoredAny>(&text).map_err(|_| ParseError("JSON"))?;
        Ok(Self(text))
    }

    pub fn from_value(value: &impl Serialize) -> Result<Self, String> {
        serde_json::to_string(value).map(|text| Self(text.into())).map_err(|error| error.to_string())
    }

    /// Reads the document with serde. The error names the key at fault, and quotes no value.
    pub fn parse<'s, T: Deserialize<'s>>(&'s self) -> Result<T, String> {
        crate::deserialize::from_json(&self.0).map_err(|error| format!("unexpected JSON: {error}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Json<'_> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::new(text.to_owned())
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Takes any value, as it is written.
impl<'de> Deserialize<'de> for Json<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self(text.into_string().into()))
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}
