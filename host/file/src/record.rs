//! What every format is read into: rows and events whose cells are still text.

use std::borrow::Cow;
use std::rc::Rc;

use tailrace_core::{Error, Result, Signal, TableName};

use crate::folder::{Entry, Format};
use crate::lines::Lines;
use crate::logical::Schema;
use crate::{Config, csv, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// A field of CSV, which may be of any type.
    Field,
    /// What a JSON string holds.
    String,
    /// Any other JSON.
    Literal,
}

#[derive(Clone)]
pub enum Cell<'a> {
    /// The row does not mention the column.
    Missing,
    /// Debezium's placeholder for a large value that an update left as it was.
    Unavailable,
    Null,
    Value(Form, Cow<'a, str>),
}

pub type Image<'a> = Vec<(Cow<'a, str>, Cell<'a>)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Names columns, and is no row.
    Header,
    Row,
    Read,
    Create,
    Update,
    Delete,
    Truncate,
}

/// Where a record is. Places are in the order in which they are read.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: u32,
    pub line: u64,
}

/// The bytes of an event, by which it can be read again alone.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub offset: u64,
    pub len: u32,
    pub hash: u32,
}

pub struct Record<'a> {
    pub table: Cow<'a, TableName>,
    pub kind: Kind,
    pub line: u64,
    pub before: Option<Image<'a>>,
    pub after: Image<'a>,
    pub extent: Extent,
    pub schema: Option<Rc<Schema>>,
    /// The event's place in Postgres's log, if it says.
    pub lsn: Option<u64>,
}

impl<'a> Record<'a> {
    pub fn new(table: &'a TableName, kind: Kind, line: u64, after: Image<'a>) -> Self {
        let (table, extent) = (Cow::Borrowed(table), Extent::default());
        Self { table, kind, line, before: None, after, extent, schema: None, lsn: None }
    }

    pub fn is_event(&self) -> bool {
        !matches!(self.kind, Kind::Header | Kind::Row)
    }

    pub fn blame(&self, entry: &Entry, error: Error) -> Error {
        error.within(format_args!("{}:{}", entry.path.display(), self.line))
    }
}

pub type Visit<'v> = &'v mut dyn FnMut(&Record) -> Result<()>;

/// Shows each record of a file, and returns the digest of its bytes. The plain rows of a table that is not selected
/// are left unread, after a `Header` without columns.
pub fn scan(entry: &Entry, config: &Config, stop: &Signal, visit: Visit) -> Result<u128> {
    let (table, mut lines) = (entry.table(), Lines::open(entry, stop)?);
    let has_events = entry.format == Format::JsonLines && json::has_events(Lines::open(entry, stop)?)?;
    match entry.format {
        _ if !has_events && !config.selects(&table) => visit(&Record::new(&table, Kind::Header, 1, Vec::new()))?,
        Format::JsonLines => json::scan(&mut lines, &table, has_events, visit)?,
        Format::Delimited(usual) => csv::scan(&mut lines, &table, usual, visit)?,
    }
    Ok(lines.digest())
}
