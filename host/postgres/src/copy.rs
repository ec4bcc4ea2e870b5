//! Reads whole tables under a snapshot.

use std::time::Duration;

use tailrace_core::{BoundaryKind, Event, Op, Result, Signal, Stamp, TableName, calendar, fatal, transient};

use crate::catalog::Catalog;
use crate::codec::Codec;
use crate::libpq::{CopyData, wait_readable};
use crate::pgoutput::{Cursor, Datum};
use crate::rows::{BATCH_BYTES, Rows, weight};
use crate::session::Session;
use crate::shape::{Shape, SourceColumn};
use crate::slot::Snapshot;
use crate::tracker::{Tracked, Tracker};
use crate::{Config, obstacles};

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: u16 = u16::MAX;

pub struct Wanted {
    pub shape: Shape,
    pub estimated_rows: u64,
}

/// Locks the tables that need a copy, and returns those that the snapshot can truly read.
///
/// A table that was rewritten or truncated after the snapshot looks empty to it, and one that was altered has other
/// columns than it says. Locking before the slot exists can deadlock, so this locks after, and compares. A table that
/// differs is left for the next snapshot.
pub fn lock(snapshot: &mut Snapshot, session: &mut Session, config: &Config, tracker: &Tracker) -> Result<Vec<Wanted>> {
    let then = Catalog::read(&mut snapshot.session, config)?;
    let mut wanted = Vec::new();
    for family in then.families.iter().filter(|family| !tracker.is_live(&family.root.name)) {
        let is_published = family.leaves.iter().all(|leaf| then.publication.lists(leaf));
        if is_published && obstacles::of_table(family, &then).is_empty() {
            let shape = Shape::of(family, &then, config);
            match snapshot.session.0.query(&format!("LOCK {} IN ACCESS SHARE MODE", relation(&shape))) {
                Err(failure) if failure.is("42P01") => {
                    return Err(transient!("{} was dropped or renamed as its copy began", shape.name));
                }
                locked => locked?,
            };
            wanted.push(Wanted { shape, estimated_rows: family.leaves.iter().map(|leaf| leaf.estimated_rows).sum() });
        }
    }
    let now = Catalog::read(session, config)?;
    let shapes: foldhash::HashMap<_, _> =
        now.families.iter().map(|family| (family.root.oid, Shape::of(family, &now, config))).collect();
    wanted.retain(|wanted| shapes.get(&wanted.shape.oid) == Some(&wanted.shape));
    Ok(wanted)
}

/// With its partitions, but without the tables that inherit from it: those are captured by themselves.
fn relation(shape: &Shape) -> String {
    let is_plain = shape.leaves.iter().any(|leaf| leaf.oid == shape.oid);
    format!("{}{}", if is_plain { "ONLY " } else { "" }, shape.name.quoted())
}

pub fn send(
    snapshot: &mut Snapshot,
    shape: Shape,
    estimated_rows: u64,
    tracker: &mut Tracker,
    session: &mut Session,
    stop: &Signal,
) -> Result<()> {
    if let Some(old_name) = tracker.rows.get(&shape.oid).map(|rows| rows.table().name.clone()) {
        tracker.spoil(&old_name, "it was renamed")?;
    }
    let stamp = Stamp { position: snapshot.lsn, committed_at: calendar::now(), ..Stamp::default() };
    let copy = stamp.committed_at as u64;
    let mut rows =
        Rows::new(&shape, copy, |codec| if matches!(codec, Codec::Foreign(_)) { Codec::Printed } else { codec });
    tracker.track(Tracked { shape: shape.clone(), copy, live: false });
    tracker.send(Event::Copy { origin: shape.origin(copy), tables: vec![rows.table().clone()], estimated_rows })?;

    let columns: Vec<_> = shape.columns.iter().map(selection).collect();
    snapshot.session.run(&format!(
        "COPY (SELECT {} FROM {}) TO STDOUT (FORMAT binary)",
        columns.join(", "),
        relation(&shape)
    ))?;
    let mut bytes = 0;
    loop {
        let message = match snapshot.session.0.copy_data()? {
            CopyData::Message(message) => message,
            CopyData::End => break,
            CopyData::Pending => {
                // Let the socket fill: being woken for each packet costs both sides more than the rows do.
                stop.sleep(Duration::from_micros(200))?;
                stop.check()?;
                wait_readable(snapshot.session.0.socket(), Signal::TICK);
                continue;
            }
        };
        let datums =
            row(&message, columns.len()).ok_or_else(|| fatal!("Postgres sent a malformed row of {}", shape.name))?;
        if !datums.is_empty() {
            rows.push(Op::Read, tracker.position.stamp(stamp), &datums)?;
            bytes += weight(&message, columns.len());
        }
        if bytes >= BATCH_BYTES {
            bytes = 0;
            tracker.send(Event::Changes(rows.finish(session)?))?;
            tracker.flush(session, BoundaryKind::Continuation, false)?;
        }
    }
    tracker.send(Event::Changes(rows.finish(session)?))?;
    tracker.send(Event::Copied(shape.origin(copy)))?;
    tracker.track(Tracked { shape, copy, live: true });
    tracker.flush(session, BoundaryKind::Continuation, false)
}

fn selection(column: &SourceColumn) -> String {
    let name = TableName::quote(&column.name);
    match column.codec {
        // Not a cast, which for some types differs from the output that the log's values get; and not IS NULL, which
        // is also true of a composite of NULLs.
        Codec::Foreign(_) | Codec::Printed => format!("CASE WHEN num_nulls({name}) = 0 THEN format('%s', {name}) END"),
        Codec::Value(_) | Codec::Array(_) | Codec::ForeignArray(_) => name,
    }
}

/// Empty at the end of the table.
fn row(message: &[u8], columns: usize) -> Option<Vec<Datum<'_>>> {
    let mut cursor = Cursor(message.strip_prefix(HEADER).unwrap_or(message));
    let count = match cursor.u16()? {
        TRAILER => 0,
        count => Some(usize::from(count)).filter(|&count| count == columns)?,
    };
    let mut datums = Vec::with_capacity(count);
    for _ in 0..count {
        datums.push(cursor.nullable()?.map_or(Datum::Null, Datum::Value));
    }
    Some(datums)
}
