//! Runs one stage: `source → transforms → sink`. It knows no database, broker or runtime.

mod chain;
mod cycle;
mod flow;
mod leaks;
mod rewrite;
mod stage;
mod step;

pub use chain::{Transform, plan};
pub use stage::{Ending, Progress, Stage};
