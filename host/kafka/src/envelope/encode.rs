use std::sync::Arc;

use tailrace_core::{Changes, Op, Reader, Result, Stamp, Table, calendar};

use super::schema::has_optional_keys;
use super::value::{Slot, put_cell, slots};
use super::{Format, Frame, Framing, OPERATIONS, Part, Syntax};
use crate::Log;
use crate::avro::Avro;
use crate::journal::Declaration;
use crate::json::{self, Json};

pub struct Message<'a> {
    pub row: usize,
    pub key: Option<&'a [u8]>,
    /// What chooses the partition: the key, or for a child row the part of it that is its parent's.
    pub routing: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// For each half of a change of key, a header's name and the other half's key.
    pub other_key: Option<(&'static str, &'a [u8])>,
}

pub struct Encoder {
    pub table: Arc<Table>,
    format: Format,
    log: String,
    slots: Vec<Slot>,
    /// Each column of the key, and its label there.
    key: Vec<(usize, String)>,
    value_frame: Frame,
    key_frame: Frame,
    /// Of a key in a header.
    header_frame: Frame,
}

/// One batch on its way out.
struct Batch<'a> {
    encoder: &'a Encoder,
    changes: &'a Changes,
    readers: Vec<Reader>,
    /// The columns that have an absent cell.
    gappy: Vec<usize>,
}

impl Encoder {
    /// `publish` makes an Avro schema known, and returns what its messages start with.
    pub fn new(
        table: Arc<Table>,
        log: &Log,
        format: Format,
        mut publish: impl FnMut(Part) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let mut frame = |part| match format {
            Format::Avro => publish(part).map(|before| Frame { before, after: "" }),
            Format::Json { schemas: true } => Ok(json::frame(&table, &log.changes(&table.name).name, part)),
            Format::Json { schemas: false } => Ok(Frame::default()),
        };
        let (value_frame, key) = (frame(Part::Value)?, table.identity.key());
        let key_frame = if key.is_empty() { Frame::default() } else { frame(Part::Key)? };
        let (slots, label, header_frame): (_, fn(usize, &str) -> String, _) = match format {
            Format::Avro => (slots::<Avro>(&table), Avro::label, key_frame.clone()),
            // Connect's default converter for headers writes no schema.
            Format::Json { .. } => (slots::<Json>(&table), Json::label, Frame::default()),
        };
        let key = key.into_iter().enumerate().map(|(place, i)| (i, label(place, &table.columns[i].name))).collect();
        Ok(Self { table, format, log: log.name().into(), slots, key, value_frame, key_frame, header_frame })
    }

    pub fn declaration(&self) -> Declaration {
        let Frame { before, after } = &self.value_frame;
        let framing = match self.format {
            Format::Avro => Framing::Avro(before.clone()),
            Format::Json { .. } => Framing::Json { before: before.len(), after: after.len() },
        };
        Declaration { table: self.table.clone(), framing }
    }

    pub fn encode(&self, changes: &Changes, send: impl FnMut(Message) -> Result<()>) -> Result<()> {
        let columns = 0..changes.columns.len();
        let gappy = columns.clone().filter(|&column| changes.columns[column].absent.is_some()).collect();
        let batch =
            Batch { encoder: self, changes, readers: columns.map(|column| changes.reader(column)).collect(), gappy };
        match self.format {
            Format::Avro => batch.encode::<Avro>(send),
            Format::Json { .. } => batch.encode::<Json>(send),
        }
    }

