//! A safe, interruptible connection over libpq, which gives URLs, TLS and authentication their usual meanings.

mod exchange;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::net::SocketAddr;
use std::ops::Deref;
use std::os::fd::BorrowedFd;
use std::ptr::{NonNull, null, null_mut};
use std::time::Duration;

use pq_sys::*;
use rustix::event::{PollFd, PollFlags, Timespec};
use tailrace_core::{Error, Signal};

pub use exchange::{Described, Parameters};

pub enum Failure {
    /// With no `code`, the connection failed.
    Server {
        code: Option<String>,
        message: String,
        place: Place,
    },
    Interrupted,
}

/// Where a failure arose, as far as the server says.
#[derive(Default)]
pub struct Place {
    pub schema: Option<String>,
    /// Of a `COPY`.
    pub column: Option<String>,
    /// In a `RAISE` of the user's own code.
    pub is_raised: bool,
}

type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn is(&self, sqlstate: &str) -> bool {
        matches!(self, Self::Server { code: Some(code), .. } if code == sqlstate)
    }
}

impl From<Error> for Failure {
    fn from(_: Error) -> Self {
        Self::Interrupted
    }
}

/// # Safety
/// `text` is NULL or a C string.
unsafe fn owned(text: *const c_char) -> Option<String> {
    // SAFETY: by this function's contract.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

fn c_string(text: &str) -> Result<CString> {
    let refuse = |_| Failure::Server {
        code: Some("22021".into()),
        message: "a name holds a NUL character".into(),
        place: Place::default(),
    };
    CString::new(text).map_err(refuse)
}

/// The settings that a connection string gives, or `None` if it is malformed. libpq's own complaint would quote it.
pub fn parse(url: &str) -> Option<Vec<(String, String)>> {
    let url = CString::new(url).ok()?;
    // SAFETY: the array that libpq returns ends at a NULL keyword, and is freed once, after its last use.
    unsafe {
        let options = NonNull::new(PQconninfoParse(url.as_ptr(), null_mut()))?.as_ptr();
        let all = (0..).map(|i| &*options.add(i)).take_while(|option| !option.keyword.is_null());
        let given = all.filter_map(|option| Some((owned(option.keyword)?, owned(option.val)?))).collect();
        PQconninfoFree(options);
        Some(given)
    }
}

pub enum Format {
    Text,
    Binary,
}

pub struct Connection {
    raw: NonNull<PGconn>,
    stop: Signal,
}

// SAFETY: libpq lets any one thread use a connection at a time, which `&mut self` ensures.
unsafe impl Send for Connection {}

impl Connection {
    /// Of two settings with one name, the later counts.
    pub fn open(settings: &[(String, String)], stop: &Signal) -> Result<Self> {
        unsafe extern "C" fn ignore_notice(_: *mut c_void, _: *const c_char) {}
        let keys = settings.iter().map(|(key, _)| c_string(key)).collect::<Result<Vec<_>>>()?;
        let values = settings.iter().map(|(_, value)| c_string(value)).collect::<Result<Vec<_>>>()?;
        let pointers = |all: &[CString]| all.iter().map(|text| text.as_ptr()).chain([null()]).collect::<Vec<_>>();
        // SAFETY: both arrays end in NULL and outlive the call; `Drop` frees the connection, failed or not.
        unsafe {
            let raw = PQconnectdbParams(pointers(&keys).as_ptr(), pointers(&values).as_ptr(), 0);
            let this = Self { raw: NonNull::new(raw).expect("out of memory"), stop: stop.clone() };
            PQsetNoticeProcessor(raw, Some(ignore_notice), null_mut());
            this.expect(PQstatus(raw) == ConnStatusType::CONNECTION_OK)?;
            Ok(this)
        }
    }

    fn expect(&self, ok: bool) -> Result<()> {
        // SAFETY: the connection is valid, and its message is a C string.
        let message = || unsafe { owned(PQerrorMessage(self.raw.as_ptr())) }.unwrap_or_default();
        if ok { Ok(()) } else { Err(Failure::Server { code: None, message: message(), place: Place::default() }) }
    }

    /// Runs statements, and returns the answer of the last that counts rows. A `COPY` returns as soon as it has begun.
    pub fn query(&mut self, sql: &str) -> Result<Rows> {
        // SAFETY: the connection and the string are valid.
        self.expect(unsafe { PQsendQuery(self.raw.as_ptr(), c_string(sql)?.as_ptr()) } == 1)?;
        self.results()
    }

    /// Runs a statement whose parameters are binary values, of each of `types` in turn, over and over.
    pub fn query_binary(&mut self, sql: &str, types: &[u32], values: &[&[u8]], answer: Format) -> Result<Rows> {
        let (sql, count) = (c_string(sql)?, values.len());
        let pointers: Vec<_> = values.iter().map(|value| value.as_ptr().cast()).collect();
        let lengths: Vec<_> = values.iter().map(|value| value.len() as c_int).collect();
        let types: Vec<_> = (0..count).map(|i| types[i % types.len()]).collect();
        let formats = vec![Format::Binary as c_int; count];
        // SAFETY: each array has `count` elements, and all outlive the call.
        let sent = unsafe {
            PQsendQueryParams(
                self.raw.as_ptr(),
                sql.as_ptr(),
                count as c_int,
                types.as_ptr(),
                pointers.as_ptr(),
                lengths.as_ptr(),
                formats.as_ptr(),
                answer as c_int,
            )
        };
        self.expect(sent == 1)?;
        self.results()
    }

    fn results(&mut self) -> Result<Rows> {
        use ExecStatusType::*;
        let mut last = Ok(Rows(null_mut()));
        loop {
            let rows = self.next_result()?;
            match rows.status() {
                _ if rows.0.is_null() => return last,
                PGRES_COPY_OUT | PGRES_COPY_BOTH | PGRES_COPY_IN => return Ok(rows),
                _ if last.is_err() => {}
                PGRES_COMMAND_OK
                    if rows.count().is_none() && last.as_ref().is_ok_and(|last| last.count().is_some()) => {}
                PGRES_COMMAND_OK | PGRES_TUPLES_OK | PGRES_EMPTY_QUERY => last = Ok(rows),
                _ => last = Err(rows.failure()),
            }
        }
    }

    fn next_result(&mut self) -> Result<Rows> {
        self.flush()?;
        // SAFETY: the connection is valid, and `Rows` frees the result.
        unsafe {
            while PQisBusy(self.raw.as_ptr()) == 1 {
                self.stop.check()?;
                wait_readable(self.socket(), Signal::TICK);
                self.receive()?;
            }
            Ok(Rows(PQgetResult(self.raw.as_ptr())))
        }
    }

    fn receive(&mut self) -> Result<()> {
        // SAFETY: the connection is valid.
        self.expect(unsafe { PQconsumeInput(self.raw.as_ptr()) } == 1)
    }

    pub fn stop(&self) -> &Signal {
        &self.stop
    }

    pub fn server_version(&self) -> c_int {
        // SAFETY: the connection is valid.
        unsafe { PQserverVersion(self.raw.as_ptr()) }
    }

    pub fn socket(&self) -> c_int {
        // SAFETY: the connection is valid.
        unsafe { PQsocket(self.raw.as_ptr()) }
    }

    /// Has a server on this machine send in large packets.
    ///
    /// The server writes each message by itself. Loopback carries each at once, at three times the cost of decoding it,
    /// unless the receiver's window is closed. Across a network, a narrow window would limit the rate.
    pub fn narrow_loopback_window(&self) {
        const TWO_PACKETS: usize = 128 << 10;
        let Some(socket) = borrow(self.socket()) else { return };
        let peer = rustix::net::getpeername(socket).ok().flatten().and_then(|peer| SocketAddr::try_from(peer).ok());
        if peer.is_some_and(|peer| peer.ip().is_loopback()) {
            _ = rustix::net::sockopt::set_socket_recv_buffer_size(socket, TWO_PACKETS);
        }
    }

    /// The next message of a `COPY`, without waiting.
    pub fn copy_data(&mut self) -> Result<CopyData> {
        for refill in [false, true] {
            if refill {
                self.receive()?;
            }
            let mut data = null_mut();
            // SAFETY: the connection is valid; on success libpq hands over `len` bytes at `data`.
            match unsafe { PQgetCopyData(self.raw.as_ptr(), &mut data, 1) } {
                0 => {}
                -1 => return self.results().map(|_| CopyData::End),
                len => return self.expect(len > 0).map(|()| CopyData::Message(Message(data, len as usize))),
            }
        }
        Ok(CopyData::Pending)
    }

    pub fn put_copy_data(&mut self, data: &[u8]) -> Result<()> {
        let raw = self.raw.as_ptr();
        // SAFETY: the connection and the bytes are valid.
        self.expect(unsafe { PQputCopyData(raw, data.as_ptr().cast(), data.len() as c_int) == 1 })?;
        self.flush()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: this is the connection's last use.
        unsafe { PQfinish(self.raw.as_ptr()) }
    }
}

fn borrow<'a>(socket: c_int) -> Option<BorrowedFd<'a>> {
    // SAFETY: the descriptor is only polled or tuned, which is harmless even if its connection has just closed it.
    (socket >= 0).then(|| unsafe { BorrowedFd::borrow_raw(socket) })
}

/// Any failure is left for the next read to report.
pub fn wait_readable(socket: c_int, at_most: Duration) {
    wait(socket, PollFlags::IN, at_most);
}

fn wait(socket: c_int, events: PollFlags, at_most: Duration) {
    if let Some(socket) = borrow(socket) {
        _ = rustix::event::poll(&mut [PollFd::new(&socket, events)], Timespec::try_from(at_most).ok().as_ref());
    }
}

pub struct Rows(*mut PGresult);

impl Rows {
    fn status(&self) -> ExecStatusType {
        // SAFETY: the result is valid or NULL.
        unsafe { PQresultStatus(self.0) }
    }

    /// Without the detail or the context, which may quote a row.
    fn failure(&self) -> Failure {
        // SAFETY: the result is valid or NULL, and its fields are NULL or C strings.
        let field = |code: u8| unsafe { owned(PQresultErrorField(self.0, code.into())) };
        // SAFETY: likewise.
        let message = field(b'M').or_else(|| unsafe { owned(PQresultErrorMessage(self.0)) }).unwrap_or_default();
        let copied = |context: String| {
            Some(context.lines().last()?.strip_prefix("COPY ")?.split_once(", column ")?.1.to_string())
        };
        let is_raised = field(b'R').is_some_and(|function| function == "exec_stmt_raise");
        let place = Place { schema: field(b's'), column: field(b'W').and_then(copied), is_raised };
        Failure::Server { code: field(b'C'), message, place }
    }

    pub fn len(&self) -> usize {
        // SAFETY: the result is valid or NULL.
        unsafe { PQntuples(self.0) as usize }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// `None` for NULL, and beyond the result.
    pub fn bytes(&self, row: usize, column: usize) -> Option<&[u8]> {
        let (row, column) = (row as c_int, column as c_int);
        // SAFETY: libpq checks the indexes, and a value that is not NULL has that length and lives with the result.
        unsafe {
            (PQgetisnull(self.0, row, column) == 0).then(|| {
                let len = PQgetlength(self.0, row, column) as usize;
                std::slice::from_raw_parts(PQgetvalue(self.0, row, column).cast(), len)
            })
        }
    }

    /// Empty for NULL, and beyond the result.
    pub fn text(&self, row: usize, column: usize) -> &str {
        self.bytes(row, column).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        // SAFETY: this is the result's last use.
        unsafe { PQclear(self.0) }
    }
}

pub enum CopyData {
    Message(Message),
    Pending,
    End,
}

pub struct Message(*mut c_char, usize);

impl Deref for Message {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the message owns that many bytes.
        unsafe { std::slice::from_raw_parts(self.0.cast(), self.1) }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: libpq allocated the bytes, and this is their last use.
        unsafe { PQfreemem(self.0.cast()) }
    }
}
