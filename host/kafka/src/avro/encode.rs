use std::sync::Arc;

use tailrace_core::{Changes, Op, Reader, Result, Stamp, Table, calendar};

use super::schema::has_optional_keys;
use super::value::{placeholder, put_bytes, put_cell, put_long};
use super::{NULL, OPERATIONS, SOME};

pub struct Message<'a> {
    pub row: usize,
    pub key: Option<&'a [u8]>,
    /// What chooses the partition: the key, or for a child row the part of it that is its parent's.
    pub routing: Option<&'a [u8]>,
    /// `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// For each half of a change of key, a header's name and the other half's key.
    pub other_key: Option<(&'static str, &'a [u8])>,
    pub sent_at: i64,
}

pub struct Encoder {
    table: Arc<Table>,
    header: Vec<u8>,
    key_header: Option<Vec<u8>>,
    key: Vec<usize>,
    log: String,
    placeholders: Vec<Vec<u8>>,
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
    pub fn new(table: Arc<Table>, log: &str, header: Vec<u8>, key_header: Option<Vec<u8>>) -> Self {
        let placeholders = table.columns.iter().map(|column| placeholder(column.ty)).collect();
        Self { key: table.identity.key(), table, header, key_header, log: log.into(), placeholders }
    }

    pub fn encode(&self, changes: &Changes, mut send: impl FnMut(Message) -> Result<()>) -> Result<()> {
        let columns = 0..changes.columns.len();
        let gappy = columns.clone().filter(|&column| changes.columns[column].absent.is_some()).collect();
        let batch =
            Batch { encoder: self, changes, readers: columns.map(|column| changes.reader(column)).collect(), gappy };
        let sent_at = calendar::now();
        let mut times = Vec::new();
        for time in [sent_at / 1000, sent_at, sent_at.saturating_mul(1000)] {
            put_some(time, &mut times);
        }
        let (mut key, mut other_key, mut value) = (Vec::new(), Vec::new(), Vec::new());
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
                self.put_source(stamp, op, &mut source);
            }

            value.clear();
            value.extend_from_slice(&self.header);
            put_long(stamp.sequence as i64, &mut value);
            put_long(operation as i64, &mut value);
            batch.put_absent(before, &mut value);
            batch.put_absent(after, &mut value);
            batch.put_image(before, None, &mut value);
            batch.put_image(after, Some(&self.placeholders), &mut value);
            value.extend_from_slice(&source);
            value.extend_from_slice(&[NULL, 2, letter]);
            value.extend_from_slice(&times);

            let routing = batch.put_key(row, &mut key).filter(|_| op != Op::Truncate);
            let other_key =
                other.and_then(|(name, row)| batch.put_key(row, &mut other_key).map(|_| (name, &other_key[..])));
            let (key, routing) = (routing.map(|_| &key[..]), routing.map(|len| &key[..len]));
            send(Message { row, key, routing, value: Some(&value), other_key, sent_at })?;
            if key.is_some() && matches!(op, Op::Delete | Op::MovedFrom) {
                send(Message { row, key, routing, value: None, other_key: None, sent_at })?;
            }
        }
        Ok(())
    }

    fn put_source(&self, stamp: Stamp, op: Op, out: &mut Vec<u8>) {
        let (origin, name) = (&self.table.origin, &self.table.name);
        out.clear();
        for text in [env!("CARGO_PKG_VERSION"), &origin.connector, &self.log] {
            put_bytes(text.as_bytes(), out);
        }
        put_long(stamp.committed_at / 1000, out);
        out.push(SOME);
        put_bytes(if op == Op::Read { b"true" } else { b"false" }, out);
        put_bytes(origin.database.as_bytes(), out);
        out.push(NULL);
        put_some(stamp.committed_at, out);
        put_some(stamp.committed_at.saturating_mul(1000), out);
        put_bytes(name.schema.as_bytes(), out);
        put_bytes(name.name.as_bytes(), out);
        put_some(stamp.transaction as i64, out);
        put_some(stamp.position as i64, out);
        out.push(NULL);
    }
}

fn put_some(value: i64, out: &mut Vec<u8>) {
    out.push(SOME);
    put_long(value, out);
}

impl Batch<'_> {
    /// A bit for each column, least significant first; or no bytes, if no cell is absent.
    #[inline]
    fn put_absent(&self, row: Option<usize>, out: &mut Vec<u8>) {
        let absent =
            self.gappy.iter().filter(|&&column| row.is_some_and(|row| self.changes.columns[column].is_absent(row)));
        let Some(last) = absent.clone().next_back() else { return out.push(0) };
        put_long((last / 8 + 1) as i64, out);
        let at = out.len();
        out.resize(at + last / 8 + 1, 0);
        absent.for_each(|column| out[at + column / 8] |= 1 << (column % 8));
    }

    #[inline]
    fn put_image(&self, row: Option<usize>, placeholders: Option<&[Vec<u8>]>, out: &mut Vec<u8>) {
        let Some(row) = row else { return out.push(NULL) };
        out.push(SOME);
        for (i, (column, reader)) in self.encoder.table.columns.iter().zip(&self.readers).enumerate() {
            let at = out.len();
            put_cell(column.ty, reader, row, out);
            if let Some(placeholders) =
                placeholders.filter(|_| out[at] == NULL && self.changes.columns[i].is_absent(row))
            {
                out.truncate(at);
                out.extend_from_slice(&placeholders[i]);
            }
        }
    }

    /// Returns how much of the key chooses the partition, if the table has a key.
    #[inline]
    fn put_key(&self, row: usize, out: &mut Vec<u8>) -> Option<usize> {
        let (table, mut routing) = (&self.encoder.table, 0);
        out.clear();
        out.extend_from_slice(self.encoder.key_header.as_ref()?);
        for (place, &column) in self.encoder.key.iter().enumerate() {
            let at = out.len();
            put_cell(table.columns[column].ty, &self.readers[column], row, out);
            if !has_optional_keys(table) {
                out.remove(at); // Such a key's fields are not unions.
            }
            if place < table.identity.group().len() {
                routing = out.len();
            }
        }
        Some(routing)
    }
}
