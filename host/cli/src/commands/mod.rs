pub mod check;
pub mod drop;
pub mod init;
pub mod plugin;
pub mod quarantine;
pub mod query;
pub mod refresh;
pub mod run;
pub mod verify;

use std::io::Write;

/// `println!` panics if the reader has gone.
fn say(line: impl std::fmt::Display) {
    _ = writeln!(std::io::stdout(), "{line}");
}
