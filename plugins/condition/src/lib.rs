//! A SQL condition, as `filter` and `route` take it.
//!
//! For what it accepts it answers as Postgres does, in the `C` collation and the UTC zone; the rest it refuses, with
//! the position. The text is lexed, parsed and bound to the table once, and then evaluated a column at a time.
//! It is tested through `filter`.

mod bind;
mod condition;
mod lexer;
mod like;
mod literal;
mod numeric;
mod operand;
mod parser;
mod syntax;
mod temporal;
mod term;

pub use bind::Binder;
pub use condition::Condition;
