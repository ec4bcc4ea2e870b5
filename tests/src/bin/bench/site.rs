//! A new source server with a shape's tables, and a second server for targets.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use tailrace_tests::{Database, Postgres};

use crate::checksum::Checksums;
use crate::figures::{Figure, Stopwatch, whole};
use crate::rig::Rig;
use crate::shape::Shape;

const SETTINGS: &[&str] = &[
    "shared_buffers=2GB",
    "max_wal_size=8GB",
    "max_slot_wal_keep_size=100GB",
    "max_locks_per_transaction=256",
    "track_commit_timestamp=on",
    // Clients are stopped while others are timed, and nothing else may work meanwhile.
    "wal_sender_timeout=1d",
    "checkpoint_timeout=1d",
    "autovacuum=off",
];

/// The number of the row before the first mark's, which is above all others.
pub const MARKS: u64 = 2_000_000_000;

pub struct Site<'a> {
    pub rig: &'a Rig,
    pub shape: Shape,
    pub source: Database,
    pub checksums: Checksums,
    targets: OnceCell<Arc<Postgres>>,
    changes: Cell<u64>,
    marks: Cell<u64>,
}

impl<'a> Site<'a> {
    pub fn new(rig: &'a Rig, shape: Shape) -> Self {
        eprintln!("Filling {} with {} rows", shape.name, whole(shape.rows));
        let source = Database::isolated(SETTINGS);
        source.sql(&shape.sql());
        source.admin("VACUUM (FREEZE, ANALYZE)");
        let checksums = Checksums::new(&source, &shape);
        Self { rig, shape, source, checksums, targets: OnceCell::new(), changes: Cell::new(0), marks: Cell::new(0) }
    }

    pub fn new_target(&self) -> Database {
        let start = || Postgres::start(&[SETTINGS, &["wal_level=replica"]].concat());
        Database::on(self.targets.get_or_init(start).clone())
    }

    /// For a pipeline or connector, and unique on the broker.
    pub fn name(&self, purpose: &str) -> String {
        format!("{purpose}_{}", self.source.name)
    }

    /// Writes a backlog of at least so many changes, and returns their number.
    pub fn write(&self, changes: u64) -> u64 {
        self.write_paced(changes, self.shape.transaction, None)
    }

    pub fn write_paced(&self, changes: u64, transaction: u64, rate: Option<u64>) -> u64 {
        let changes = self.shape.whole_turns(changes, transaction);
        let done = self.changes.replace(self.changes.get() + changes);
        let rate = rate.map_or("NULL".into(), |rate| rate.to_string());
        self.change(&format!("CALL bench.write({done}, {changes}, {transaction}, {rate})"));
        changes
    }

    /// Adds a row by which a watcher knows that all earlier changes have come.
    pub fn mark(&self) {
        self.marks.set(self.marks() + 1);
        let mark = self.marks();
        self.change(&format!("INSERT INTO bench.marks SELECT {mark} FROM bench.add_to_t0({}, 1)", MARKS + mark));
    }

    pub fn change(&self, sql: &str) {
        // Planning each statement anew would take longer than running it.
        self.source
            .sql(&format!("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off; {sql}"));
        self.checksums.forget();
    }

    pub fn marks(&self) -> u64 {
        self.marks.get()
    }

    pub fn last_mark_key(&self) -> String {
        self.source.value(&format!("SELECT bench.key({})", MARKS + self.marks()))
    }

    /// So far, with the marks' rows.
    pub fn changes(&self) -> u64 {
        self.changes.get() + self.marks()
    }

    pub fn stopwatch(&self) -> Stopwatch {
        let servers = [
            (Figure::SourceCpu, Some(self.source.server.meter())),
            (Figure::BrokerCpu, self.rig.broker_meter()),
            (Figure::TargetCpu, self.targets.get().map(|server| server.meter())),
        ];
        Stopwatch::start(servers.into_iter().filter_map(|(figure, meter)| Some((figure, meter?))))
    }
}

/// Puts a target in the state from which each timed run starts.
pub fn tidy(target: &Database) {
    target.admin("VACUUM; CHECKPOINT");
}
