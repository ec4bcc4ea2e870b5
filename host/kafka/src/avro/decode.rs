use std::sync::Arc;

use tailrace_core::{Changes, ChangesBuilder, Op, Result, Stamp, Table, Type};

use super::OPERATIONS;
use super::value::{Input, placeholder};

/// Reads the messages of one schema into one batch.
pub struct Decoder<'a> {
    header: &'a [u8],
    /// Each column's type, and the length of its placeholder.
    columns: Vec<(Type, usize)>,
    builder: ChangesBuilder,
    /// The last source block, which the rows of a transaction share.
    source: (Vec<u8>, Stamp),
}

impl<'a> Decoder<'a> {
    pub fn new(table: Arc<Table>, header: &'a [u8]) -> Self {
        let columns = table.columns.iter().map(|column| (column.ty, placeholder(column.ty).len())).collect();
        Self { header, columns, builder: ChangesBuilder::new(table), source: Default::default() }
    }

    pub fn sequence(value: &[u8], header: &[u8]) -> Option<i64> {
        Input(value.strip_prefix(header)?).long()
    }

    /// Returns `None` unless `value` is just one whole message of the schema. The decoder is then of no further use.
    #[inline]
    pub fn decode(&mut self, value: &[u8]) -> Option<()> {
        let mut input = Input(value.strip_prefix(self.header)?);
        let sequence = input.long()? as u64;
        let (op, _) = *OPERATIONS.get(usize::try_from(input.long()?).ok()?)?;
        let (absent_before, absent_after) = (input.bytes()?, input.bytes()?);
        let has_before = input.optional(|input| self.image(input, absent_before, |_| 1))?.is_some();
        let has_after = input.optional(|input| self.image(input, absent_after, |placeholder| placeholder))?.is_some();
        let stamp = Stamp { sequence, ..self.source(&mut input)? };
        let (_transaction, _letter) = (input.is_some().filter(|some| !some)?, input.bytes()?);
        (0..3).try_for_each(|_| input.optional(Input::long).map(drop))?;

        match (op, has_before, has_after) {
            (Op::Truncate, false, false) => self.builder.push_truncate(stamp),
            (Op::Update | Op::Patch, true, true) => {
                [Op::Before, op].into_iter().for_each(|op| self.builder.end_row(op, stamp))
            }
            (Op::Delete | Op::MovedFrom | Op::DeleteChildren, true, false) => self.builder.end_row(op, stamp),
            (_, false, true) if op.is_new_image() => self.builder.end_row(op, stamp),
            _ => return None,
        }
        input.0.is_empty().then_some(())
    }

    /// `stand_in` gives the bytes that an absent cell takes, from those of its column's placeholder.
    #[inline]
    fn image(&mut self, input: &mut Input, absent: &[u8], stand_in: impl Fn(usize) -> usize) -> Option<()> {
        for (i, (&(ty, placeholder), cells)) in self.columns.iter().zip(&mut self.builder.columns).enumerate() {
            match absent.get(i / 8).is_some_and(|bits| bits >> (i % 8) & 1 == 1) {
                true => input.take(stand_in(placeholder)).map(|_| cells.push_absent_cell())?,
                false => input.cell(ty, cells)?,
            }
        }
        Some(())
    }

    #[inline]
    fn source(&mut self, input: &mut Input) -> Option<Stamp> {
        let (known, start) = (&self.source.0, input.0);
        if !known.is_empty() && start.starts_with(known) {
            return input.take(known.len()).map(|_| self.source.1);
        }
        let (_version, _connector, _name, _millis) = (input.bytes()?, input.bytes()?, input.bytes()?, input.long()?);
        let (_snapshot, _database, _sequence) =
            (input.optional(Input::bytes)?, input.bytes()?, input.optional(Input::bytes)?);
        let (committed_at, _nanos) = (input.optional(Input::long)??, input.optional(Input::long)?);
        let (_schema, _table) = (input.bytes()?, input.bytes()?);
        let (transaction, position) = (input.optional(Input::long)?? as u64, input.optional(Input::long)?? as u64);
        let _xmin = input.optional(Input::long)?;
        self.source.0.clear();
        self.source.0.extend_from_slice(&start[..start.len() - input.0.len()]);
        self.source.1 = Stamp { sequence: 0, position, transaction, committed_at };
        Some(self.source.1)
    }

    pub fn finish(mut self) -> Result<Changes> {
        self.builder.finish()
    }
}