    fn put_source<S: Syntax>(&self, stamp: Stamp, op: Op, out: &mut Vec<u8>) {
        let (origin, name) = (&self.table.origin, &self.table.name);
        let text = |mark, text: &str, out: &mut Vec<u8>| {
            S::put_mark(mark, out);
            S::put_text(text.as_bytes(), out);
        };
        out.clear();
        text(r#","source":{"version":"#, env!("CARGO_PKG_VERSION"), out);
        text(r#","connector":"#, &origin.connector, out);
        text(r#","name":"#, &self.log, out);
        S::put_mark(r#","ts_ms":"#, out);
        S::put_long(stamp.committed_at / 1000, out);
        S::put_mark(r#","snapshot":"#, out);
        S::put_optional(Some(if op == Op::Read { "true" } else { "false" }.as_bytes()), out, S::put_text);
        text(r#","db":"#, &origin.database, out);
        put_number::<S>(r#","sequence":"#, None, out);
        put_number::<S>(r#","ts_us":"#, Some(stamp.committed_at), out);
        put_number::<S>(r#","ts_ns":"#, Some(stamp.committed_at.saturating_mul(1000)), out);
        text(r#","schema":"#, &name.schema, out);
        text(r#","table":"#, &name.name, out);
        put_number::<S>(r#","txId":"#, Some(stamp.transaction as i64), out);
        put_number::<S>(r#","lsn":"#, Some(stamp.position as i64), out);
        put_number::<S>(r#","xmin":"#, None, out);
        put_number::<S>(r#"},"transaction":"#, None, out);
    }

    /// All that follows `op`.
    fn ending<S: Syntax>(&self, sent_at: i64) -> Vec<u8> {
        let mut out = Vec::new();
        put_number::<S>(r#","ts_ms":"#, Some(sent_at / 1000), &mut out);
        put_number::<S>(r#","ts_us":"#, Some(sent_at), &mut out);
        put_number::<S>(r#","ts_ns":"#, Some(sent_at.saturating_mul(1000)), &mut out);
        S::put_mark("}", &mut out);
        [&out, self.value_frame.after.as_bytes()].concat()
    }
}

/// An optional field.
fn put_number<S: Syntax>(mark: &str, value: Option<i64>, out: &mut Vec<u8>) {
    S::put_mark(mark, out);
    S::put_optional(value, out, S::put_long);
}

impl Batch<'_> {
    fn encode<S: Syntax>(&self, mut send: impl FnMut(Message) -> Result<()>) -> Result<()> {
        let (Self { encoder, changes, .. }, sent_at) = (self, calendar::now());
        let Encoder { value_frame, key_frame, header_frame, .. } = encoder;
        // Each keeps the start of its frame from one message to the next.
        let [mut value, mut key, mut other_key] = [value_frame, key_frame, header_frame].map(|it| it.before.clone());
        let (ending, mut bits) = (encoder.ending::<S>(sent_at), Vec::new());
        // The rows of a transaction share their source block.
        let (mut source, mut source_of) = (Vec::new(), None);

        for (row, &op) in changes.ops.iter().enumerate() {
            let Some(operation) = OPERATIONS.iter().position(|&(known, _)| known == op) else { continue };
            let earlier = row.checked_sub(1).map(|earlier| changes.ops[earlier]);
            let (letter, before, after, other) = match (op, earlier) {
                (Op::Read, _) => (b'r', None, Some(row), None),
                (Op::Insert, _) => (b'c', None, Some(row), None),
                (Op::Truncate, _) => (b't', None, None, None),
                (Op::MovedFrom, _) => (b'd', Some(row), None, Some(("__debezium.newkey", row + 1))),
                (Op::Delete | Op::DeleteChildren, _) => (b'd', Some(row), None, None),
                (_, Some(Op::MovedFrom)) => (b'c', None, Some(row), Some(("__debezium.oldkey", row - 1))),
                (_, earlier) => (b'u', earlier.filter(|&op| op == Op::Before).map(|_| row - 1), Some(row), None),
            };
            let stamp = changes.stamps[row];
            let transaction = (Stamp { sequence: 0, ..stamp }, op == Op::Read);
            if source_of.replace(transaction) != Some(transaction) {
                encoder.put_source::<S>(stamp, op, &mut source);
            }

            value.truncate(value_frame.before.len());
            S::put_mark(r#"{"tailrace":{"sequence":"#, &mut value);
            S::put_long(stamp.sequence as i64, &mut value);
            S::put_mark(r#","operation":"#, &mut value);
            S::put_operation(operation, &mut value);
            S::put_mark(r#","absent_before":"#, &mut value);
            self.put_absent::<S>(before, &mut bits, &mut value);
            S::put_mark(r#","absent_after":"#, &mut value);
            self.put_absent::<S>(after, &mut bits, &mut value);
            S::put_mark(r#"},"before":"#, &mut value);
            S::put_optional(before, &mut value, |row, out| self.put_image::<S>(row, |_| S::NULL, out));
            S::put_mark(r#","after":"#, &mut value);
            S::put_optional(after, &mut value, |row, out| self.put_image::<S>(row, |slot| &slot.placeholder, out));
            value.extend_from_slice(&source);
            S::put_mark(r#","op":"#, &mut value);
            S::put_short(&mut value, |out| out.push(letter));
            value.extend_from_slice(&ending);

            let routing = self.put_key::<S>(row, key_frame, &mut key).filter(|_| op != Op::Truncate);
            let other_key = other.and_then(|(name, row)| {
                self.put_key::<S>(row, header_frame, &mut other_key).map(|_| (name, &other_key[..]))
            });
            let (key, routing) = (routing.map(|_| &key[..]), routing.map(|len| &key[..len]));
            send(Message { row, key, routing, value: Some(&value), other_key })?;
            if key.is_some() && matches!(op, Op::Delete | Op::MovedFrom) {
                send(Message { row, key, routing, value: None, other_key: None })?;
            }
        }
        Ok(())
    }

    /// A bit for each column, least significant first; or no bytes, if no cell is absent.
    #[inline]
    fn put_absent<S: Syntax>(&self, row: Option<usize>, bits: &mut Vec<u8>, out: &mut Vec<u8>) {
        let absent =
            self.gappy.iter().filter(|&&column| row.is_some_and(|row| self.changes.columns[column].is_absent(row)));
        let Some(last) = absent.clone().next_back() else { return S::put_short(out, |_| ()) };
        bits.clear();
        bits.resize(last / 8 + 1, 0);
        absent.for_each(|column| bits[column / 8] |= 1 << (column % 8));
        S::put_bytes(bits, out);
    }

    /// `stand_in` gives what is written for an absent cell.
    #[inline]
    fn put_image<S: Syntax>(&self, row: usize, stand_in: impl Fn(&Slot) -> &[u8], out: &mut Vec<u8>) {
        S::put_mark("{", out);
        for (i, (slot, reader)) in self.encoder.slots.iter().zip(&self.readers).enumerate() {
            S::put_mark(&slot.label, out);
            let at = out.len();
            put_cell::<S>(slot.ty, reader, row, out);
            if out[at] == S::NULL[0] && self.changes.columns[i].is_absent(row) {
                out.truncate(at);
                out.extend_from_slice(stand_in(slot));
            }
        }
        S::put_mark("}", out);
    }

    /// Returns how much of the key chooses the partition, if the table has a key.
    #[inline]
    fn put_key<S: Syntax>(&self, row: usize, frame: &Frame, out: &mut Vec<u8>) -> Option<usize> {
        let (Encoder { table, key, .. }, mut routing) = (self.encoder, None);
        key.first()?;
        out.truncate(frame.before.len());
        S::put_mark("{", out);
        for (place, (column, label)) in key.iter().enumerate() {
            if place == table.identity.group().len() {
                routing = Some(out.len());
            }
            S::put_mark(label, out);
            let at = out.len();
            put_cell::<S>(table.columns[*column].ty, &self.readers[*column], row, out);
            if !has_optional_keys(table) {
                out.drain(at..at + S::SOME.len());
            }
        }
        S::put_mark("}", out);
        S::put_mark(frame.after, out);
        routing.or(Some(out.len()))
    }
}
