//! Chooses the moments for `kill -9`: one soon after each change, and often another within a copy that it causes,
//! since a copy is too short to be hit by chance.

use std::time::{Duration, Instant};

use fastrand::Rng;

pub struct Killer {
    random: Rng,
    moment: Option<Instant>,
    may_break_a_copy: bool,
    copies_seen: usize,
}

impl Killer {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), moment: None, may_break_a_copy: false, copies_seen: 0 }
    }

    /// For work that begins now and should take about `period`.
    pub fn aim(&mut self, period: Duration) {
        self.moment = Some(Instant::now() + period.mul_f64(self.random.f64()));
        self.may_break_a_copy = true;
    }

    pub fn is_aiming(&self) -> bool {
        self.moment.is_some()
    }

    /// Whether to kill, now that the process has written `log`.
    pub fn strikes(&mut self, log: &str) -> bool {
        let copies = log.matches(" copying ").count();
        if copies > std::mem::replace(&mut self.copies_seen, copies) && self.may_break_a_copy && self.random.bool() {
            self.may_break_a_copy = false;
            self.moment = Some(Instant::now() + Duration::from_millis(self.random.u64(..40)));
        }
        self.moment.take_if(|moment| Instant::now() >= *moment).is_some()
    }
}
