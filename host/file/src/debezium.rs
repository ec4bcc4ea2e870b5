//! Debezium's change events, as Kafka Connect's JSON converter writes them.

use std::borrow::Cow;
use std::rc::Rc;

use tailrace_core::{Result, TableName, fatal};

use crate::json::{self, Object};
use crate::logical::Schema;
use crate::record::{Cell, Form, Image, Kind, Record};

const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// As text, as bytes, as a UUID and as an hstore.
const PLACEHOLDERS: [&str; 4] = [
    PLACEHOLDER,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
];
const MOST_SCHEMAS: usize = 1024;

/// Whether this belongs in a file of events, and cannot be a plain row.
pub fn is_message(object: &Object) -> bool {
    let has_table = || object.object("source").is_ok_and(|source| source.is_some_and(|source| source.has("table")));
    let is_note = || object.has("message") && object.has("source") && object.string("op").is_some_and(|op| op == "m");
    is_wrapper(object)
        || (object.has("op") && (object.has("after") || object.has("before") || has_table() || is_note()))
}

fn is_wrapper(object: &Object) -> bool {
    let is_struct = |(name, json): &(Cow<str>, &str)| {
        matches!(&**name, "schema" | "payload") && (json.starts_with('{') || *json == "null")
    };
    let is_event =
        || object.object("payload").is_ok_and(|payload| payload.is_some_and(|it| it.has("op") || is_aside(&it)));
    object.has("payload") && object.0.iter().all(is_struct) && (object.has("schema") || is_event())
}

/// A heartbeat, the edge of a transaction, or DDL. One field's name is not enough, since a plain row may have it.
pub fn is_aside(object: &Object) -> bool {
    let has_only = |names: &[&str]| object.0.len() == names.len() && names.iter().all(|name| object.has(name));
    let is_edge = object.string("status").is_some_and(|status| matches!(&*status, "BEGIN" | "END"));
    let has_source = || object.get("source").is_some_and(|source| source.starts_with('{'));
    has_only(&["ts_ms"])
        || (is_edge && (object.has("event_count") || has_only(&["status", "id", "ts_ms"])))
        || (object.has("ddl") && (has_source() || object.has("databaseName") || object.has("tableChanges")))
}

#[derive(Default)]
pub struct Events {
    /// By their text, which each event repeats.
    schemas: foldhash::HashMap<String, Rc<Schema>>,
}

impl Events {
    /// `None` for what changes no row. `unnamed` is the table of an event that names none.
    pub fn read<'a>(&mut self, message: Object<'a>, unnamed: &'a TableName) -> Result<Option<Record<'a>>> {
        let (schema, event) = match is_wrapper(&message) {
            true => (message.get("schema"), message.object("payload")?),
            false => (None, Some(message)),
        };
        let Some(event) = event else { return Ok(None) };
        let kind = match event.string("op").as_deref() {
            Some("r") => Kind::Read,
            Some("c") => Kind::Create,
            Some("u") => Kind::Update,
            Some("d") => Kind::Delete,
            Some("t") => Kind::Truncate,
            Some("m") => return Ok(None),
            None if is_aside(&event) => return Ok(None),
            _ => return Err(fatal!("in a file of change events, each line needs an `op` of r, c, u, d or t")),
        };
        let schema = schema.map(|text| self.schema(text)).transpose()?;
        let read = |name| event.object(name)?.map(|object| image(object, schema.as_deref())).transpose();
        let (before, mut after) = match kind {
            Kind::Truncate => (None, Vec::new()),
            Kind::Delete => (Some(read("before")?.ok_or_else(|| fatal!("the delete has no `before`"))?), Vec::new()),
            _ => (
                if kind == Kind::Update { read("before")? } else { None },
                read("after")?.ok_or_else(|| fatal!("the event has no `after`"))?,
            ),
        };
        for (name, cell) in after.iter_mut().filter(|(_, cell)| matches!(cell, Cell::Unavailable)) {
            if let Some((_, old @ Cell::Value(..))) = before.iter().flatten().find(|(other, _)| other == name) {
                *cell = old.clone();
            }
        }
        let source = event.object("source")?.unwrap_or_default();
        // MySQL has databases in the place of schemas.
        let namespace = source.string("schema").or_else(|| source.string("db")).unwrap_or("public".into());
        let table = source.string("table").map(|name| Cow::Owned(TableName::new(namespace, name)));
        let (plain, lsn) = (Record::new(unnamed, kind, 0, after), source.get("lsn").and_then(|lsn| lsn.parse().ok()));
        Ok(Some(Record { table: table.unwrap_or(Cow::Borrowed(unnamed)), before, schema, lsn, ..plain }))
    }

    fn schema(&mut self, text: &str) -> Result<Rc<Schema>> {
        if let Some(schema) = self.schemas.get(text) {
            return Ok(schema.clone());
        }
        if self.schemas.len() == MOST_SCHEMAS {
            self.schemas.clear();
        }
        Ok(self.schemas.entry(text.into()).or_insert(Rc::new(Schema::parse(text)?)).clone())
    }
}

fn image<'a>(object: Object<'a>, schema: Option<&Schema>) -> Result<Image<'a>> {
    let mut image = object.into_image()?;
    for (guess, (name, cell)) in image.iter_mut().enumerate() {
        if let Some(field) = schema.and_then(|schema| schema.field(name, guess)).filter(|_| !is_placeholder(cell)) {
            field.decode(cell).ok_or_else(|| fatal!("column {name} is not encoded as the event's schema says"))?;
        }
        // In an array of decimals, it shows only once they are decoded.
        if is_placeholder(cell) {
            *cell = Cell::Unavailable;
        }
    }
    Ok(image)
}

/// Debezium gives the placeholder the column's type.
fn is_placeholder(cell: &Cell) -> bool {
    let is_byte =
        |(cell, byte): (&Cell, u8)| matches!(cell, Cell::Value(_, text) if text.parse() == Ok(f64::from(byte)));
    match cell {
        Cell::Value(Form::Literal, text)
            if text.starts_with('[') && (PLACEHOLDER.len()..1024).contains(&text.len()) =>
        {
            match &json::elements(text).unwrap_or_default()[..] {
                [only] => is_placeholder(only),
                bytes => bytes.len() == PLACEHOLDER.len() && bytes.iter().zip(PLACEHOLDER.bytes()).all(is_byte),
            }
        }
        Cell::Value(_, text) => PLACEHOLDERS.contains(&&**text),
        _ => false,
    }
}
