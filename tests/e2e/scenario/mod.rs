//! Plays each file of `tests/scenarios` sixteen ways. `tests/README.md` describes the format.

mod checks;
mod kafka_settings;
mod killer;
mod parse;
mod play;
mod runner;
mod servers;

use std::fs;

pub use play::play;
pub use runner::{Mode, Way, Weather};
use tailrace_tests::repository;
pub use tailrace_tests::{Route, Target};

include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));

fn play_file(name: &str, way: Way) {
    let file = format!("tests/scenarios/{name}.scenario");
    play(&file, &fs::read_to_string(repository().join(&file)).unwrap(), way);
}

/// `TAILRACE_SEED`, or else a number that is fixed for each test.
pub fn seed(name: &str, way: Way) -> u64 {
    let way = [way.route as u8, way.mode as u8, way.weather as u8];
    let fixed = name.bytes().chain(way).fold(0, |hash: u32, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    std::env::var("TAILRACE_SEED").map_or(fixed.into(), |seed| seed.parse().unwrap())
}
