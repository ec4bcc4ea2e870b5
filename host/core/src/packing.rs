//! A batch as an Arrow IPC stream, for the disk. Its table is kept elsewhere.

use std::io::{Read, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow_buffer::BooleanBuffer;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;

use crate::{Cells, Changes, Op, Result, Stamp, Table, fatal};

/// A stored operation is its place in this list.
const OPS: [Op; 9] = [
    Op::Read,
    Op::Insert,
    Op::Before,
    Op::MovedFrom,
    Op::Update,
    Op::Patch,
    Op::Delete,
    Op::DeleteChildren,
    Op::Truncate,
];
/// The operation and the stamp come first. Then each column has its values, and which of them are absent.
const LEADING: usize = 5;

impl Changes {
    pub fn pack(&self, out: impl Write) -> Result<()> {
        let stamps = |part: fn(&Stamp) -> u64| self.stamps.iter().map(part).collect::<Vec<_>>();
        let ops = self.ops.iter().map(|op| OPS.iter().take_while(|other| *other != op).count() as u64).collect();
        let leading: [_; LEADING] = [
            ops,
            stamps(|stamp| stamp.sequence),
            stamps(|stamp| stamp.position),
            stamps(|stamp| stamp.transaction),
            stamps(|stamp| stamp.committed_at as u64),
        ];
        let cells = self.columns.iter().flat_map(|cells| {
            let absent = cells.absent.clone().unwrap_or_else(|| BooleanBuffer::new_unset(self.len()));
            [cells.values.clone(), Arc::new(BooleanArray::new(absent, None))]
        });
        let arrays = leading.into_iter().map(|words| Arc::new(UInt64Array::from(words)) as ArrayRef).chain(cells);
        let batch = RecordBatch::try_from_iter_with_nullable(arrays.map(|array| ("", array, true)))?;
        let mut writer = StreamWriter::try_new_buffered(out, &batch.schema())?;
        writer.write(&batch)?;
        writer.finish()?;
        Ok(writer.flush()?)
    }

    pub fn unpack(table: Arc<Table>, input: impl Read) -> Result<Self> {
        let damaged = || fatal!("stored changes to {} are damaged", table.name);
        let batch = StreamReader::try_new(input, None)?.next().ok_or_else(damaged)??;
        let (leading, cells) = batch.columns().split_at_checked(LEADING).ok_or_else(damaged)?;
        let words = leading.iter().map(|words| Some(words.as_primitive_opt::<UInt64Type>()?.values()));
        let words: Vec<_> = words.collect::<Option<_>>().ok_or_else(damaged)?;
        let ops =
            words[0].iter().map(|&op| OPS.get(op as usize).copied()).collect::<Option<_>>().ok_or_else(damaged)?;
        let stamp = |row: usize| Stamp {
            sequence: words[1][row],
            position: words[2][row],
            transaction: words[3][row],
            committed_at: words[4][row] as i64,
        };
        let columns = table.columns.iter().enumerate().map(|(place, column)| {
            let values = cells.get(2 * place).filter(|values| *values.data_type() == column.ty.arrow())?.clone();
            let absent = cells.get(2 * place + 1)?.as_boolean_opt()?.values();
            Some(Cells { values, absent: (absent.count_set_bits() > 0).then(|| absent.clone()) })
        });
        let (columns, stamps) =
            (columns.collect::<Option<_>>().ok_or_else(damaged)?, (0..batch.num_rows()).map(stamp).collect());
        Ok(Self { table, ops, stamps, columns })
    }
}
