//! The replication slot, and snapshots that meet the log at a known position.

use serde::Deserialize;
use tailrace_core::{Result, Signal, TableName};

use crate::Config;
use crate::session::{Session, literal, parse_lsn};

#[derive(Deserialize)]
pub struct Slot {
    /// It decodes this database with `pgoutput`.
    pub suits: bool,
    pub invalidated: bool,
    pub confirmed: u64,
    pub active: bool,
}

impl Slot {
    pub fn read(session: &mut Session, config: &Config) -> Result<Option<Self>> {
        let sql = format!(
            "SELECT coalesce(plugin = 'pgoutput' AND database = current_database(), false) AS suits, active,
                wal_status IS NOT DISTINCT FROM 'lost'
                    OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS invalidated,
                coalesce(confirmed_flush_lsn - '0/0', 0) AS confirmed
             FROM pg_replication_slots s WHERE slot_name = {}",
            literal(&config.slot)
        );
        Ok(session.select(&sql)?.pop())
    }

    pub fn remove(session: &mut Session, config: &Config) -> Result<()> {
        session.run(&format!("SELECT pg_drop_replication_slot({})", literal(&config.slot))).map(drop)
    }
}

/// A transaction that sees just the commits before `lsn`.
pub struct Snapshot {
    pub session: Session,
    pub lsn: u64,
}

impl Snapshot {
    /// Creates the pipeline's slot if there is none, and otherwise a temporary one. Either waits for open transactions.
    pub fn take(config: &Config, stop: &Signal) -> Result<Self> {
        let mut session = Session::for_sql(&config.url, stop)?;
        let slot = match Slot::read(&mut session, config)? {
            None => TableName::quote(&config.slot),
            Some(_) => format!("tailrace_copy_{} TEMPORARY", session.run("SELECT pg_backend_pid()")?.text(0, 0)),
        };
        let waiting = "SELECT min(pid) FROM pg_stat_activity
                       WHERE backend_xid IS NOT NULL AND xact_start < now() - interval '5s'";
        if let pid @ [_, ..] = session.run(waiting)?.text(0, 0).as_bytes() {
            log::warn!("the copy waits for open transactions to end, among them process {}'s", pid.escape_ascii());
        }
        let mut exporter = Session::for_replication(&config.url, stop)?;
        let created = exporter.run(&format!("CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput EXPORT_SNAPSHOT"))?;
        let snapshot = literal(created.text(0, 2));
        session
            .run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {snapshot}"))?;
        Ok(Self { session, lsn: parse_lsn(created.text(0, 1))? })
    }
}
