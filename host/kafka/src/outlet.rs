//! Sends one table's changes to its topic.
//!
//! A message that is too large for the topic goes into the journal, in parts. In its place the topic gets the same
//! change with every cell of varying size absent, the key's aside.

use std::collections::BTreeMap;

use tailrace_core::{Cells, Changes, Result};

use crate::envelope::Encoder;
use crate::journal::{Entry, Oversized, Part, Rows};
use crate::producer::{LARGEST_MESSAGE, Sender};
use crate::round::Record;

/// Room for the key, the headers, and what Kafka and compression add.
const OVERHEAD: usize = 16 << 10;
/// With its encoding, a part stays below the limit that brokers have by default.
const PART_BYTES: usize = 256 << 10;

pub struct Outlet {
    pub encoder: Encoder,
    pub topic: String,
    pub partitions: u32,
    /// The topic's `max.message.bytes`.
    pub limit: usize,
}

impl Outlet {
    /// Returns the journal's entries, whose spans are known only once `batch` is delivered.
    pub fn send(&self, changes: &Changes, batch: usize, sender: &mut Sender) -> Result<Vec<Entry>> {
        let largest = self.limit.min(LARGEST_MESSAGE).saturating_sub(OVERHEAD + self.limit / 200);
        let (mut entries, mut oversized, mut stand_ins, mut ordinal) = (Vec::new(), Vec::new(), BTreeMap::new(), 0);
        self.encoder.encode(changes, |message| {
            let mut payload = message.value;
            if let Some(whole) = payload.filter(|value| value.len() > largest) {
                entries.extend(whole.chunks(PART_BYTES).map(|part| Entry::Part(Part(part.into()))));
                oversized.push(Oversized { ordinal, len: whole.len() });
                if stand_ins.is_empty() {
                    stand_ins = self.stand_ins(changes)?;
                }
                payload = stand_ins.get(&message.row).map(Vec::as_slice);
            }
            ordinal += usize::from(payload.is_some());
            let hash = |key| murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff;
            let partition =
                message.routing.filter(|_| self.partitions > 1).map_or(0, |key| hash(key) % self.partitions);
            let (topic, partition, key, header) = (&*self.topic, partition as i32, message.key, message.other_key);
            sender.send(Record { topic, partition, key, value: payload, header, batch }, self.partitions)
        })?;
        entries.push(Entry::Rows(Rows {
            origin: changes.table.origin.table.clone(),
            table: changes.table.name.clone(),
            topic: self.topic.clone(),
            spans: Vec::new(),
            last_sequence: changes.stamps.last().map_or(0, |stamp| stamp.sequence),
            oversized,
        }));
        Ok(entries)
    }

    /// By row.
    fn stand_ins(&self, changes: &Changes) -> Result<BTreeMap<usize, Vec<u8>>> {
        let (mut slim, key, mut values) = (changes.clone(), changes.table.identity.key(), BTreeMap::new());
        for (i, (cells, column)) in slim.columns.iter_mut().zip(&changes.table.columns).enumerate() {
            if !key.contains(&i) && (column.ty.list || column.ty.scalar.width().is_none()) {
                *cells = Cells::all_absent(column.ty, changes.len());
            }
        }
        self.encoder.encode(&slim, |message| {
            values.extend(message.value.map(|value| (message.row, value.to_vec())));
            Ok(())
        })?;
        Ok(values)
    }
}
