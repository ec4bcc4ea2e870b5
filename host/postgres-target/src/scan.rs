//! Reads a query's rows back into Arrow, a bounded chunk at a time.

use arrow_array::ArrayRef;
use tailrace_core::{CellsBuilder, Result, Scalar, Signal, Type, transient};
use tailrace_libpq::Cursor;
use tailrace_libpq::binary::{Element, decode_array, numeric};
use tailrace_libpq::libpq::{CopyData, Described, Failure, wait_readable};

use crate::failure::explain;
use crate::{PostgresTarget, types};

const CHUNK_BYTES: usize = 2 << 20;
const HEADER_BYTES: usize = 19;
const TRAILER: u16 = u16::MAX;

/// A row for each table that this session has locked, if the snapshot has it under another name, in another file or
/// with other columns. Names and files are looked up outside snapshots, so such a table shows the wrong rows.
const ALTERED: &str = "
    SELECT FROM pg_locks LEFT JOIN pg_class c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND relation >= 16384 AND (c.oid IS NULL OR relkind IN ('r', 'p') AND (
        relfilenode <> pg_relation_filenode(c.oid)
        OR relname <> (pg_identify_object_as_address(c.tableoid, c.oid, 0)).object_names[2]
        OR EXISTS (
            SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            AND attname IS DISTINCT FROM (pg_identify_object_as_address(c.tableoid, attrelid, attnum)).object_names[3]
        )))";

type Visit<'a> = &'a mut dyn FnMut(Vec<ArrayRef>) -> Result<()>;

impl PostgresTarget {
    /// Holds the table's lock only while it reads it.
    pub(crate) fn scan_snapshot(&mut self, sql: &str, types: &[Type], visit: Visit) -> Result<bool> {
        self.run("SAVEPOINT scan")?;
        let is_gone = |failure: &Failure| failure.is("42P01") || failure.is("42703");
        let is_altered = match self.connection.describe(sql) {
            Err(failure) if is_gone(&failure) => true,
            described => !described.map_err(explain).and_then(|_| self.run(ALTERED))?.is_empty(),
        };
        let fits = (!is_altered).then(|| self.scan_rows(sql, types, visit)).transpose()?;
        self.run("ROLLBACK TO SAVEPOINT scan; RELEASE SAVEPOINT scan")?;
        fits.ok_or_else(|| transient!("a table of the target was replaced or altered while it was read"))
    }

    pub(crate) fn scan_rows(&mut self, sql: &str, types: &[Type], visit: Visit) -> Result<bool> {
        if !self.connection.describe(sql).map_err(explain)?.iter().zip(types).all(|(found, &ty)| is_of(found, ty)) {
            return Ok(false);
        }
        self.run(&format!("COPY ({sql}) TO STDOUT (FORMAT binary)"))?;
        let mut columns: Vec<_> = types.iter().map(|&ty| CellsBuilder::new(ty)).collect();
        let (mut skipped, mut bytes, mut fits) = (HEADER_BYTES, 0, true);
        loop {
            let data = self.connection.copy_data().map_err(explain)?;
            match &data {
                CopyData::Message(message) => {
                    let row = message.get(std::mem::take(&mut skipped)..).unwrap_or_default();
                    fits = fits && decode(row, types, &mut columns).is_some();
                    bytes += if row == TRAILER.to_be_bytes() { 0 } else { row.len() };
                }
                CopyData::Pending => {
                    self.connection.stop().check()?;
                    wait_readable(self.connection.socket(), Signal::TICK);
                }
                CopyData::End => {}
            }
            let is_over = matches!(data, CopyData::End);
            if fits && (bytes >= CHUNK_BYTES || (is_over && bytes > 0)) {
                bytes = 0;
                visit(columns.iter_mut().map(|column| Ok(column.finish()?.values)).collect::<Result<_>>()?)?;
            }
            if is_over {
                return Ok(fits);
            }
        }
    }
}

fn is_of(found: &Described, ty: Type) -> bool {
    let is_number = matches!(ty.scalar, Scalar::Decimal { .. } | Scalar::Numeric);
    found.oid == types::oid(ty) && (!is_number || numeric(found.modifier) == ty.scalar)
}

/// `None` for a value that is not of its type, and that only someone else can have stored.
fn decode(row: &[u8], types: &[Type], columns: &mut [CellsBuilder]) -> Option<()> {
    let mut cursor = Cursor(row);
    if cursor.u16()? == TRAILER {
        return Some(());
    }
    for (ty, column) in types.iter().zip(columns) {
        match cursor.nullable()? {
            None => column.push_null_cell(),
            Some(bytes) if ty.list => decode_array(Element::Plain(ty.scalar), bytes, column).ok()?,
            Some(bytes) => Element::Plain(ty.scalar).decode(bytes, column).ok()?,
        }
    }
    Some(())
}
