//! What every side of the plugin benchmark shares. `tests/plugin-bench` runs them and compares their answers.

mod cases;
mod rows;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use cases::{CASES, Case, HASH_KEY, Input, Target};
pub use rows::{Column, Event, documents, events, orders};

pub const BATCH_ROWS: usize = 4096;
/// More than a branch predictor can learn by heart.
pub const BATCHES: usize = 8;

/// One output table of one batch.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The input row of each row.
    pub sources: Vec<u32>,
    /// The bytes of each cell of each computed column.
    pub columns: Vec<Vec<Option<Vec<u8>>>>,
}

#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub nanos_per_event: f64,
    pub answers: Vec<Answer>,
}

/// The nanoseconds per event of `run`, which is given the number of a batch. Each batch counts with its best time,
/// because other work on the machine can only add to it.
pub fn best_time(mut run: impl FnMut(usize)) -> f64 {
    let (began, mut best, mut passes) = (Instant::now(), [Duration::MAX; BATCHES], 0);
    while passes < 3 || began.elapsed() < Duration::from_secs(1) {
        for (batch, best) in best.iter_mut().enumerate() {
            let began = Instant::now();
            run(batch);
            *best = began.elapsed().min(*best);
        }
        passes += 1;
    }
    best.iter().sum::<Duration>().as_nanos() as f64 / (BATCHES * BATCH_ROWS) as f64
}
