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

/// Declares a test for each way to play a scenario, which passes that way to `$play`.
macro_rules! in_each_way {
    ($play:expr) => {
        $crate::scenario::in_each_way! { $play;
            direct_once_clean_duckdb: Direct Once Clean Duckdb,
            direct_live_killed_postgres: Direct Live Killed Postgres,
            kafka_once_killed_duckdb: Kafka Once Killed Duckdb,
            kafka_live_clean_postgres: Kafka Live Clean Postgres,
            // The four above have every pair of choices, but that the target goes with the mode.
            #[ignore = "`make e2e` runs it"] direct_once_clean_postgres: Direct Once Clean Postgres,
            #[ignore = "`make e2e` runs it"] direct_once_killed_duckdb: Direct Once Killed Duckdb,
            #[ignore = "`make e2e` runs it"] direct_once_killed_postgres: Direct Once Killed Postgres,
            #[ignore = "`make e2e` runs it"] direct_live_clean_duckdb: Direct Live Clean Duckdb,
            #[ignore = "`make e2e` runs it"] direct_live_clean_postgres: Direct Live Clean Postgres,
            #[ignore = "`make e2e` runs it"] direct_live_killed_duckdb: Direct Live Killed Duckdb,
            #[ignore = "`make e2e` runs it"] kafka_once_clean_duckdb: Kafka Once Clean Duckdb,
            #[ignore = "`make e2e` runs it"] kafka_once_clean_postgres: Kafka Once Clean Postgres,
            #[ignore = "`make e2e` runs it"] kafka_once_killed_postgres: Kafka Once Killed Postgres,
            #[ignore = "`make e2e` runs it"] kafka_live_clean_duckdb: Kafka Live Clean Duckdb,
            #[ignore = "`make e2e` runs it"] kafka_live_killed_duckdb: Kafka Live Killed Duckdb,
            #[ignore = "`make e2e` runs it"] kafka_live_killed_postgres: Kafka Live Killed Postgres,
        }
    };
    ($play:expr; $($(#[$attribute:meta])? $name:ident: $route:ident $mode:ident $weather:ident $target:ident,)*) => {$(
        #[test]
        $(#[$attribute])?
        fn $name() {
            use $crate::scenario::{Mode, Way, Weather};
            use tailrace_tests::{Route, Target};
            $play(Way { route: Route::$route, mode: Mode::$mode, weather: Weather::$weather, target: Target::$target });
        }
    )*};
}
pub(crate) use in_each_way;

macro_rules! scenario {
    ($name:ident) => {
        mod $name {
            in_each_way!(|way| super::play_file(stringify!($name), way));
        }
    };
}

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
