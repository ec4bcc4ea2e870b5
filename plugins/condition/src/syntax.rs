//! A condition as it was written, before it meets a table.

use std::cmp::Ordering;

use tailrace_plugin::Scalar;

pub struct Expr {
    /// The byte that an error about this expression points to.
    pub at: usize,
    pub form: Form,
}

pub enum Form {
    Column(String),
    Null,
    Boolean(bool),
    Number(String),
    /// A quoted literal. Without a type of its own, it takes that of what it is compared with.
    Quoted(String, Option<Scalar>),
    Negate(Box<Expr>),
    Arithmetic(Box<Expr>, Operator, Box<Expr>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Compare(Box<Expr>, Comparison, Box<Expr>),
    IsNull(Box<Expr>),
    Is(Box<Expr>, bool),
    In(Box<Expr>, Vec<Expr>),
    Between(Box<Expr>, Box<Expr>, Box<Expr>),
    Like(Box<Expr>, Case, Box<Expr>),
}

impl Form {
    pub fn at(self, at: usize) -> Expr {
        Expr { at, form: self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `NotEqual`, with NULL as a value like any other.
    Distinct,
}

impl Comparison {
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual | Self::Distinct => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Matters,
    Ignored,
}

/// A mistake in the condition's text.
pub struct Error {
    at: usize,
    message: String,
}

impl Error {
    pub fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }

    pub fn locate(&self, sql: &str) -> String {
        let character = sql.char_indices().take_while(|(byte, _)| *byte < self.at).count() + 1;
        format!("`where`, at character {character}: {}", self.message)
    }
}
