//! Builds batches cell by cell, straight into Arrow's buffers.

use std::mem::take;
use std::sync::Arc;

use arrow_buffer::{BooleanBufferBuilder, Buffer, MutableBuffer, NullBufferBuilder, ToByteSlice};

use crate::{Cells, Changes, Op, Parts, Result, Stamp, Table, Type, fatal};

/// For a list column, push a cell's elements and then call `end_list`.
pub struct CellsBuilder {
    ty: Type,
    data: MutableBuffer,
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
    list_offsets: Vec<i32>,
    list_nulls: NullBufferBuilder,
    /// Ends at the last absent cell, so that present ones cost nothing.
    absent: BooleanBufferBuilder,
}

impl CellsBuilder {
    pub fn new(ty: Type) -> Self {
        Self {
            ty,
            data: MutableBuffer::new(0),
            offsets: vec![0],
            nulls: NullBufferBuilder::new(0),
            list_offsets: vec![0],
            list_nulls: NullBufferBuilder::new(0),
            absent: BooleanBufferBuilder::new(0),
        }
    }

    /// A value of constant width, in the type that `Scalar` gives it.
    #[inline]
    pub fn push<T: ToByteSlice>(&mut self, value: T) {
        self.data.push(value);
        self.nulls.append_non_null();
    }

    /// A value of any type, as its bytes.
    #[inline]
    pub fn push_bytes(&mut self, value: &[u8]) {
        self.data.extend_from_slice(value);
        if self.ty.scalar.width().is_none() {
            self.offsets.push(self.data.len() as i32);
        }
        self.nulls.append_non_null();
    }

    /// A NULL value: an element, if the column is a list.
    #[inline]
    pub fn push_null(&mut self) {
        match self.ty.scalar.width() {
            Some(width) => self.data.extend_zeros(width),
            None => self.offsets.push(self.data.len() as i32),
        }
        self.nulls.append_null();
    }

    pub fn end_list(&mut self) {
        self.list_offsets.push(self.nulls.len() as i32);
        self.list_nulls.append_non_null();
    }

    #[inline]
    pub fn push_null_cell(&mut self) {
        if self.ty.list {
            self.list_offsets.push(self.nulls.len() as i32);
            self.list_nulls.append_null();
        } else {
            self.push_null();
        }
    }

    #[inline]
    pub fn push_absent_cell(&mut self) {
        self.absent.resize(self.cells());
        self.absent.append(true);
        self.push_null_cell();
    }

    fn cells(&self) -> usize {
        if self.ty.list { self.list_nulls.len() } else { self.nulls.len() }
    }

    pub fn finish(&mut self) -> Result<Cells> {
        let (ty, cells) = (self.ty, self.cells());
        let mut this = std::mem::replace(self, Self::new(ty));
        if i32::try_from(this.data.len()).is_err() {
            return Err(fatal!("one row holds more than 2 GB; exclude the table"));
        }
        let absent = (!this.absent.is_empty()).then(|| {
            this.absent.resize(cells);
            this.absent.finish()
        });

        let parts = Parts {
            // Copies, since a buffer that shrinks may keep its spare room, and batches are counted by their bytes.
            data: Buffer::from_slice_ref(&*this.data),
            offsets: ty.scalar.width().is_none().then(|| this.offsets.clone().into()),
            nulls: this.nulls.finish(),
            lists: ty.list.then(|| (this.list_offsets.into(), this.list_nulls.finish())),
        };
        Ok(Cells { values: parts.into_array(ty)?, absent })
    }
}

/// Push one cell to each of `columns`, then call `end_row`.
pub struct ChangesBuilder {
    pub table: Arc<Table>,
    pub columns: Vec<CellsBuilder>,
    ops: Vec<Op>,
    stamps: Vec<Stamp>,
}

impl ChangesBuilder {
    pub fn new(table: Arc<Table>) -> Self {
        let columns = table.columns.iter().map(|column| CellsBuilder::new(column.ty)).collect();
        Self { table, columns, ops: Vec::new(), stamps: Vec::new() }
    }

    #[inline]
    pub fn end_row(&mut self, op: Op, stamp: Stamp) {
        self.ops.push(op);
        self.stamps.push(stamp);
    }

    pub fn push_truncate(&mut self, stamp: Stamp) {
        self.columns.iter_mut().for_each(CellsBuilder::push_absent_cell);
        self.end_row(Op::Truncate, stamp);
    }

    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    /// Leaves the builder empty.
    pub fn finish(&mut self) -> Result<Changes> {
        let table = self.table.clone();
        let columns = self.columns.iter_mut().zip(&table.columns).map(|(cells, column)| {
            cells.finish().map_err(|error| error.within(format_args!("column {} of {}", column.name, table.name)))
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Changes { table, ops: take(&mut self.ops), stamps: take(&mut self.stamps).clone(), columns })
    }
}
