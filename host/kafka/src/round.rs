//! Messages that are handed to librdkafka together.
//!
//! Its call for one message looks the topic up in a list, reads two clocks and takes several locks. The call for many
//! does that once, and the Rust bindings do not have it.

use std::ffi::CString;
use std::ops::Range;
use std::ptr::null_mut;

use rdkafka::bindings::*;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};

/// The most that Kafka adds to a message.
const FRAMING_BYTES: usize = 24;

#[derive(Clone, Copy, Default)]
pub struct Record<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub header: Option<(&'static str, &'a [u8])>,
    /// The number of its batch, from 1, or 0 if its place does not matter.
    pub batch: usize,
}

struct Entry {
    /// The topic's number in this round, and the partition.
    place: (usize, i32),
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    header: Option<(&'static str, Range<usize>)>,
    batch: usize,
}

#[derive(Default)]
pub struct Round {
    topics: Vec<String>,
    entries: Vec<Entry>,
    /// How many of them librdkafka has.
    handed: usize,
    bytes: Vec<u8>,
}

impl Round {
    #[inline]
    pub fn push(&mut self, record: Record) {
        if self.topics.last().is_none_or(|last| last != record.topic) {
            self.topics.push(record.topic.into());
        }
        let mut keep = |part: &[u8]| {
            self.bytes.extend_from_slice(part);
            self.bytes.len() - part.len()..self.bytes.len()
        };
        let (key, value) = (record.key.map(&mut keep), record.value.map(&mut keep));
        let header = record.header.map(|(name, value)| (name, keep(value)));
        self.entries.push(Entry {
            place: (self.topics.len() - 1, record.partition),
            key,
            value,
            header,
            batch: record.batch,
        });
    }

    /// No fewer than they take in a request.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.entries.len() * FRAMING_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Leaves the round empty, or else with the first message that was refused and those after it. An error comes with
    /// its topic.
    pub fn hand_to<C>(&mut self, producer: &BaseProducer<C>) -> Result<(), (KafkaError, String)>
    where
        C: ProducerContext<DeliveryOpaque = usize>,
    {
        self.entries[self.handed..].sort_by_key(|entry| entry.place);
        let go_together = |a: &Entry, b: &Entry| a.place == b.place && a.header.is_none() && b.header.is_none();
        for entries in self.entries[self.handed..].chunk_by(go_together) {
            let (first, part) = (&entries[0], |range: &Option<Range<usize>>| range.clone().map(|it| &self.bytes[it]));
            let topic = &self.topics[first.place.0];
            let refusal = match first.header.clone() {
                None => self.produce(producer.client().native_ptr(), entries),
                Some((key, value)) => {
                    let headers = OwnedHeaders::new().insert(Header { key, value: Some(&self.bytes[value]) });
                    let record =
                        BaseRecord::with_opaque_to(topic, first.batch).partition(first.place.1).headers(headers);
                    let record = BaseRecord { key: part(&first.key), payload: part(&first.value), ..record };
                    producer.send(record).err().map(|(error, _)| (0, error))
                }
            };
            if let Some((taken, error)) = refusal {
                self.handed += taken;
                return Err((error, topic.clone()));
            }
            self.handed += entries.len();
        }
        self.topics.clear();
        self.entries.clear();
        self.bytes.clear();
        self.handed = 0;
        Ok(())
    }

    /// `entries` are for one partition. Returns the first that is refused.
    fn produce(&self, client: *mut rd_kafka_t, entries: &[Entry]) -> Option<(usize, KafkaError)> {
        let (topic, partition) = entries[0].place;
        let name = CString::new(self.topics[topic].as_str()).unwrap_or_default();
        let part = |range: &Option<Range<usize>>| {
            range
                .clone()
                .map_or((null_mut(), 0), |range| (self.bytes[range.clone()].as_ptr().cast_mut().cast(), range.len()))
        };
        let message = |entry: &Entry| {
            let ((key, key_len), (payload, len)) = (part(&entry.key), part(&entry.value));
            let (err, _private) =
                (rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR, std::ptr::without_provenance_mut(entry.batch));
            rd_kafka_message_t { err, rkt: null_mut(), partition, payload, len, key, key_len, offset: 0, _private }
        };
        let mut messages: Vec<_> = entries.iter().map(message).collect();
        // SAFETY: the client is alive, and the topic is released after its last use. Keys and values are copied, and an
        // opaque value is a number, as the context expects.
        unsafe {
            let topic = rd_kafka_topic_new(client, name.as_ptr(), null_mut());
            if topic.is_null() {
                return Some((0, KafkaError::MessageProduction(Code::InvalidTopic)));
            }
            rd_kafka_produce_batch(topic, partition, RD_KAFKA_MSG_F_COPY, messages.as_mut_ptr(), messages.len() as i32);
            rd_kafka_topic_destroy(topic);
        }
        let mut codes = messages.iter().map(|message| Code::from(message.err)).enumerate();
        codes.find(|&(_, code)| code != Code::NoError).map(|(place, code)| (place, KafkaError::MessageProduction(code)))
    }
}
