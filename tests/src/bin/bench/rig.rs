//! What all shapes share: the settings, the broker and the warmed Connect workers, each started when first needed.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use rustix::process::{Pid, kill_process};
use tailrace_tests::{Connect, Jvm, Kafka, Meter, Signal};

use crate::follower::Follower;
use crate::parts::Part;
use crate::results::Results;
use crate::settings::Settings;
use crate::shape::{MAIN, Shape};
use crate::site::Site;

pub struct Rig {
    pub settings: Settings,
    pub results: Results,
    /// One for each part, as a paused connector goes on reading while its worker runs another.
    workers: RefCell<BTreeMap<Part, Rc<Connect>>>,
    kafka: OnceCell<Kafka>,
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        let results = Results::open(&settings.folder);
        Self { settings, results, workers: RefCell::default(), kafka: OnceCell::new() }
    }

    pub fn kafka(&self) -> &Kafka {
        self.kafka.get_or_init(Kafka::start_tuned)
    }

    pub fn broker_meter(&self) -> Option<Meter> {
        self.kafka.get().map(Kafka::meter)
    }

    /// It is stopped by a signal.
    pub fn worker(&self, part: Part) -> Rc<Connect> {
        if let Some(worker) = self.workers.borrow().get(&part) {
            return worker.clone();
        }
        eprintln!("Warming up a Connect worker for {}", part.name());
        let worker = Rc::new(Connect::start(self.kafka(), Jvm::Throughput));
        self.workers.borrow_mut().insert(part, worker.clone());
        let mut shape = Shape::read(MAIN, 0.05);
        shape.name = "warm-up".into();
        let site = Site::new(self, shape);
        let mut peer = Follower::debezium(&site, part, None);
        site.write(self.settings.warm_up);
        site.mark();
        peer.catch_up();
        peer.close();
        worker
    }
}

/// Only for a process that the benchmark has started, or a child of one.
pub fn signal(process: Meter, signal: Signal) {
    kill_process(Pid::from_raw(process.0 as i32).unwrap(), signal).unwrap();
}
