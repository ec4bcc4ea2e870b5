//! Which server this is, and the few things that differ on a standby.

use serde::{Deserialize, Serialize};
use tailrace_core::{Result, Signal};

use crate::Config;
use crate::session::{Session, parse_lsn};

const EMIT: &str = "pg_logical_emit_message(true, 'tailrace', '')";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub system: String,
    pub database: String,
    timeline: u32,
}

/// The timelines that lead up to the server's present, each with the position where it ends.
pub struct History(Vec<(u32, u64)>);

impl Server {
    pub fn identify(url: &str, stop: &Signal) -> Result<(Self, History)> {
        let mut session = Session::for_replication(url, stop)?;
        let identified = session.run("IDENTIFY_SYSTEM")?;
        let [system, timeline, end, database] = [0, 1, 2, 3].map(|column| identified.text(0, column));
        let timeline = timeline.parse().unwrap_or_default();
        let mut history = vec![(timeline, parse_lsn(end)?)];
        // A server that was restored without its history file descends from nothing that we know.
        if let Some(Ok(file)) = (timeline > 1).then(|| session.run(&format!("TIMELINE_HISTORY {timeline}"))) {
            let ancestor = |line: &str| {
                let mut fields = line.split_whitespace();
                Some((fields.next()?.parse().ok()?, parse_lsn(fields.next()?).ok()?))
            };
            history.extend(file.text(0, 1).lines().filter_map(ancestor));
        }
        Ok((Self { system: system.into(), database: database.into(), timeline }, History(history)))
    }
}

impl History {
    /// Whether all that `earlier` had written up to `lsn` is in this log too.
    pub fn includes(&self, earlier: &Server, lsn: u64) -> bool {
        self.0.iter().any(|&(timeline, end)| timeline == earlier.timeline && lsn <= end)
    }
}

pub fn is_standby(session: &mut Session) -> Result<bool> {
    Ok(session.run("SELECT pg_is_in_recovery()")?.text(0, 0) == "t")
}

/// A position past every commit that the session can see.
pub fn log_end(session: &mut Session) -> Result<u64> {
    session
        .select_lsn("CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END")
}

/// A connection to the primary, if the session is with a standby and the primary is known.
pub fn primary(session: &mut Session, config: &Config) -> Result<Option<Session>> {
    match &config.primary_url {
        Some(url) if is_standby(session)? => Session::for_sql(url, session.0.stop()).map(Some),
        _ => Ok(None),
    }
}

/// A position past every commit so far, that the log is sure to reach even if nothing else is written.
pub fn mark(session: &mut Session, config: &Config) -> Result<u64> {
    match primary(session, config)? {
        Some(mut primary) => await_replay(session, &mut primary),
        None if is_standby(session)? => log_end(session),
        None => session.select_lsn(EMIT),
    }
}

/// Waits until the standby has all that the primary has committed, and returns a position past that.
pub fn await_replay(standby: &mut Session, primary: &mut Session) -> Result<u64> {
    let mark = primary.select_lsn(EMIT)?;
    for look in 1.. {
        if log_end(standby)? >= mark {
            break;
        }
        if look % 3000 == 500 {
            log::warn!("waiting for the standby to catch up with its primary");
        }
        standby.0.stop().sleep(Signal::TICK / 5)?;
    }
    Ok(mark)
}

/// A new slot on a standby needs the primary's list of running transactions. Unasked, the primary logs one every 15
/// seconds, provided that something else was written.
pub fn prompt(primary: &mut Session) -> Result<()> {
    match primary.0.query("SELECT pg_log_standby_snapshot()") {
        Err(failure) if failure.is("42501") => primary.select_lsn(EMIT).map(drop),
        result => Ok(result.map(drop)?),
    }
}
