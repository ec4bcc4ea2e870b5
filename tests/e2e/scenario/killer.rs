//! Chooses the moments for `kill -9`: one soon after each change, and often another within a copy that it causes,
//! since a copy is too short to be hit by chance.

use std::time::{Duration, Instant};

use fastrand::Rng;

pub struct Killer {
    random: Rng,
    moment: Option<Instant>,
    may_break_a_copy: bool,
}

impl Killer {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), moment: None, may_break_a_copy: false }
    }

    /// For work that begins now and should take about `period`.
    pub fn aim(&mut self, period: Duration) {
        self.moment = Some(Instant::now() + period.mul_f64(self.random.f64()));
        self.may_break_a_copy = true;
    }

    pub fn is_aiming(&self) -> bool {
        self.moment.is_some()
    }

    /// Whether to kill, now that the process has logged `news`.
    pub fn strikes(&mut self, news: &str) -> bool {
        if news.contains(" copying ") && self.may_break_a_copy && self.random.bool() {
            self.may_break_a_copy = false;
            self.moment = Some(Instant::now() + Duration::from_millis(self.random.u64(..40)));
        }
        self.moment.take_if(|moment| Instant::now() >= *moment).is_some()
    }
}
