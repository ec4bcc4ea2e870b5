//! A quick look at the catalog, which shows whether any table or type has been altered, swapped or given a partition.

use std::time::{Duration, Instant};

use tailrace_core::Result;

use crate::server;
use crate::session::Session;
use crate::shape::Leaf;

/// Objects that users make have OIDs from 16384.
pub const PREPARE: &str = "
    PREPARE glance AS SELECT pg_is_in_recovery(), pg_current_snapshot(), sum(hashint8(oid::int8 << 32 | xmin::text::int8))
    FROM (
        SELECT oid, xmin FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence <> 't'
        UNION ALL SELECT oid, xmin FROM pg_enum
        UNION ALL SELECT attrelid, xmin FROM pg_attribute
            WHERE attrelid = ANY (ARRAY(SELECT oid FROM pg_class WHERE oid >= 16384 AND relkind = 'c'))
    ) AS entries";

#[derive(Clone, Default)]
pub struct Glance {
    /// It saw the DDL of the commits before this, if they were visible.
    pub lsn: u64,
    checksum: String,
    pub is_standby: bool,
    /// The first transaction that had not ended, and the earlier ones that had not either.
    next: u32,
    running: Vec<u32>,
    pub took: Duration,
}

impl Glance {
    pub fn take(session: &mut Session) -> Result<Self> {
        let started = Instant::now();
        // Two statements, so that the second's snapshot is taken after the position.
        let (lsn, answer) = (server::log_end(session)?, session.run("EXECUTE glance")?);
        let mut ids = answer.text(0, 1).split([':', ',']).skip(1).filter_map(|id| Some(id.parse::<u64>().ok()? as u32));
        let (next, is_standby, checksum) =
            (ids.next().unwrap_or_default(), answer.text(0, 0) == "t", answer.text(0, 2).into());
        Ok(Self { lsn, checksum, is_standby, next, running: ids.collect(), took: started.elapsed() })
    }

    /// Whether there has been DDL or a promotion between the two.
    pub fn differs_from(&self, other: &Self) -> bool {
        (&self.checksum, self.is_standby) != (&other.checksum, other.is_standby)
    }

    /// A commit is in the log a moment before it is visible, or for as long as it waits for a synchronous standby.
    pub fn saw(&self, transaction: u32) -> bool {
        self.next.wrapping_sub(transaction).cast_signed() > 0 && !self.running.contains(&transaction)
    }
}

/// Whether the leaf's columns and key are as they were, which a glance does not show.
pub fn is_unaltered(session: &mut Session, leaf: &Leaf) -> Result<bool> {
    let answer = session.run(&format!(
        "SELECT md5(string_agg(xmin::text, ',' ORDER BY attnum)),
            EXISTS (SELECT FROM pg_constraint WHERE oid = {key}) OR EXISTS (SELECT FROM pg_index WHERE indexrelid = {key})
         FROM pg_attribute WHERE attrelid = {} AND attnum > 0",
        leaf.oid,
        key = leaf.key_oid.unwrap_or(0),
    ))?;
    Ok(answer.text(0, 0) == leaf.columns_version && (leaf.key_oid.is_none() || answer.text(0, 1) == "t"))
}
