//! Runs one stage: `source → transforms → sink`. It knows no database, broker or runtime.

mod chain;
mod cycle;
mod flow;
mod guise;
mod lineage;
mod rehearsal;
mod rewrite;
mod stage;
mod step;
mod suspects;

pub use chain::Transform;
pub use lineage::{Lag, reach};
pub use rehearsal::{Rehearsal, Run};
pub use stage::{Ending, Progress, Stage};
