//! The channel from a source's thread to its stage, bounded in bytes.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::{Error, Event, Notice, Result};

/// A flag that is raised once, and seen by all of its clones and children.
#[derive(Clone, Debug, Default)]
pub struct Signal {
    raised: Arc<AtomicBool>,
    parent: Option<Arc<Signal>>,
}

impl Signal {
    /// The longest that any wait goes without looking at a signal.
    pub const TICK: Duration = Duration::from_millis(50);

    /// A signal that rises with this one, or by itself.
    pub fn child(&self) -> Self {
        Self { raised: Arc::default(), parent: Some(Arc::new(self.clone())) }
    }

    pub fn flag(&self) -> Arc<AtomicBool> {
        self.raised.clone()
    }

    pub fn raise(&self) {
        self.raised.store(true, Ordering::Release);
    }

    pub fn is_raised(&self) -> bool {
        self.raised.load(Ordering::Acquire) || self.parent.as_ref().is_some_and(|parent| parent.is_raised())
    }

    pub fn check(&self) -> Result<()> {
        if self.is_raised() { Err(Error::interrupted()) } else { Ok(()) }
    }

    pub fn sleep(&self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check()?;
            std::thread::sleep(left.min(Self::TICK));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Queue {
    events: VecDeque<(Event, usize)>,
    bytes: usize,
    source_ended: bool,
    stage_ended: bool,
}

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    capacity: usize,
    interval: Duration,
    durable: Arc<AtomicU64>,
    stop: Signal,
}

impl Shared {
    fn update(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut self.queue.lock().unwrap());
        self.changed.notify_all();
    }
}

/// The source's end.
pub struct Feed(Arc<Shared>);

/// The stage's end. Dropping it stops the source.
pub struct Inbox(Arc<Shared>);

pub fn feed(capacity: usize, interval: Duration, stop: &Signal) -> (Feed, Inbox) {
    let (queue, changed, durable) = Default::default();
    let shared = Arc::new(Shared { queue, changed, capacity, interval, durable, stop: stop.child() });
    (Feed(shared.clone()), Inbox(shared))
}

impl Feed {
    /// Blocks while the channel is full.
    pub fn send(&self, event: Event) -> Result<()> {
        let bytes = 1024 + if let Event::Changes(changes) = &event { changes.bytes() } else { 0 };
        let full = |queue: &mut Queue| queue.bytes >= self.0.capacity && !queue.stage_ended;
        let mut queue = self.0.changed.wait_while(self.0.queue.lock().unwrap(), full).unwrap();
        self.0.stop.check()?;
        queue.bytes += bytes;
        queue.events.push_back((event, bytes));
        self.0.changed.notify_all();
        Ok(())
    }

    pub fn notify(&self, notice: Notice) -> Result<()> {
        self.send(Event::Notice(notice))
    }

    /// The `receipt` of the last boundary that the sink has committed in this run, or 0.
    pub fn durable(&self) -> Arc<AtomicU64> {
        self.0.durable.clone()
    }

    /// The least time between the sink's commits. More boundaries than that are of no use to it.
    pub fn interval(&self) -> Duration {
        self.0.interval
    }

    /// Raised when the source should give up whatever it is waiting for.
    pub fn stop(&self) -> &Signal {
        &self.0.stop
    }

    /// Ends the events and waits for the stage's last commit, so that the source can acknowledge it.
    pub fn finish(&self) {
        self.0.update(|queue| queue.source_ended = true);
        drop(self.0.changed.wait_while(self.0.queue.lock().unwrap(), |queue| !queue.stage_ended).unwrap());
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.0.update(|queue| queue.source_ended = true);
    }
}

pub enum Received {
    Event(Event),
    Nothing,
    End,
}

impl Inbox {
    pub fn receive(&self, wait: Duration) -> Received {
        let empty = |queue: &mut Queue| queue.events.is_empty() && !queue.source_ended;
        let (mut queue, _) = self.0.changed.wait_timeout_while(self.0.queue.lock().unwrap(), wait, empty).unwrap();
        match queue.events.pop_front() {
            Some((event, bytes)) => {
                queue.bytes -= bytes;
                self.0.changed.notify_all();
                Received::Event(event)
            }
            None if queue.source_ended => Received::End,
            None => Received::Nothing,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.queue.lock().unwrap().events.is_empty()
    }

    pub fn acknowledge(&self, receipt: u64) {
        self.0.durable.store(receipt, Ordering::Release);
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.0.stop.raise();
        self.0.update(|queue| queue.stage_ended = true);
    }
}
