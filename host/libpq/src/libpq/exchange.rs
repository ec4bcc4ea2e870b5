//! The exchanges that take more than one message each way: bulk loads, streamed answers and pipelines.

use std::ffi::{CStr, c_int};
use std::ptr::null;

use pq_sys::*;
use rustix::event::PollFlags;
use tailrace_core::Signal;

use super::{Connection, Format, Result, Rows, c_string, owned, wait};

/// A column of a query's answer.
pub struct Described {
    pub name: String,
    pub oid: u32,
    pub modifier: i32,
}

/// The binary parameters of one statement, in buffers that serve for the next.
#[derive(Default)]
pub struct Parameters {
    pub bytes: Vec<u8>,
    /// Where each is in `bytes`, or `None` for NULL.
    pub places: Vec<Option<std::ops::Range<usize>>>,
    pointers: Vec<*const std::ffi::c_char>,
    lengths: Vec<c_int>,
    formats: Vec<c_int>,
}

impl Connection {
    /// From here on, a stop also ends the wait for a server that does not read.
    pub fn never_block(&mut self) -> Result<()> {
        // SAFETY: the connection is valid.
        self.expect(unsafe { PQsetnonblocking(self.raw.as_ptr(), 1) } == 0)
    }

    /// Reads meanwhile, since a server whose replies are not taken stops reading.
    pub(super) fn flush(&mut self) -> Result<()> {
        loop {
            // SAFETY: the connection is valid.
            match unsafe { PQflush(self.raw.as_ptr()) } {
                1 => self.stop.check()?,
                status => return self.expect(status == 0),
            }
            wait(self.socket(), PollFlags::IN | PollFlags::OUT, Signal::TICK);
            self.receive()?;
        }
    }

    /// Ends a `COPY FROM`, or has it fail.
    pub fn end_copy(&mut self, is_whole: bool) -> Result<()> {
        let complaint = if is_whole { null() } else { c"given up".as_ptr() };
        // SAFETY: the connection is valid, and the complaint is NULL or a C string.
        self.expect(unsafe { PQputCopyEnd(self.raw.as_ptr(), complaint) } == 1)?;
        self.results().map(drop)
    }

    pub fn prepare(&mut self, name: &CStr, sql: &str, types: &[u32]) -> Result<()> {
        let (raw, sql) = (self.raw.as_ptr(), c_string(sql)?);
        // SAFETY: the connection, the strings and the array are valid.
        let sent = unsafe { PQsendPrepare(raw, name.as_ptr(), sql.as_ptr(), types.len() as c_int, types.as_ptr()) };
        self.expect(sent == 1)?;
        self.results().map(drop)
    }

    /// Runs nothing, but takes the query's locks.
    pub fn describe(&mut self, sql: &str) -> Result<Vec<Described>> {
        self.prepare(c"", sql, &[])?;
        // SAFETY: the connection and the string are valid.
        self.expect(unsafe { PQsendDescribePrepared(self.raw.as_ptr(), c"".as_ptr()) } == 1)?;
        let rows = self.results()?;
        // SAFETY: the result is valid, and has these columns.
        let describe = |i| unsafe {
            let name = owned(PQfname(rows.0, i)).unwrap_or_default();
            Described { name, oid: PQftype(rows.0, i), modifier: PQfmod(rows.0, i) }
        };
        // SAFETY: the result is valid.
        Ok((0..unsafe { PQnfields(rows.0) }).map(describe).collect())
    }

    /// Starts a single statement, whose rows come from `next_row` as text.
    pub fn stream(&mut self, sql: &str) -> Result<()> {
        let (raw, sql) = (self.raw.as_ptr(), c_string(sql)?);
        // SAFETY: the connection and the string are valid, and there are no parameters.
        self.expect(unsafe {
            PQsendQueryParams(raw, sql.as_ptr(), 0, null(), null(), null(), null(), Format::Text as c_int) == 1
                && PQsetSingleRowMode(raw) == 1
        })
    }

    pub fn next_row(&mut self) -> Result<Option<Rows>> {
        let rows = self.next_result()?;
        match rows.status() {
            ExecStatusType::PGRES_SINGLE_TUPLE => Ok(Some(rows)),
            ExecStatusType::PGRES_FATAL_ERROR => Err(rows.failure()),
            _ => self.results().map(|_| None),
        }
    }

    pub fn begin_pipeline(&mut self) -> Result<()> {
        // SAFETY: the connection is valid.
        self.expect(unsafe { PQenterPipelineMode(self.raw.as_ptr()) } == 1)
    }

    /// Queues a prepared statement, and empties `parameters`.
    pub fn enqueue(&mut self, name: &CStr, parameters: &mut Parameters) -> Result<()> {
        let Parameters { bytes, places, pointers, lengths, formats } = parameters;
        pointers.extend(places.iter().map(|place| place.clone().map_or(null(), |place| bytes[place].as_ptr().cast())));
        lengths.extend(places.iter().map(|place| place.as_ref().map_or(0, |place| place.len() as c_int)));
        formats.resize(places.len(), Format::Binary as c_int);
        let (raw, name, count) = (self.raw.as_ptr(), name.as_ptr(), places.len() as c_int);
        // SAFETY: each array has `count` elements, and each pointer is NULL or to as many bytes as its length says.
        let sent =
            unsafe { PQsendQueryPrepared(raw, name, count, pointers.as_ptr(), lengths.as_ptr(), formats.as_ptr(), 0) };
        bytes.clear();
        places.clear();
        pointers.clear();
        lengths.clear();
        self.expect(sent == 1)
    }

    /// Adds to `counts` the rows that each queued statement has changed, up to the first that failed.
    pub fn end_pipeline(&mut self, counts: &mut Vec<u64>) -> Result<()> {
        use ExecStatusType::*;
        // SAFETY: the connection is valid.
        self.expect(unsafe { PQpipelineSync(self.raw.as_ptr()) } == 1)?;
        let mut outcome = Ok(());
        loop {
            let rows = self.next_result()?;
            match rows.status() {
                _ if rows.0.is_null() => {
                    // SAFETY: the connection is valid.
                    self.expect(unsafe { PQstatus(self.raw.as_ptr()) } == ConnStatusType::CONNECTION_OK)?
                }
                PGRES_PIPELINE_SYNC => break,
                PGRES_COMMAND_OK => counts.push(rows.changed()),
                _ => outcome = outcome.and_then(|()| Err(rows.failure())),
            }
        }
        // SAFETY: the connection is valid.
        self.expect(unsafe { PQexitPipelineMode(self.raw.as_ptr()) } == 1).and(outcome)
    }
}

impl Rows {
    pub fn changed(&self) -> u64 {
        self.count().unwrap_or(0)
    }

    pub(super) fn count(&self) -> Option<u64> {
        // SAFETY: the result is valid or NULL, and libpq returns a C string for either.
        unsafe { CStr::from_ptr(PQcmdTuples(self.0)) }.to_str().ok().and_then(|count| count.parse().ok())
    }

    pub fn width(&self) -> usize {
        // SAFETY: the result is valid or NULL.
        unsafe { PQnfields(self.0) as usize }
    }
}
