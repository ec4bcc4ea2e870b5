//! Runs the soak for long. A panic, and so a status other than 0, is its failure.
//!
//! | Variable        | Default | Meaning                                         |
//! |-----------------|---------|-------------------------------------------------|
//! | `SOAK_SECONDS`  | 600     | It goes on for at least this long               |
//! | `SOAK_FAULTS`   | 200     | and until it has caused this many faults        |
//! | `TAILRACE_SEED` | random  | Chooses the order of faults and DDL, and pauses |

use std::time::Duration;

use tailrace_tests::{setting, soak};

fn main() {
    soak(Duration::from_secs(setting("SOAK_SECONDS", "600")), setting("SOAK_FAULTS", "200"));
}
