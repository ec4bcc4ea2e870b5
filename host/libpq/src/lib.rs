//! What the Postgres source and the Postgres target share: connections, and values in their binary form.

use openssl_sys as _; // Linked for libpq.

pub mod binary;
mod cursor;
pub mod libpq;
pub mod numeric;
pub mod session;

pub use cursor::Cursor;
