//! How much time and memory a plugin gets. `docs/plugins.md` lists every limit.

use std::time::Duration;

use wasmtime::{Engine, ResourceLimiter, Result, ensure};

pub const MOST_MODULE_BYTES: usize = 128 << 20;
const TIME_PER_ROW: Duration = Duration::from_millis(1);
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Limits {
    /// For one call, besides a millisecond for each row.
    pub time: Duration,
    pub memory_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(10), memory_bytes: 1 << 30 }
    }
}

impl Limits {
    pub(crate) fn time_for(self, rows: usize) -> Duration {
        self.time.saturating_add(TIME_PER_ROW * rows as u32)
    }

    /// The first tick may come at once.
    pub(crate) fn ticks_for(self, rows: usize) -> u64 {
        self.time_for(rows).div_duration_f64(TICK).ceil().min(u32::MAX.into()) as u64 + 1
    }
}

/// Time is counted in ticks and not read from a clock, so that a process that was suspended blames no plugin.
pub fn keep_time(engine: Engine) {
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(TICK);
            engine.increment_epoch();
        }
    });
}

/// Counts all of an instance's memories and tables together.
pub struct Allowance {
    limit: usize,
    used: usize,
}

impl Allowance {
    pub fn new(limits: Limits) -> Self {
        Self { limit: limits.memory_bytes, used: 0 }
    }

    /// A trap names the cause, where a failed allocation would leave that to the guest.
    fn take(&mut self, bytes: usize) -> Result<bool> {
        self.used = self.used.saturating_add(bytes);
        let limit = self.limit as f64 / f64::from(1 << 20);
        ensure!(
            self.used <= self.limit,
            "it needs more than its {limit:.0} MB of memory; fix it, or raise `limits.memory_bytes`"
        );
        Ok(true)
    }
}

impl ResourceLimiter for Allowance {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.take(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.take((desired - current).saturating_mul(size_of::<usize>()))
    }
}
