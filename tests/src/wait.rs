//! Assertions about time.

use std::env;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take. It is generous since only a failure waits it out; `TAILRACE_PATIENCE` sets it, in
/// seconds.
pub fn patience() -> Duration {
    let seconds = env::var("TAILRACE_PATIENCE").map_or(240, |text| text.parse().expect("TAILRACE_PATIENCE is seconds"));
    Duration::from_secs(seconds)
}

/// Retries until `attempt` succeeds, and panics with its last complaint if it never does.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(complaint) => assert!(start.elapsed() < patience(), "after {:?}: {complaint}", patience()),
        }
        sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_secs(1)));
    }
}

/// Runs `check` again and again for `period`, and at least once.
pub fn throughout(period: Duration, mut check: impl FnMut()) {
    let start = Instant::now();
    loop {
        check();
        let Some(left) = period.checked_sub(start.elapsed()) else { return };
        sleep(left.min(Duration::from_millis(200)));
    }
}

pub fn ensure(holds: bool, complaint: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.into()) }
}
