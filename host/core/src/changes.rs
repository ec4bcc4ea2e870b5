use std::sync::Arc;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_buffer::BooleanBuffer;

use crate::{Cells, Reader, Result, Scalar, Table, calendar};

/// What one row of a batch means. An old image is a row of its own, so that transforms treat both images alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A row of a copy.
    Read,
    Insert,
    /// The old image of the update in the next row, whose key is the same.
    Before,
    /// The old image, or the old key alone, of the update in the next row, whose key differs.
    MovedFrom,
    /// The new image. Its absent cells keep their values; with none absent, the target need not have the row.
    Update,
    /// An update that is right only if the target has the row, because a transform could not see what it reads.
    Patch,
    /// The old image, or the key alone.
    Delete,
    /// Removes all child rows of the parent whose key this row holds.
    DeleteChildren,
    /// Removes all rows. Every cell is absent.
    Truncate,
}

impl Op {
    /// The row is in the table after the change.
    pub fn is_new_image(self) -> bool {
        matches!(self, Self::Read | Self::Insert | Self::Update | Self::Patch)
    }

    /// The row and the next are one change, and are never parted.
    pub fn leads_update(self) -> bool {
        matches!(self, Self::Before | Self::MovedFrom)
    }
}

/// A row's place in commit order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Grows with each captured row, whatever happens to the source's log. Child rows share their parent's.
    pub sequence: u64,
    /// Where the transaction commits in the source's log.
    pub position: u64,
    pub transaction: u64,
    /// Microseconds since 1970.
    pub committed_at: i64,
}

/// Changes to one table, in commit order.
#[derive(Clone, Debug)]
pub struct Changes {
    pub table: Arc<Table>,
    pub ops: Vec<Op>,
    pub stamps: Vec<Stamp>,
    pub columns: Vec<Cells>,
}

impl Changes {
    pub fn empty(table: Arc<Table>) -> Self {
        let arrays = table.columns.iter().map(|column| new_empty_array(&column.ty.arrow())).collect();
        Self::of_copy(table, arrays)
    }

    /// Rows from outside the log, with an array for each column.
    pub fn of_copy(table: Arc<Table>, arrays: Vec<ArrayRef>) -> Self {
        let rows = arrays.first().map_or(0, |array| array.len());
        let columns = arrays.into_iter().map(Cells::from).collect();
        Self { table, ops: vec![Op::Read; rows], stamps: vec![Stamp::default(); rows], columns }
    }

    pub fn len(&self) -> usize {
        self.ops.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    /// The changes as users count them: an update is one, whether or not it has an old image.
    pub fn count(&self) -> usize {
        self.ops.iter().filter(|op| !op.leads_update()).count()
    }

    pub fn bytes(&self) -> usize {
        let cells: usize = self.columns.iter().map(|cells| cells.values.get_array_memory_size()).sum();
        cells + self.len() * (size_of::<Op>() + size_of::<Stamp>())
    }

    pub fn reader(&self, column: usize) -> Reader {
        Reader::new(&self.columns[column].values, self.table.columns[column].ty)
    }

    /// Those at `rows`.
    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let (ops, stamps) = rows.iter().map(|&row| (self.ops[row as usize], self.stamps[row as usize])).unzip();
        let rows = rows.into();
        let columns = self.columns.iter().map(|cells| cells.take(&rows)).collect::<Result<_>>()?;
        Ok(Self { table: self.table.clone(), ops, stamps, columns })
    }

    /// The rows in which one of `columns` is absent.
    pub fn lacking(&self, columns: impl IntoIterator<Item = usize>) -> Option<BooleanBuffer> {
        columns.into_iter().filter_map(|column| self.columns[column].absent.clone()).reduce(|a, b| &a | &b)
    }

    /// Names a row in a message, by its key alone: any other cell may be a secret.
    pub fn describe(&self, row: usize) -> String {
        let key = self.table.identity.key();
        let parts: Vec<_> =
            key.iter().map(|&i| format!("{} = {}", self.table.columns[i].name, self.show(i, row))).collect();
        match parts.is_empty() {
            true => format!("a row of {}", self.table.name),
            false => format!("the row of {} with {}", self.table.name, parts.join(", ")),
        }
    }

    fn show(&self, column: usize, row: usize) -> String {
        const LONGEST: usize = 80;
        let (ty, reader) = (self.table.columns[column].ty, self.reader(column));
        let bytes = match (!ty.list).then(|| reader.value(row)) {
            Some(Some(bytes)) => bytes,
            Some(None) if !self.columns[column].is_absent(row) => return "NULL".into(),
            _ => return "?".into(),
        };
        let integer =
            || bytes.iter().rev().fold(-i128::from(bytes[bytes.len() - 1] >> 7), |n, &b| n << 8 | i128::from(b));
        match ty.scalar {
            Scalar::Int16 | Scalar::Int32 | Scalar::Int64 | Scalar::Decimal { scale: 0, .. } => integer().to_string(),
            Scalar::Decimal { scale, .. } => format!("{}e-{scale}", integer()),
            Scalar::Text | Scalar::Numeric | Scalar::Json => {
                format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]))
            }
            Scalar::Date => calendar::date_text(integer() as i32),
            Scalar::Timestamp | Scalar::TimestampTz => calendar::instant_text(integer() as i64),
            Scalar::Uuid => uuid::Uuid::from_slice(bytes).unwrap_or_default().to_string(),
            _ => bytes.iter().take(LONGEST).fold("0x".into(), |hex, byte| format!("{hex}{byte:02x}")),
        }
    }
}
