//! The replication slot, and snapshots that meet the log at a known position.

use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::time::Duration;

use serde::Deserialize;
use tailrace_core::{Result, Signal, TableName};

use crate::session::{Session, literal, parse_lsn};
use crate::{Config, server};

#[derive(Deserialize)]
pub struct Slot {
    /// It decodes this database with `pgoutput`.
    pub suits: bool,
    pub invalidated: bool,
    pub confirmed: u64,
    pub active: bool,
}

impl Slot {
    /// How many bytes of the log are worth waking an idle target for: well short of what would cost the slot.
    pub fn allowance(session: &mut Session) -> Result<u64> {
        let limit = session.run("SELECT pg_size_bytes(current_setting('max_slot_wal_keep_size'))")?;
        Ok((limit.text(0, 0).parse().unwrap_or(u64::MAX) / 4).min(256 << 20))
    }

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
///
/// Taking one waits for the transactions that are open and have written.
pub struct Snapshot {
    pub session: Session,
    pub lsn: u64,
}

impl Snapshot {
    /// Creates the pipeline's slot.
    pub fn with_slot(config: &Config, exporter: &mut Session) -> Result<Self> {
        let mut session = Session::for_sql(&config.url, exporter.0.stop())?;
        let can_fail_over = session.0.server_version() >= 170_000 && !server::is_standby(&mut session)?;
        let options = if can_fail_over { "(SNAPSHOT 'export', FAILOVER)" } else { "EXPORT_SNAPSHOT" };
        let slot = format!("{} LOGICAL pgoutput {options}", TableName::quote(&config.slot));
        Self::export(session, exporter, &slot, config)
    }

    /// Creates a temporary slot, whose name is returned, and which lasts as long as `exporter`.
    pub fn with_temporary_slot(config: &Config, exporter: &mut Session) -> Result<(Self, String)> {
        let mut session = Session::for_sql(&config.url, exporter.0.stop())?;
        let name = format!("tailrace_copy_{}", session.run("SELECT pg_backend_pid()")?.text(0, 0));
        let slot = format!("{name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT");
        Ok((Self::export(session, exporter, &slot, config)?, name))
    }

    fn export(mut session: Session, exporter: &mut Session, slot: &str, config: &Config) -> Result<Self> {
        let waiting = "SELECT min(pid) FROM pg_stat_activity
                       WHERE backend_xid IS NOT NULL AND xact_start < now() - interval '5s'";
        if let pid @ [_, ..] = session.run(waiting)?.text(0, 0).as_bytes() {
            log::warn!("a snapshot waits for open transactions to end, among them process {}'s", pid.escape_ascii());
        }
        let (primary, (done, is_done)) = (server::primary(&mut session, config)?, mpsc::channel::<()>());
        let created = std::thread::scope(|scope| {
            if let Some(mut primary) = primary {
                scope.spawn(move || {
                    let mut pause = Signal::TICK / 2;
                    // Without prompts the slot only takes longer.
                    while is_done.recv_timeout(pause) == Err(Timeout) && server::prompt(&mut primary).is_ok() {
                        pause = (pause * 2).min(Duration::from_secs(1));
                    }
                });
            }
            let _done = done;
            exporter.run(&format!("CREATE_REPLICATION_SLOT {slot}"))
        })?;
        session.begin_at(created.text(0, 2))?;
        Ok(Self { session, lsn: parse_lsn(created.text(0, 1))? })
    }
}
