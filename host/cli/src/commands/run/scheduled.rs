//! The stage that writes a target with a `schedule`: at each time, what `--once` does.

use std::time::Duration;

use tailrace_core::{Next, Result, Signal};
use tailrace_engine::{Ending, Lag};

use super::{MOST_ROUNDS, OUTAGE_PAUSE, Run, in_rounds};
use crate::presence::Presence;
use crate::schedule::Schedule;
use crate::spec::StageName;

impl Run<'_> {
    /// Between its times, the stage leaves the target alone, and other commands may run it.
    pub(super) fn by_schedule(&self, stage: StageName, schedule: Schedule) -> Result<Vec<Lag>> {
        let (pipeline, now) = (self.pipeline, Signal::default());
        now.raise();
        let persist = |attempt: &dyn Fn() -> Result<bool>| loop {
            match attempt() {
                Err(error) if error.next == Next::Retry => log::warn!("{error}; retrying in {OUTAGE_PAUSE:?}"),
                outcome => return outcome,
            }
            pipeline.stop.sleep(OUTAGE_PAUSE)?;
        };
        let is_loaded = || Ok(pipeline.inspector()?.is_some_and(|target| !target.copies().is_empty()));
        let write = || {
            // Starting now would fence off a `refresh` or a `verify`.
            while Presence::is_held(pipeline)? {
                pipeline.stop.sleep(Duration::from_secs(1))?;
            }
            let _presence = Presence::hold(pipeline)?;
            let lag = in_rounds(MOST_ROUNDS, || self.one(stage, Ending::Once, now.clone()))?;
            lag.inspect(|lag| log::warn!("{}", lag.message));
            is_loaded()
        };
        let (mut has_load, mut is_first) = (persist(&is_loaded)?, true);
        loop {
            // An earlier stage may have yet to begin the first load.
            if has_load || (stage == StageName::Capture && !is_first) {
                schedule.await_next(&pipeline.stop)?;
            } else if !is_first {
                pipeline.stop.sleep(OUTAGE_PAUSE)?;
            }
            (has_load, is_first) = (persist(&write)?, false);
        }
    }
}
