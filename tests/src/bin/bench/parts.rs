//! What is measured, and what it should come to.

use serde::{Deserialize, Serialize};

use crate::figures::Figure::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    E2e,
    Capture,
    Direct,
    Load,
    Latency,
    Start,
    Growth,
    Verify,
    Huge,
    Cycles,
}

use Part::*;

impl Part {
    /// Those that run on every shape unless `BENCH_PARTS` is set.
    pub const USUAL: [Self; 6] = [E2e, Capture, Direct, Load, Latency, Start];

    pub fn named(name: &str) -> Self {
        serde_json::from_value(name.into()).unwrap_or_else(|error| panic!("BENCH_PARTS: {error}"))
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn title(self) -> &'static str {
        match self {
            E2e => "End to end",
            Capture => "Capture alone",
            Direct => "Direct into DuckDB",
            Load => "First load",
            Latency => "Latency",
            Start => "Start and rest",
            Growth => "Ten times the backlog",
            Verify => "Verifying a first load",
            Huge => "One huge transaction",
            Cycles => "Sizes and kinds of cycle",
        }
    }
}

pub const TAILRACE: &str = "Tailrace";
pub const DEBEZIUM: &str = "Debezium";

/// A contender's median of a figure, or that divided by another contender's, and a bound on it.
pub struct Goal {
    pub part: Part,
    pub label: &'static str,
    pub figure: Figure,
    pub of: &'static str,
    pub over: Option<&'static str>,
    pub bound: Bound,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

use Bound::*;

impl Bound {
    pub fn admits(self, value: f64) -> bool {
        match self {
            AtLeast(least) => value >= least,
            AtMost(most) => value <= most,
        }
    }
}

type Name = &'static str;

const fn ratio(part: Part, label: Name, figure: Figure, [of, over]: [Name; 2], bound: Bound) -> Goal {
    Goal { part, label, figure, of, over: Some(over), bound }
}

const fn limit(part: Part, label: Name, figure: Figure, of: Name, most: f64) -> Goal {
    Goal { part, label, figure, of, over: None, bound: AtMost(most) }
}

/// Those of the summary.
pub const HEADLINES: &[Goal] = &[
    ratio(E2e, "End to end: rate", Rate, [TAILRACE, DEBEZIUM], AtLeast(5.0)),
    ratio(E2e, "End to end: less CPU", OwnCpu, [DEBEZIUM, TAILRACE], AtLeast(7.0)),
    ratio(E2e, "End to end: less memory", PeakMb, [DEBEZIUM, TAILRACE], AtLeast(5.0)),
    ratio(Capture, "Capture: rate", Rate, [TAILRACE, DEBEZIUM], AtLeast(4.0)),
    ratio(Direct, "Direct: rate", Rate, [TAILRACE, "pg_recvlogical"], AtLeast(2.0)),
    ratio(Load, "First load: rate", Rate, [TAILRACE, "dlt"], AtLeast(2.0)),
    limit(Load, "First load: MB", PeakMb, TAILRACE, 500.0),
    ratio(Latency, "Latency: lower p99", P99Ms, [DEBEZIUM, TAILRACE], AtLeast(1.0)),
    limit(Start, "Start: seconds", Seconds, "Start to first change", 1.0),
    limit(Start, "Idle: % of a core", CpuPercent, "Idle", 1.0),
    ratio(Growth, "Growth: time", Seconds, ["Ten backlogs", "One backlog"], AtMost(11.0)),
    ratio(Growth, "Growth: memory", PeakMb, ["Ten backlogs", "One backlog"], AtMost(1.2)),
];

pub const DETAILS: &[Goal] = &[
    ratio(Verify, "DuckDB: rate against the load", Rate, ["DuckDB, verify", "DuckDB, load"], AtLeast(0.5)),
    ratio(Verify, "Through Kafka: likewise", Rate, ["Through Kafka, verify", "Through Kafka, load"], AtLeast(0.5)),
    ratio(Verify, "Postgres: likewise", Rate, ["Postgres, verify", "Postgres, load"], AtLeast(0.5)),
    limit(Huge, "Direct: MB", PeakMb, "DuckDB", 500.0),
    limit(Huge, "Through Kafka: MB", PeakMb, "Through Kafka", 500.0),
    ratio(Cycles, "DuckDB: rate when spilling", Rate, ["DuckDB, spilling", "DuckDB, in memory"], AtLeast(0.5)),
    ratio(Cycles, "Postgres: rate when spilling", Rate, ["Postgres, spilling", "Postgres, in memory"], AtLeast(0.5)),
    limit(Cycles, "DuckDB: MB beyond `memory_bytes`", ExtraMb, "DuckDB, spilling", 200.0),
    limit(Cycles, "Postgres: MB beyond `memory_bytes`", ExtraMb, "Postgres, spilling", 200.0),
];
