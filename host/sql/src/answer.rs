//! The answer to a user's own query, with every value as the target prints it.

use tailrace_core::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Number,
    /// A boolean, or JSON.
    Json,
    Text,
}

/// How to print lists, structs and maps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nested {
    AsText,
    AsJson,
}

type Visit<'a> = &'a mut dyn FnMut(&[Option<&str>]) -> Result<()>;
type Read = Box<dyn FnOnce(Visit) -> Result<()>>;

pub struct Answer {
    pub columns: Vec<(String, Kind)>,
    read: Read,
}

impl Answer {
    pub fn new(columns: Vec<(String, Kind)>, read: impl FnOnce(Visit) -> Result<()> + 'static) -> Self {
        Self { columns, read: Box::new(read) }
    }

    pub fn for_each_row(self, mut visit: impl FnMut(&[Option<&str>]) -> Result<()>) -> Result<()> {
        (self.read)(&mut visit)
    }
}
