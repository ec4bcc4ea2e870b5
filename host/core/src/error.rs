use std::fmt;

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
    message: String,
}

impl Error {
    pub fn new(next: Next, message: impl Into<String>) -> Self {
        Self { next, message: message.into() }
    }

    pub fn interrupted() -> Self {
        Self::new(Next::Leave, "interrupted")
    }

    /// Says where the error happened.
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.next, format!("{place}: {}", self.message))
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
