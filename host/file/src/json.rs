//! JSON Lines. Values stay as their text, so that no number passes through a float.

use std::borrow::Cow;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tailrace_core::{Result, TableName, fatal};

use crate::debezium::{self, Events};
use crate::lines::Lines;
use crate::record::{Cell, Extent, Form, Image, Kind, Record, Visit};
use crate::{DEEPEST_JSON, MOST_COLUMNS};

/// Goes by the first line that is no aside.
pub fn has_events(mut lines: Lines) -> Result<bool> {
    let mut text = String::new();
    while next_object(&mut lines, &mut text)? {
        let object = Object::parse(&text).map_err(|error| lines.blame(lines.number, error))?;
        if debezium::is_message(&object) || !debezium::is_aside(&object) {
            return Ok(debezium::is_message(&object));
        }
    }
    Ok(true)
}

pub fn scan(lines: &mut Lines, table: &TableName, has_events: bool, visit: Visit) -> Result<()> {
    let (mut text, mut events) = (String::new(), Events::default());
    while next_object(lines, &mut text)? {
        let line = lines.number;
        let blame = |error| lines.blame(line, error);
        let object = Object::parse(&text).map_err(blame)?;
        if has_events {
            let extent = Extent { offset: lines.end - text.len() as u64, len: text.len() as u32, hash: hash(&text) };
            let event = events.read(object, table).map_err(blame)?;
            event.map(|event| visit(&Record { line, extent, ..event })).transpose()?;
        } else if debezium::is_message(&object) {
            return Err(blame(fatal!("this is a change event among plain rows; give each kind a file of its own")));
        } else {
            visit(&Record::new(table, Kind::Row, line, object.into_image().map_err(blame)?))?;
        }
    }
    Ok(())
}

/// Puts the next line that is neither blank nor a tombstone in `text`. Returns false at the end of the file.
fn next_object(lines: &mut Lines, text: &mut String) -> Result<bool> {
    loop {
        text.clear();
        let has_line = lines.append_to(text)?;
        if !has_line || !matches!(text.trim(), "" | "null") {
            return Ok(has_line);
        }
    }
}

pub fn hash(line: &str) -> u32 {
    xxhash_rust::xxh3::xxh3_64(line.as_bytes()) as u32
}

/// The fields of an object, in order.
#[derive(Default)]
pub struct Object<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        match text.trim_start().bytes().next() {
            Some(b'{') => {}
            Some(b'[') => {
                return Err(fatal!("this is a JSON array; put one object on each line, as `jq -c '.[]'` does"));
            }
            _ => return Err(fatal!("expected a JSON object")),
        }
        // No error of syntax quotes the text.
        serde_json::from_str(text).map_err(|error| {
            let message = error.to_string();
            match message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause) {
                _ if error.is_eof() => fatal!("the object does not end on its line; put each on one, as `jq -c` does"),
                cause if error.is_data() => fatal!("{cause}"),
                cause => fatal!("this is not one JSON object ({cause} at byte {})", error.column()),
            }
        })
    }

    /// `None` if the field is null, too.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(key, json)| key == name && *json != "null").map(|&(_, json)| json)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(key, _)| key == name)
    }

    pub fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name).and_then(unquote)
    }

    pub fn object(&self, name: &str) -> Result<Option<Self>> {
        self.get(name).map(|json| Self::parse(json).map_err(|error| error.within(name))).transpose()
    }

    pub fn into_image(self) -> Result<Image<'a>> {
        let field = |(name, json): (Cow<'a, str>, _)| match cell(json) {
            Some(cell) => Ok((name, cell)),
            None if json.starts_with('"') => {
                Err(fatal!("column {name} has half of a surrogate pair, which is no text"))
            }
            None => Err(fatal!("column {name} is nested over {DEEPEST_JSON} deep")),
        };
        self.0.into_iter().map(field).collect()
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
            if self.0.len() == MOST_COLUMNS {
                return Err(serde::de::Error::custom(format_args!("the object has over {MOST_COLUMNS} fields")));
            }
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}

/// Of valid JSON.
pub fn cell(json: &str) -> Option<Cell<'_>> {
    match json.bytes().next()? {
        b'n' => Some(Cell::Null),
        b'"' => Some(Cell::Value(Form::String, unquote(json)?)),
        _ => is_shallow(json).then_some(Cell::Value(Form::Literal, json.into())),
    }
}

pub fn elements(json: &str) -> Option<Vec<Cell<'_>>> {
    serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(|element| cell(element.get())).collect()
}

pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok() && is_shallow(text)
}

fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') { serde_json::from_str::<String>(json).ok().map(Cow::Owned) } else { Some(inside.into()) }
}

fn is_shallow(json: &str) -> bool {
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    json.len() <= 2 * DEEPEST_JSON
        || json.bytes().all(|byte| {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = true,
                b'"' => is_quoted = !is_quoted,
                b'[' | b'{' if !is_quoted => depth += 1,
                b']' | b'}' if !is_quoted => depth -= 1,
                _ => {}
            }
            depth <= DEEPEST_JSON
        })
}
