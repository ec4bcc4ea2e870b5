//! The figures of one run, and taking them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tailrace_tests::{Meter, Outcome};

pub type Run = BTreeMap<Figure, f64>;

/// CPU is in microseconds for each change or row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    P50Ms,
    P99Ms,
    Rate,
    SinkRate,
    Seconds,
    CpuSeconds,
    CpuPercent,
    OwnCpu,
    SourceCpu,
    BrokerCpu,
    TargetCpu,
    PeakMb,
    ExtraMb,
}

impl Figure {
    pub fn heading(self) -> &'static str {
        match self {
            Self::P50Ms => "p50 ms",
            Self::P99Ms => "p99 ms",
            Self::Rate => "A second",
            Self::SinkRate => "A second in the sink",
            Self::Seconds => "Seconds",
            Self::CpuSeconds => "CPU seconds",
            Self::CpuPercent => "% of a core",
            Self::OwnCpu => "Own µs",
            Self::SourceCpu => "Source µs",
            Self::BrokerCpu => "Broker µs",
            Self::TargetCpu => "Target µs",
            Self::PeakMb => "Peak MB",
            Self::ExtraMb => "MB beyond `memory_bytes`",
        }
    }
}

/// Counts the servers' CPU from when it is made.
pub struct Stopwatch {
    servers: Vec<(Figure, Meter, Duration)>,
}

impl Stopwatch {
    pub fn start(servers: impl IntoIterator<Item = (Figure, Meter)>) -> Self {
        // A child's peak memory starts from its parent's.
        Meter(std::process::id()).reset_peak();
        Self { servers: servers.into_iter().map(|(figure, meter)| (figure, meter, meter.cpu())).collect() }
    }

    /// The contender took `elapsed` and `cpu` for so many changes or rows.
    pub fn stop(self, work: u64, elapsed: Duration, cpu: Duration, peak_bytes: u64) -> Run {
        let each = |cpu: Duration| cpu.as_secs_f64() * 1e6 / work as f64;
        let mut run = Run::from([
            (Figure::Rate, work as f64 / elapsed.as_secs_f64()),
            (Figure::Seconds, elapsed.as_secs_f64()),
            (Figure::CpuSeconds, cpu.as_secs_f64()),
            (Figure::OwnCpu, each(cpu)),
            (Figure::PeakMb, peak_bytes as f64 / 1e6),
        ]);
        let servers = self.servers.into_iter();
        run.extend(servers.map(|(figure, meter, before)| (figure, each(meter.cpu().saturating_sub(before)))));
        run
    }

    /// For a contender that is timed from its start to its exit.
    pub fn stop_at_exit(self, work: u64, outcome: &Outcome) -> Run {
        self.stop(work, outcome.elapsed, outcome.cpu, outcome.peak_bytes)
    }
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let position = (values.len() - 1) as f64 * share;
    let (below, above) = (values[position.floor() as usize], values[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

/// With three digits or so, and commas between thousands.
pub fn number(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => whole(value.round() as u64),
    }
}

pub fn whole(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", whole(count / 1000), count % 1000) }
}
