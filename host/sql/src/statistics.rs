//! What each cycle did and where its time went, and how many distinct rows change: for the log, and for `_tailrace`.
//!
//! They are stored after their cycles, which is when a commit's time is known, and not after every one. So a crash loses
//! the last few seconds of them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use tailrace_core::{Changes, Effort, Keys, Op, Result, TableName, calendar};

use crate::Client;
use crate::ledger::{Ledger, table};
use crate::rows::list;

/// Under a steady load, they are stored this often.
const PERIOD: Duration = Duration::from_secs(10);
const RETENTION_MICROS: i64 = 7 * calendar::MICROS_PER_DAY;
/// 2^14 registers: exact up to about a thousand rows, and then within 1% or so.
const SKETCH_BITS: u8 = 14;

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub changes: u64,
    /// After coalescing.
    pub rows: u64,
    pub bytes: u64,
    pub spilt_bytes: u64,
    /// Inserts of rows that the target had, and updates and deletes of rows that it lacked.
    pub existing: u64,
    pub missing: u64,
    pub effort: Effort,
    pub coalesce: Duration,
    pub stage: Duration,
    pub apply: Duration,
    pub commit: Duration,
}

impl Figures {
    fn times(&self) -> [(&str, f64); 6] {
        let Self { effort: Effort { read, transform }, coalesce, stage, apply, commit, .. } = self;
        [
            ("read", read),
            ("transform", transform),
            ("coalesce", coalesce),
            ("stage", stage),
            ("apply", apply),
            ("commit", commit),
        ]
        .map(|(name, time)| (name, time.as_micros() as f64 / 1000.0))
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let megabytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        write!(f, ": {} rows, {:.1} MB", self.rows, megabytes(self.bytes))?;
        if self.spilt_bytes > 0 {
            write!(f, ", {:.1} MB spilt", megabytes(self.spilt_bytes))?;
        }
        if self.existing + self.missing > 0 {
            write!(f, ", {} already there, {} missing", self.existing, self.missing)?;
        }
        write!(f, "; {} ms", list(self.times().map(|(name, millis)| format!("{name} {millis:.0}"))))
    }
}

#[derive(Default)]
pub struct Statistics {
    /// Each with the time at which it ended.
    cycles: Vec<(i64, Figures)>,
    /// The keys that have changed since they were last stored. Counting one twice changes nothing.
    keys: BTreeMap<TableName, HllSketch>,
    stored_at: Option<Instant>,
}

fn sketch() -> HllSketch {
    HllSketch::new(SKETCH_BITS, HllType::Hll8).expect("the size is within the library's range")
}

impl Statistics {
    pub fn count_keys(&mut self, changes: &Changes) {
        let counts = |op: &Op| !matches!(op, Op::Read | Op::Before | Op::Truncate);
        if changes.ops.iter().any(counts) {
            let (sketch, keys, mut key) =
                (self.keys.entry(changes.table.name.clone()).or_insert_with(sketch), Keys::of(changes), Vec::new());
            for (row, _) in changes.ops.iter().enumerate().filter(|(_, op)| counts(op)) {
                keys.read(row, &mut key);
                sketch.update(raw_bytes::from_slice(&key));
            }
        }
    }

    pub fn add_cycle(&mut self, figures: Figures) {
        self.cycles.push((calendar::now(), figures));
    }

    pub fn is_due(&self) -> bool {
        self.stored_at.is_none_or(|stored_at| stored_at.elapsed() >= PERIOD)
    }

    /// Does nothing if there has been no cycle since the last time.
    pub fn store(&mut self, client: &mut dyn Client, ledger: &mut Ledger) -> Result<()> {
        let Some(&(now, _)) = self.cycles.last() else { return Ok(()) };
        let Self { cycles, keys, .. } =
            std::mem::replace(self, Self { stored_at: Some(Instant::now()), ..Self::default() });
        let (ours, pipeline) = (ledger.is_ours(client.dialect()), ledger.literal(client.dialect()));
        let (log, active) = (table(client.dialect(), "cycles"), table(client.dialect(), "changed_rows"));
        let month = format!("'{}-01'", &calendar::instant_text(now)[.."2000-01".len()]);
        let instant = |micros| format!("'{}'", calendar::instant_text(micros));
        let cycle = |(ended, it): &(i64, Figures)| {
            let counts =
                [it.changes, it.rows, it.bytes, it.spilt_bytes, it.existing, it.missing].map(|count| count.to_string());
            format!(
                "({pipeline}, {}, {}, {})",
                instant(*ended),
                list(counts),
                list(it.times().map(|(_, millis)| millis.to_string()))
            )
        };
        ledger.begin(client)?;
        client.execute(&format!("INSERT INTO {log} VALUES {}", list(cycles.iter().map(cycle))))?;
        client
            .execute(&format!("DELETE FROM {log} WHERE {ours} AND ended_at < {}", instant(now - RETENTION_MICROS)))?;
        if !keys.is_empty() {
            let names = list(keys.keys().map(|name| client.dialect().literal(&name.to_string())));
            let these = format!("FROM {active} WHERE {ours} AND month = {month} AND table_name IN ({names})");
            let stored = client.query(&format!("SELECT table_name, sketch {these}"))?;
            let stored: BTreeMap<_, _> = stored.iter().map(|row| (&row[0], &row[1])).collect();
            let row = |(name, new): (&TableName, &HllSketch)| {
                let old = stored
                    .get(&name.to_string())
                    .and_then(|text| HllSketch::deserialize(&BASE64_STANDARD.decode(text).ok()?).ok());
                let mut union = HllUnion::new(SKETCH_BITS).expect("the size is within the library's range");
                old.iter().chain([new]).for_each(|sketch| union.update(sketch));
                let (name, all) = (client.dialect().literal(&name.to_string()), union.to_sketch(HllType::Hll4));
                format!(
                    "({pipeline}, {month}, {name}, {:.0}, '{}')",
                    all.estimate(),
                    BASE64_STANDARD.encode(all.serialize())
                )
            };
            let rows = list(keys.iter().map(row));
            client.execute(&format!("DELETE {these}"))?;
            client.execute(&format!("INSERT INTO {active} VALUES {rows}"))?;
        }
        ledger.commit(client, &Default::default())
    }
}
