//! One partition's messages, taken from librdkafka many at a time, which the Rust bindings have no call for.

use std::ffi::CString;
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::cluster::Context;

pub struct Queue {
    raw: NonNull<rd_kafka_queue_t>,
    _consumer: Arc<BaseConsumer<Context>>,
}

/// A message, or an error in its place.
#[repr(transparent)]
pub struct Fetched<'a>(NonNull<rd_kafka_message_t>, PhantomData<&'a Queue>);

impl Queue {
    /// From now on the partition's messages come here, and not to the consumer.
    pub fn split(consumer: &Arc<BaseConsumer<Context>>, topic: &str, partition: i32) -> Option<Self> {
        let topic = CString::new(topic).ok()?;
        // SAFETY: the consumer and the name are valid, and the queue keeps the consumer alive.
        unsafe {
            let raw =
                NonNull::new(rd_kafka_queue_get_partition(consumer.client().native_ptr(), topic.as_ptr(), partition))?;
            rd_kafka_queue_forward(raw.as_ptr(), null_mut());
            Some(Self { raw, _consumer: consumer.clone() })
        }
    }

    /// Returns fewer than `count` only once `wait` is over.
    pub fn take(&self, count: usize, wait: Duration) -> Vec<Fetched<'_>> {
        let mut messages = Vec::<Fetched>::with_capacity(count);
        // SAFETY: there is room for `count` pointers, and librdkafka hands over as many messages as it says.
        unsafe {
            let taken = rd_kafka_consume_batch_queue(
                self.raw.as_ptr(),
                wait.as_millis() as i32,
                messages.as_mut_ptr().cast(),
                count,
            );
            messages.set_len(taken.max(0) as usize);
        }
        messages
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is the queue's last use, and its consumer is still alive.
        unsafe { rd_kafka_queue_destroy(self.raw.as_ptr()) }
    }
}

impl Fetched<'_> {
    fn raw(&self) -> &rd_kafka_message_t {
        // SAFETY: the message is valid until it is dropped.
        unsafe { self.0.as_ref() }
    }

    pub fn error(&self) -> Option<Code> {
        (self.raw().err != rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| self.raw().err.into())
    }

    pub fn offset(&self) -> i64 {
        self.raw().offset
    }

    /// `None` for a tombstone.
    pub fn value(&self) -> Option<&[u8]> {
        let rd_kafka_message_t { payload, len, .. } = *self.raw();
        // SAFETY: the message owns that many bytes.
        (!payload.is_null()).then(|| unsafe { std::slice::from_raw_parts(payload.cast(), len) })
    }
}

impl Drop for Fetched<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the message's last use.
        unsafe { rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
