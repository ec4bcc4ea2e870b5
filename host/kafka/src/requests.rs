//! Requests for a copy, on a compacted topic.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::Message;

use tailrace_core::{Request, Requests, Result};

use crate::producer::Sender;
use crate::round::Record;
use crate::tail::Tail;
use crate::{Cluster, Log};

pub struct KafkaRequests {
    cluster: Arc<Cluster>,
    tail: Mutex<Option<Tail>>,
    /// With the topic. Kept, since many tables may go stale at once.
    sender: Mutex<Option<(String, Sender)>>,
}

impl KafkaRequests {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, tail: Mutex::default(), sender: Mutex::default() }
    }

    fn topic(&self) -> Result<String> {
        let topic = Log::captured(&self.cluster.config.owner).control();
        self.cluster.ensure(std::slice::from_ref(&topic)).map(|_| topic.name)
    }
}

impl Requests for KafkaRequests {
    fn ask(&self, request: &Request) -> Result<()> {
        let mut slot = self.sender.lock().unwrap();
        // After an error it is gone, and the next call makes another.
        let (topic, mut sender) = match slot.take() {
            Some(kept) => kept,
            None => (self.topic()?, Sender::new(self.cluster.clone(), None)?),
        };
        let (key, value) = (request.key(), crate::journal::json(request));
        sender
            .send(Record { topic: &topic, key: Some(key.as_bytes()), value: Some(&value), ..Record::default() }, 1)?;
        sender.flush().map(|_| *slot = Some((topic, sender)))
    }

    fn rewind(&self) {
        *self.tail.lock().unwrap() = None;
    }

    fn take(&self) -> Result<Vec<Request>> {
        let mut slot = self.tail.lock().unwrap();
        // After an error the tail is gone, and the next call reads from the start.
        let (mut tail, mut messages) = match slot.take() {
            Some(tail) => (tail, Vec::new()),
            None => Tail::read_all(&self.cluster, "capture", &self.topic()?)?,
        };
        while let Some(message) = tail.poll(Duration::ZERO)? {
            messages.push(message);
        }
        *slot = Some(tail);
        Ok(messages.iter().filter_map(|message| serde_json::from_slice(message.payload()?).ok()).collect())
    }
}
