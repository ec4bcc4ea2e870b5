//! Runs one stage: `source → transforms → sink`. It knows no database, broker or runtime.

mod cellwise;
mod chain;
mod cycle;
mod flow;
mod guise;
mod lineage;
mod planned;
mod quarantine;
mod rehearsal;
mod rewrite;
mod stage;
mod step;
mod suspects;
mod withheld;

pub use chain::Transform;
pub use lineage::{Lag, reach};
pub use quarantine::{Case, Gate, Kept, Policy, cases};
pub use rehearsal::{Course, Rehearsal, Run};
pub use stage::{Ending, Progress, Stage};
