//! Turns one table's rows, from a copy or from the log, into batches.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use tailrace_core::{Changes, ChangesBuilder, Error, Op, Parts, Result, Scalar, Stamp, Table, Type, fatal};

use crate::codec::{Codec, Unfit};
use crate::libpq::Format;
use crate::pgoutput::Datum;
use crate::session::Session;
use crate::shape::Shape;

/// A batch is sent once it holds this much: small enough to stay in the cache on its way through a stage.
pub const BATCH_BYTES: usize = 2 << 20;

/// What a row is reckoned to cost beyond its bytes on the wire.
pub fn weight(message: &[u8], columns: usize) -> usize {
    message.len() + size_of::<Stamp>() + 8 * columns
}

pub struct Rows {
    table: Arc<Table>,
    codecs: Arc<[Codec]>,
    /// Holds foreign values as bytes.
    builder: ChangesBuilder,
}

/// A batch whose foreign values are still bytes.
pub struct Raw {
    table: Arc<Table>,
    codecs: Arc<[Codec]>,
    changes: Changes,
}

impl Rows {
    pub fn of_log(shape: &Shape, copy: u64) -> Self {
        Self::new(shape, copy, |codec| codec)
    }

    /// For a query, which has the server print foreign values as it reads them.
    pub fn of_query(shape: &Shape, copy: u64) -> Self {
        Self::new(shape, copy, |codec| if matches!(codec, Codec::Foreign(_)) { Codec::Printed } else { codec })
    }

    fn new(shape: &Shape, copy: u64, codec: impl Fn(Codec) -> Codec) -> Self {
        let table = shape.table(copy);
        let codecs: Arc<[_]> = shape.columns.iter().map(|column| codec(column.codec)).collect();
        let mut raw = Table::clone(&table);
        for (column, _) in raw.columns.iter_mut().zip(&*codecs).filter(|(_, codec)| codec.foreign_type().is_some()) {
            column.ty.scalar = Scalar::Bytes;
        }
        Self { table, codecs, builder: ChangesBuilder::new(Arc::new(raw)) }
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    pub fn is_empty(&self) -> bool {
        self.builder.is_empty()
    }

    #[inline]
    pub fn push(&mut self, op: Op, stamp: Stamp, datums: &[Datum]) -> Result<()> {
        match push(&mut self.builder, &self.codecs, datums) {
            Ok(()) => self.builder.end_row(op, stamp),
            Err((column, unfit)) => return Err(self.refuse(datums, column, unfit)),
        }
        Ok(())
    }

    pub fn push_truncate(&mut self, stamp: Stamp) {
        self.builder.push_truncate(stamp);
    }

    #[cold]
    fn refuse(&self, datums: &[Datum], column: usize, unfit: Unfit) -> Error {
        let (table, key) = (&self.table, self.table.identity.group());
        let shown = datums
            .iter()
            .enumerate()
            .map(|(i, &datum)| if key.contains(&i) && i != column { datum } else { Datum::Absent });
        let mut only_key = ChangesBuilder::new(self.builder.table.clone());
        let pushed = push(&mut only_key, &self.codecs, &shown.collect::<Vec<_>>());
        only_key.end_row(Op::Read, Stamp::default());
        let column = &table.columns[column];
        let error = fatal!(
            "column {} holds {unfit}, which {} cannot carry; to carry the column as text, put \
             types = {{ {:?} = \"text\" }} under [tables.{:?}]",
            column.name,
            column.ty,
            column.name,
            table.name.to_string()
        );
        match pushed.ok().and_then(|()| only_key.finish().ok()) {
            Some(row) => error.in_row(&row, 0),
            None => error.within(format_args!("in a row of {}", table.name)),
        }
    }

    /// Leaves no rows.
    pub fn take(&mut self) -> Result<Raw> {
        Ok(Raw { table: self.table.clone(), codecs: self.codecs.clone(), changes: self.builder.finish()? })
    }
}

impl Raw {
    pub fn print(self, session: &mut Session) -> Result<Changes> {
        let mut changes = self.changes;
        for ((cells, codec), column) in changes.columns.iter_mut().zip(&*self.codecs).zip(&self.table.columns) {
            if let Some(type_oid) = codec.foreign_type() {
                let printed = print(session, type_oid, &cells.values, column.ty);
                cells.values = printed
                    .map_err(|error| error.within(format_args!("column {} of {}", column.name, self.table.name)))?;
            }
        }
        Ok(Changes { table: self.table, ..changes })
    }
}

#[inline]
fn push(builder: &mut ChangesBuilder, codecs: &[Codec], datums: &[Datum]) -> Result<(), (usize, Unfit)> {
    for (column, ((cells, codec), datum)) in builder.columns.iter_mut().zip(codecs).zip(datums).enumerate() {
        match datum {
            Datum::Value(bytes) => codec.decode(bytes, cells).map_err(|unfit| (column, unfit))?,
            Datum::Null => cells.push_null_cell(),
            Datum::Absent => cells.push_absent_cell(),
        }
    }
    Ok(())
}

/// Has the server print binary values. That is exact for any type, an extension's too, and keeps the log binary.
fn print(session: &mut Session, type_oid: u32, binary: &ArrayRef, ty: Type) -> Result<ArrayRef> {
    let elements = if ty.list { binary.as_list::<i32>().values() } else { binary };
    let values: Vec<_> = elements.as_binary::<i32>().iter().flatten().collect();
    let mut answers = Vec::new();
    for chunk in values.chunks(4096) {
        let parameters: Vec<_> = (1..=chunk.len()).map(|n| format!("(${n})")).collect();
        answers.push(session.0.query_binary(
            &format!("VALUES {}", parameters.join(",")),
            &[type_oid],
            chunk,
            Format::Text,
        )?);
    }
    let mut printed = answers.iter().flat_map(|answer| (0..answer.len()).map(|row| answer.text(row, 0)));
    let texts: StringArray =
        elements.as_binary::<i32>().iter().map(|value| value.and_then(|_| printed.next())).collect();
    let lists = Parts::of(binary, Type { scalar: Scalar::Bytes, ..ty }).lists;
    Parts { lists, ..Parts::of(&texts, Scalar::Text.into()) }.into_array(ty)
}
