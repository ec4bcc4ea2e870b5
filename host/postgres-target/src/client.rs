use std::time::{Duration, Instant};

use arrow_array::ArrayRef;
use tailrace_core::{Next, Reader, Result, Signal, TableName, Type};
use tailrace_libpq::libpq::{Connection, Rows};
use tailrace_libpq::session::{Session, literal};
use tailrace_sql::{Client, Dialect, Field, Pipeliner};

use crate::dialect::PostgresDialect;
use crate::encode;
use crate::failure::{explain, unfit};
use crate::pipeliner::Statements;

/// Staging tables and their joins should stay in memory, and a batch should find its rows by index. The timeout and the
/// keepalives free the locks of a writer that has vanished with no successor.
const WRITER_SETTINGS: &str = "
    SELECT set_config(name, greatest(setting::bigint, enough)::text, false) FROM pg_settings JOIN (VALUES
        ('temp_buffers', 16384), ('work_mem', 65536), ('maintenance_work_mem', 262144)
    ) AS ours (name, enough) USING (name);
    SET random_page_cost = 1.1; SET jit = off; SET idle_in_transaction_session_timeout = '15min';
    SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10";

const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: [u8; 2] = (-1_i16).to_be_bytes();
/// Small, so that the server works on one piece while the next is encoded.
const COPY_PIECE_BYTES: usize = 64 << 10;

pub struct PostgresTarget {
    pub(crate) connection: Connection,
    pub(crate) statements: Statements,
    /// It reads within one snapshot.
    pub(crate) is_inspecting: bool,
}

impl PostgresTarget {
    pub fn for_writing(url: &str, stop: &Signal) -> Result<Self> {
        Self::open(url, WRITER_SETTINGS, stop)
    }

    /// Each statement sees the latest commit.
    pub fn for_reading(url: &str, stop: &Signal) -> Result<Self> {
        Self::open(url, "SET default_transaction_read_only = on", stop)
    }

    /// All statements see the same commit.
    pub fn for_inspecting(url: &str, stop: &Signal) -> Result<Self> {
        let this = Self::open(url, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", stop)?;
        Ok(Self { is_inspecting: true, ..this })
    }

    fn open(url: &str, first: &str, stop: &Signal) -> Result<Self> {
        let Session(mut connection) = Session::for_target(url, stop)?;
        connection.never_block().map_err(explain)?;
        let mut this = Self { connection, statements: Statements::default(), is_inspecting: false };
        this.run(first).map(|_| this)
    }

    pub(crate) fn run(&mut self, sql: &str) -> Result<Rows> {
        let (started, rows) = (Instant::now(), self.connection.query(sql));
        log::trace!("{:?}: {sql}", started.elapsed());
        rows.map_err(explain)
    }

    /// Whether a process on any machine is connected as the pipeline's writer.
    pub fn has_writer(&mut self, pipeline: &str) -> Result<bool> {
        Ok(!self.run(&format!("SELECT {}", writers(pipeline)))?.is_empty())
    }

    fn send_rows(&mut self, fields: &[Field], chunks: &mut dyn Iterator<Item = Result<Vec<ArrayRef>>>) -> Result<()> {
        let mut piece = Vec::with_capacity(2 * COPY_PIECE_BYTES);
        piece.extend_from_slice(COPY_HEADER);
        for arrays in chunks {
            let arrays = arrays?;
            let columns: Vec<_> =
                arrays.iter().zip(fields).map(|(array, field)| Reader::new(array, field.ty)).collect();
            for row in 0..arrays.first().map_or(0, |array| array.len()) {
                piece.extend_from_slice(&(fields.len() as u16).to_be_bytes());
                for (column, field) in columns.iter().zip(fields) {
                    encode::cell(column, field.ty, row, &mut piece).map_err(|what| unfit(&field.name, what))?;
                }
                if piece.len() >= COPY_PIECE_BYTES {
                    // A message holds 1 GB at most, and a row may have more.
                    piece.chunks(1 << 20).try_for_each(|part| self.connection.put_copy_data(part)).map_err(explain)?;
                    piece.clear();
                }
            }
        }
        piece.extend_from_slice(&COPY_TRAILER);
        self.connection.put_copy_data(&piece).map_err(explain)
    }
}

/// The key of an advisory lock that marks the sessions which write for a pipeline.
fn writer_mark(pipeline: &str) -> String {
    format!("hashtextextended({}, 0)", literal(&format!("tailrace writer {pipeline}")))
}

/// The end of a query for the other sessions with that mark.
fn writers(pipeline: &str) -> String {
    format!(
        "FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = {}
         AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND pid <> pg_backend_pid()",
        writer_mark(pipeline)
    )
}

impl Client for PostgresTarget {
    fn dialect(&self) -> &dyn Dialect {
        &PostgresDialect
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        self.run(sql).map(|rows| rows.changed())
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let rows = self.run(sql)?;
        Ok((0..rows.len()).map(|row| (0..rows.width()).map(|column| rows.text(row, column).into()).collect()).collect())
    }

    fn load(
        &mut self,
        table: &TableName,
        fields: &[Field],
        chunks: &mut dyn Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<()> {
        let names = fields.iter().map(|field| TableName::quote(&field.name)).collect::<Vec<_>>().join(", ");
        self.run(&format!("COPY {} ({names}) FROM STDIN (FORMAT binary)", table.quoted()))?;
        match self.send_rows(fields, chunks) {
            Ok(()) => self.connection.end_copy(true).map_err(explain),
            Err(error) => {
                _ = (error.next == Next::Stop).then(|| self.connection.end_copy(false));
                Err(error)
            }
        }
    }

    fn scan(&mut self, sql: &str, types: &[Type], visit: &mut dyn FnMut(Vec<ArrayRef>) -> Result<()>) -> Result<bool> {
        if self.is_inspecting { self.scan_snapshot(sql, types, visit) } else { self.scan_rows(sql, types, visit) }
    }

    /// A session of another role cannot be ended, and is left to its timeout.
    fn evict_writers(&mut self, pipeline: &str) -> Result<()> {
        let block = format!(
            "BEGIN PERFORM pg_terminate_backend(pid) {}; EXCEPTION WHEN insufficient_privilege THEN END",
            writers(pipeline)
        );
        self.run(&format!("DO {}; SELECT pg_advisory_lock_shared({})", literal(&block), writer_mark(pipeline)))
            .map(drop)
    }

    fn has_savepoints(&self) -> bool {
        true
    }

    fn pipeliner(&mut self) -> Option<&mut dyn Pipeliner> {
        Some(self)
    }

    fn give_way(&mut self, _: Duration) -> Result<()> {
        Ok(())
    }
}
