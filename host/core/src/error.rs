use std::fmt;
use std::sync::Arc;

use crate::{Changes, Table};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What to do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Stop with the position held. The message names the cause and the remedy.
    Stop,
    /// Start the stage again from its checkpoint, after a pause.
    Retry,
    /// Nothing is wrong: a wait was cut short because the stage is ending.
    Leave,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub next: Next,
    /// A target refuses some row, and would take the others.
    pub is_rejection: bool,
    message: String,
    /// The table of the row that the message names, the words that name it, and its `sequence`.
    row: Option<(Arc<Table>, String, u64)>,
}

impl Error {
    pub fn new(next: Next, message: impl Into<String>) -> Self {
        Self { next, is_rejection: false, message: message.into(), row: None }
    }

    pub fn rejection(message: impl Into<String>) -> Self {
        Self { is_rejection: true, ..Self::new(Next::Stop, message) }
    }

    pub fn interrupted() -> Self {
        Self::new(Next::Leave, "interrupted")
    }

    /// Says where the error happened.
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// Says at which row the error happened.
    pub fn in_row(self, changes: &Changes, row: usize) -> Self {
        let words = changes.describe(row);
        let row = Some((changes.table.clone(), words.clone(), changes.stamps[row].sequence));
        Self { row, ..self.within(format_args!("in {words}")) }
    }

    /// That of the row at fault, if one is.
    pub fn sequence(&self) -> Option<u64> {
        self.row.as_ref().map(|(.., sequence)| *sequence)
    }

    /// The message, without the words that name the row.
    pub fn without_row(&self) -> String {
        self.row.iter().fold(self.message.clone(), |text, (_, words, _)| text.replacen(&format!("in {words}: "), "", 1))
    }

    /// Takes the row's key out of the message if it is a secret, which the code that named it could not know.
    pub fn discreet(self, is_key_secret: impl Fn(&Table) -> bool) -> Self {
        match self.row.as_ref().filter(|(table, ..)| is_key_secret(table)) {
            Some((table, words, sequence)) => {
                let vague = format!("a row of {}", table.name);
                Self {
                    message: self.message.replace(words, &vague),
                    row: Some((table.clone(), vague, *sequence)),
                    ..self
                }
            }
            None => self,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::new(Next::Stop, error.to_string())
    }
}

/// An error that no retry can cure.
#[macro_export]
macro_rules! fatal {
    ($($message:tt)*) => { $crate::Error::new($crate::Next::Stop, format!($($message)*)) };
}

/// An error that a retry may cure.
#[macro_export]
macro_rules! transient {
    ($($message:tt)*) => { $crate::Error::new($crate::Next::Retry, format!($($message)*)) };
}
