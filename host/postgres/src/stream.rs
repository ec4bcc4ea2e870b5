//! The replication connection.
//!
//! Status goes out from a thread of its own. The reader may be blocked by a slow sink for any length of time, and the
//! server's request for a reply would then sit behind unread data until `wal_sender_timeout` cut the connection.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use tailrace_core::{Error, Feed, Result, Signal, TableName, calendar, fatal, transient};

use crate::Config;
use crate::codec::EPOCH_MICROS;
use crate::libpq::{self, Connection, CopyData, Failure};
use crate::pgoutput::{self, Cursor, Message};
use crate::session::{Session, literal};

const STATUS_INTERVAL: Duration = Duration::from_millis(250);
const OBJECT_IN_USE: &str = "55006";

pub enum Frame<'a> {
    Data {
        sent_at: i64,
        message: &'a [u8],
    },
    /// Every commit before `end` has been sent.
    Keepalive {
        end: u64,
        wants_reply: bool,
    },
}

impl<'a> Frame<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut cursor = Cursor(bytes);
        match cursor.u8()? {
            b'w' => {
                Some(Self::Data { sent_at: cursor.take(16).and_then(|_positions| cursor.time())?, message: cursor.0 })
            }
            b'k' => Some(Self::Keepalive { end: cursor.u64()?, wants_reply: cursor.take(9)?[8] == 1 }),
            _ => None,
        }
    }
}

pub struct Stream {
    connection: Arc<Mutex<Connection>>,
    /// Sending has the thread ask for a reply. Dropping the sender has it send a last status and end.
    reporter: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Stream {
    /// Streams the commits from `from` on, from the pipeline's slot. `stored` is what the sink is known not to need.
    pub fn of_pipeline(config: &Config, born: i64, from: u64, stored: u64, feed: &Feed) -> Result<Self> {
        let mut connection = Session::for_replication(&config.url, feed.stop())?.0;
        let command = start_command(config, &config.slot, from);
        let name = literal(&format!("tailrace {}", born));
        connection.query(&format!("SET application_name = {name}"))?;
        // The sink has fenced every earlier run of this pipeline, so one that still has the slot is only in the way.
        let evict = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_replication_slots ON active_pid = pid
             WHERE slot_name = {} AND application_name = {name} AND usename = current_user",
            literal(&config.slot)
        );
        for attempt in 1.. {
            match connection.query(&command) {
                Ok(_) => break,
                Err(failure) if !failure.is(OBJECT_IN_USE) => return Err(classify(failure)),
                Err(failure) if attempt % 100 == 10 => log::warn!("{}; waiting for it", Error::from(failure)),
                Err(_) => _ = connection.query(&evict)?,
            }
            feed.stop().sleep(Duration::from_millis(50 * attempt.min(10)))?;
        }
        Ok(Self::new(connection, feed.durable(), stored))
    }

    /// Streams from a temporary slot of this session.
    pub fn of_temporary_slot(mut session: Session, config: &Config, slot: &str) -> Result<Self> {
        session.run(&start_command(config, slot, 0))?;
        Ok(Self::new(session.0, Arc::default(), 0))
    }

    fn new(connection: Connection, durable: Arc<AtomicU64>, stored: u64) -> Self {
        connection.narrow_loopback_window();
        let connection = Arc::new(Mutex::new(connection));
        let ((asker, asked), shared) = (mpsc::channel(), connection.clone());
        let thread = std::thread::spawn(move || report(&shared, &durable, stored, &asked));
        Self { connection, reporter: Some((asker, thread)) }
    }

    /// Has the server say how far it has read, which it otherwise does only now and then.
    pub fn ask_position(&self) {
        self.reporter.iter().for_each(|(asker, _)| _ = asker.send(()));
    }

    /// The next frame, if one has arrived.
    #[inline]
    pub fn poll(&self) -> Result<Option<libpq::Message>> {
        match self.connection.lock().unwrap().copy_data() {
            Ok(CopyData::Message(message)) => Ok(Some(message)),
            Ok(CopyData::Pending) => Ok(None),
            Ok(CopyData::End) => Err(transient!("Postgres ended the replication stream")),
            Err(failure) => Err(classify(failure)),
        }
    }

    /// Calls `visit` with each message of the commits before `until`, and its bytes, for as long as it returns true.
    pub fn read_to(
        &self,
        until: u64,
        stop: &Signal,
        mut visit: impl FnMut(Message, &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut is_open = false;
        loop {
            let Some(frame) = self.poll()? else {
                self.ask_position();
                stop.sleep(Signal::TICK / 25)?;
                continue;
            };
            let bytes = match Frame::parse(&frame).ok_or_else(malformed)? {
                Frame::Keepalive { end, .. } if !is_open && end >= until => return Ok(()),
                Frame::Keepalive { .. } => continue,
                Frame::Data { message, .. } => message,
            };
            let message = pgoutput::parse(bytes).ok_or_else(malformed)?;
            is_open = !matches!(message, Message::Commit { .. });
            if matches!(message, Message::Begin { commit, .. } if commit >= until) || !visit(message, bytes)? {
                return Ok(());
            }
        }
    }

    pub fn wait(&self, at_most: Duration) {
        let socket = self.connection.lock().unwrap().socket();
        libpq::wait_readable(socket, at_most);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some((asker, thread)) = self.reporter.take() {
            drop(asker);
            _ = thread.join();
        }
    }
}

/// The next start finds a publication or a slot that was dropped or invalidated, and copies again.
fn classify(failure: Failure) -> Error {
    let is_lost = failure.is("42704") || failure.is("55000");
    let error = Error::from(failure);
    if is_lost { transient!("{error}") } else { error }
}

fn start_command(config: &Config, slot: &str, from: u64) -> String {
    format!(
        "START_REPLICATION SLOT {} LOGICAL {:X}/{:X} (proto_version '1', binary 'true', publication_names {})",
        TableName::quote(slot),
        from >> 32,
        from as u32,
        literal(&TableName::quote(&config.publication))
    )
}

/// Postgres skips to whatever was confirmed, so this never confirms more than the sink has committed.
fn report(connection: &Mutex<Connection>, durable: &AtomicU64, stored: u64, asked: &mpsc::Receiver<()>) {
    loop {
        let asked = asked.recv_timeout(STATUS_INTERVAL);
        let is_last = asked == Err(RecvTimeoutError::Disconnected);
        let position = durable.load(Ordering::Acquire).max(stored).to_be_bytes();
        let now = (calendar::now() - EPOCH_MICROS).to_be_bytes();
        let status = [&b"r"[..], &position, &position, &position, &now, &[asked.is_ok().into()]].concat();
        // The reader meets any failure too, and reports it.
        if connection.lock().unwrap().put_copy_data(&status).is_err() || is_last {
            return;
        }
    }
}

pub fn malformed() -> Error {
    fatal!(
        "Postgres sent a replication message that Tailrace does not understand; check that the source is Postgres \
         14 or later"
    )
}
