//! Messages for the host's log. Natively they go to stderr.

use std::fmt::Display;

use crate::component::bindings::tailrace::plugin::log::{Level, log};

pub fn debug(message: impl Display) {
    send(Level::Debug, &message);
}

pub fn info(message: impl Display) {
    send(Level::Info, &message);
}

pub fn warn(message: impl Display) {
    send(Level::Warn, &message);
}

pub fn error(message: impl Display) {
    send(Level::Error, &message);
}

fn send(level: Level, message: &dyn Display) {
    if cfg!(target_arch = "wasm32") { log(level, &message.to_string()) } else { eprintln!("{level:?}: {message}") }
}
