use tailrace_core::{Changes, ChangesBuilder, Op, Result, Stamp};

use super::value::{Slot, get_cell, slots};
use super::{Framing, OPERATIONS, Syntax};
use crate::avro::Avro;
use crate::journal::Declaration;
use crate::json::Json;

/// Reads the messages of one declaration into one batch.
pub struct Decoder<'a> {
    framing: &'a Framing,
    images: Images,
    /// Room for the bits of the absent cells, before and after.
    absent: [Vec<u8>; 2],
    /// The last source block, which the rows of a transaction share.
    source: (Vec<u8>, Stamp),
    /// The last times of sending, which the rows of a batch share.
    times: Vec<u8>,
}

struct Images {
    slots: Vec<Slot>,
    builder: ChangesBuilder,
    scratch: Vec<u8>,
}

impl Framing {
    #[inline]
    fn payload<'v>(&self, value: &'v [u8]) -> Option<&'v [u8]> {
        match self {
            Self::Avro(header) => value.strip_prefix(&header[..]),
            Self::Json { before, after } => value.get(*before..value.len().checked_sub(*after)?),
        }
    }
}

impl<'a> Decoder<'a> {
    pub fn new(Declaration { table, framing }: &'a Declaration) -> Self {
        let slots = match framing {
            Framing::Avro(_) => slots::<Avro>(table),
            Framing::Json { .. } => slots::<Json>(table),
        };
        let images = Images { slots, builder: ChangesBuilder::new(table.clone()), scratch: Vec::new() };
        Self { framing, images, absent: Default::default(), source: Default::default(), times: Vec::new() }
    }

    pub fn sequence(value: &[u8], Declaration { framing, .. }: &Declaration) -> Option<i64> {
        let input = &mut framing.payload(value)?;
        match framing {
            Framing::Avro(_) => get_sequence::<Avro>(input),
            Framing::Json { .. } => get_sequence::<Json>(input),
        }
    }

    /// Returns `None` unless `value` is just one whole message of the schema. The decoder is then of no further use.
    #[inline]
    pub fn decode(&mut self, value: &[u8]) -> Option<()> {
        let input = &mut self.framing.payload(value)?;
        match self.framing {
            Framing::Avro(_) => self.get_envelope::<Avro>(input),
            Framing::Json { .. } => self.get_envelope::<Json>(input),
        }
    }

