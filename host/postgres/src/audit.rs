//! The source's side of `verify`: a temporary slot gives both a snapshot and the changes after it, so the pipeline's
//! own slot and stream have no part in the proof.

use std::collections::BTreeMap;
use std::ops::Bound::Unbounded;
use std::sync::Arc;

use tailrace_core::{Audit, Changes, Result, Signal, Stamp, State, Table, TableName, transient};

use crate::catalog::Catalog;
use crate::intake::{Intake, Manner};
use crate::pgoutput::Message;
use crate::read::Locked;
use crate::roster::Roster;
use crate::router::Router;
use crate::rows::{Raw, weight};
use crate::session::Session;
use crate::shape::Shape;
use crate::slot::Snapshot;
use crate::stream::Stream;
use crate::{Config, obstacles, server};

/// The changes between the snapshot and the target's position are held in memory.
const MOST_CHANGE_BYTES: usize = 512 << 20;

pub struct PostgresAudit {
    config: Config,
    snapshot: Snapshot,
    /// The slot's session and name.
    slot: Option<(Session, String)>,
    /// For what must see the present.
    session: Session,
    shapes: BTreeMap<TableName, Shape>,
    obstacles: Vec<(TableName, String)>,
}

impl PostgresAudit {
    /// `state` is capture's.
    pub fn begin(
        config: &Config,
        state: &State,
        is_wanted: &dyn Fn(&TableName) -> bool,
        stop: &Signal,
    ) -> Result<Self> {
        let (roster, mut exporter) = (Roster::load(state)?, Session::for_replication(&config.url, stop)?);
        let (mut snapshot, slot) = Snapshot::with_temporary_slot(config, &mut exporter)?;
        let is_wanted = |oid, name: &TableName| roster.takes(config, oid, name) && is_wanted(name);
        let catalog = Catalog::read(&mut snapshot.session, config, is_wanted)?;
        let (mut shapes, mut obstacles) = (BTreeMap::new(), Vec::new());
        for family in &catalog.families {
            let name = family.root.name.clone();
            if let Some(obstacle) = obstacles::of_table(family, &catalog).into_iter().next() {
                obstacles.push((name, obstacle.message));
                continue;
            }
            shapes.insert(name, Shape::of(family, &catalog));
        }
        let session = Session::for_sql(&config.url, stop)?;
        Ok(Self { config: config.clone(), snapshot, slot: Some((exporter, slot)), session, shapes, obstacles })
    }

    fn follow(&self, stream: &Stream, router: &mut Router, until: u64) -> Result<()> {
        let (mut stamp, mut held) = (Stamp::default(), 0);
        stream.read_to(until, self.session.0.stop(), |message, bytes| {
            match message {
                Message::Begin { commit, .. } => stamp.position = commit,
                Message::Relation(layout) => router.describe(layout),
                Message::Row { relation, tuples } => {
                    held += router.row(relation, tuples, stamp, &mut 0)?.map_or(0, |columns| weight(bytes, columns));
                }
                // A truncated table fails the check that comes with its lock.
                Message::Commit { .. } | Message::Truncate(_) | Message::Aside => {}
            }
            let too_many =
                || transient!("over {} MB of rows changed before the target caught up", MOST_CHANGE_BYTES >> 20);
            (held <= MOST_CHANGE_BYTES).then_some(true).ok_or_else(too_many)
        })
    }
}

impl Audit for PostgresAudit {
    fn position(&self) -> u64 {
        self.snapshot.lsn
    }

    fn log_end(&mut self) -> Result<u64> {
        server::log_end(&mut self.session)
    }

    fn tables(&self) -> Vec<Arc<Table>> {
        self.shapes.values().map(|shape| shape.table(0)).collect()
    }

    fn obstacles(&self) -> Vec<(TableName, String)> {
        self.obstacles.clone()
    }

    fn changes(&mut self, until: u64) -> Result<Vec<Changes>> {
        let now = Catalog::read(&mut self.session, &self.config, |_, name| self.shapes.contains_key(name))?;
        for family in &now.families {
            let evolved = self.shapes[&family.root.name].evolve(Shape::of(family, &now), 0, 0);
            if !evolved.is_ok_and(|shape| shape.earlier.is_none()) {
                self.shapes.remove(&family.root.name);
            }
        }
        let Some((exporter, slot)) = self.slot.take().filter(|_| until > self.snapshot.lsn) else {
            return Ok(Vec::new());
        };
        let mut router = Router::default();
        self.shapes.values().for_each(|shape| router.open(Intake::new(shape, 0, 0, Manner::Exact)));
        self.follow(&Stream::of_temporary_slot(exporter, &self.config, &slot)?, &mut router, until)?;
        router.broken.iter().for_each(|(table, _)| _ = self.shapes.remove(table));
        let changed = router.intakes.into_values().filter(|intake| !intake.rows.is_empty());
        changed.map(|mut intake| intake.rows.take()?.print(&mut self.session)).collect()
    }

    fn read(&mut self, table: &TableName, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<bool> {
        let (Some(shape), frozen) = (self.shapes.get(table), &mut self.snapshot.session) else { return Ok(false) };
        // Going back to it gives up the lock.
        frozen.run("SAVEPOINT unlocked")?;
        let send = |batch: Raw| visit(batch.print(&mut self.session)?);
        let read =
            Locked::take(frozen, shape)?.map(|table| table.pages((Unbounded, Unbounded), 0, Stamp::default(), send));
        let is_same = read.transpose()?.is_some();
        frozen.run("ROLLBACK TO unlocked; RELEASE unlocked").map(|_| is_same)
    }
}
