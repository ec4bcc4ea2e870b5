//! Plays each file of `tests/scenarios` four ways. `tests/README.md` describes the format.

mod parse;
mod play;

use play::{Mode, play};
use tailrace_tests::Route;

macro_rules! scenario {
    ($name:ident) => {
        mod $name {
            use super::*;

            #[test]
            fn direct_once() {
                play(stringify!($name), Route::Direct, Mode::Once);
            }

            #[test]
            fn direct_live() {
                play(stringify!($name), Route::Direct, Mode::Live);
            }

            #[test]
            fn kafka_once() {
                play(stringify!($name), Route::Kafka, Mode::Once);
            }

            #[test]
            fn kafka_live() {
                play(stringify!($name), Route::Kafka, Mode::Live);
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));