    fn get_envelope<S: Syntax>(&mut self, input: &mut &[u8]) -> Option<()> {
        let (images, [room_before, room_after]) = (&mut self.images, &mut self.absent);
        let sequence = get_sequence::<S>(input)? as u64;
        S::get_mark(r#","operation":"#, input)?;
        let (op, _) = *OPERATIONS.get(S::get_operation(input)?)?;
        S::get_mark(r#","absent_before":"#, input)?;
        let absent_before = S::get_bytes(input, room_before)?;
        S::get_mark(r#","absent_after":"#, input)?;
        let absent_after = S::get_bytes(input, room_after)?;
        S::get_mark(r#"},"before":"#, input)?;
        let before = S::get_optional(input, |input| images.get::<S>(input, absent_before, |_| S::NULL))?;
        S::get_mark(r#","after":"#, input)?;
        let after = S::get_optional(input, |input| images.get::<S>(input, absent_after, |slot| &slot.placeholder))?;

        let ((source, stamp), scratch) = (&mut self.source, &mut images.scratch);
        unless_repeated(source, input, |input| get_source::<S>(input, scratch).map(|found| *stamp = found))?;
        S::get_mark(r#","op":"#, input)?;
        S::get_text(input, scratch)?;
        unless_repeated(&mut self.times, input, get_times::<S>)?;

        let (builder, stamp) = (&mut images.builder, Stamp { sequence, ..*stamp });
        match (op, before.is_some(), after.is_some()) {
            (Op::Truncate, false, false) => builder.push_truncate(stamp),
            (Op::Update | Op::Patch, true, true) => {
                [Op::Before, op].into_iter().for_each(|op| builder.end_row(op, stamp))
            }
            (Op::Delete | Op::MovedFrom | Op::DeleteChildren, true, false) => builder.end_row(op, stamp),
            (_, false, true) if op.is_new_image() => builder.end_row(op, stamp),
            _ => return None,
        }
        input.is_empty().then_some(())
    }

    pub fn finish(mut self) -> Result<Changes> {
        self.images.builder.finish()
    }
}

impl Images {
    /// `stand_in` gives what was written for an absent cell.
    #[inline]
    fn get<S: Syntax>(&mut self, input: &mut &[u8], absent: &[u8], stand_in: impl Fn(&Slot) -> &[u8]) -> Option<()> {
        S::get_mark("{", input)?;
        for (i, (slot, cells)) in self.slots.iter().zip(&mut self.builder.columns).enumerate() {
            S::get_mark(&slot.label, input)?;
            match absent.get(i / 8).is_some_and(|bits| bits >> (i % 8) & 1 == 1) {
                true => input.split_off(..stand_in(slot).len()).map(|_| cells.push_absent_cell())?,
                false => get_cell::<S>(slot.ty, input, &mut self.scratch, cells)?,
            }
        }
        S::get_mark("}", input)
    }
}

/// Skips the bytes that `get` took the last time, which `known` holds, or else calls it.
#[inline]
fn unless_repeated(known: &mut Vec<u8>, input: &mut &[u8], get: impl FnOnce(&mut &[u8]) -> Option<()>) -> Option<()> {
    let start = *input;
    if !known.is_empty() && start.starts_with(known) {
        return input.split_off(..known.len()).map(drop);
    }
    get(input)?;
    start[..start.len() - input.len()].clone_into(known);
    Some(())
}

#[inline]
fn get_sequence<S: Syntax>(input: &mut &[u8]) -> Option<i64> {
    S::get_mark(r#"{"tailrace":{"sequence":"#, input)?;
    S::get_long(input)
}

/// An optional field.
fn get_number<S: Syntax>(mark: &str, input: &mut &[u8]) -> Option<Option<i64>> {
    S::get_mark(mark, input)?;
    S::get_optional(input, S::get_long)
}

fn get_source<S: Syntax>(input: &mut &[u8], scratch: &mut Vec<u8>) -> Option<Stamp> {
    let mut text =
        |mark, input: &mut &[u8]| S::get_mark(mark, input).and_then(|()| S::get_text(input, scratch).map(drop));
    let null = |mark, input: &mut &[u8]| get_number::<S>(mark, input)?.is_none().then_some(());
    text(r#","source":{"version":"#, input)?;
    text(r#","connector":"#, input)?;
    text(r#","name":"#, input)?;
    S::get_mark(r#","ts_ms":"#, input)?;
    S::get_long(input)?;
    S::get_mark(r#","snapshot":"#, input)?;
    S::get_optional(input, |input| text("", input))?;
    text(r#","db":"#, input)?;
    null(r#","sequence":"#, input)?;
    let committed_at = get_number::<S>(r#","ts_us":"#, input)??;
    get_number::<S>(r#","ts_ns":"#, input)?;
    text(r#","schema":"#, input)?;
    text(r#","table":"#, input)?;
    let transaction = get_number::<S>(r#","txId":"#, input)?? as u64;
    let position = get_number::<S>(r#","lsn":"#, input)?? as u64;
    null(r#","xmin":"#, input)?;
    null(r#"},"transaction":"#, input)?;
    Some(Stamp { sequence: 0, position, transaction, committed_at })
}

fn get_times<S: Syntax>(input: &mut &[u8]) -> Option<()> {
    for mark in [r#","ts_ms":"#, r#","ts_us":"#, r#","ts_ns":"#] {
        get_number::<S>(mark, input)?;
    }
    S::get_mark("}", input)
}
