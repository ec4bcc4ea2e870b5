//! A running Tailrace or Debezium, which can be paused.

use std::time::Duration;

use tailrace_tests::{Meter, Pipeline, Process, Signal};

use crate::debezium::Debezium;
use crate::ours;
use crate::rig::signal;
use crate::site::Site;

pub enum Engine<'a> {
    Tailrace(Box<Tailrace>),
    Debezium(Debezium<'a>),
}

pub struct Tailrace {
    pub process: Process,
    pub pipeline: Pipeline,
    pub name: String,
}

impl Tailrace {
    /// Returns once the new process has been started.
    pub fn restart<T>(&mut self, site: &Site, meanwhile: impl FnOnce(&Pipeline) -> T) -> T {
        self.stop();
        let value = meanwhile(&self.pipeline);
        self.process = ours::start(site, &self.pipeline);
        value
    }

    fn stop(&mut self) {
        self.process.signal(Signal::TERM);
        let log = self.process.ends_within(Duration::from_secs(60)).expect("Tailrace stops").succeeds().stderr;
        // A reconnection, for one, would have been part of a timed run. Advice at the start is not.
        let is_news = |line: &&str| line.contains("warning: ") && !line.contains("REPLICA IDENTITY FULL");
        log.lines().filter(is_news).for_each(|line| eprintln!("  Tailrace logged: {line}"));
    }

    /// By its log, as DuckDB has room for no reader beside it.
    pub fn committed_changes(&self) -> u64 {
        let count = |line: &str| line.split_once(": committed ")?.1.split_once(" changes")?.0.parse::<u64>().ok();
        self.process.stderr().lines().filter_map(count).sum()
    }
}

impl Engine<'_> {
    pub fn meter(&self) -> Meter {
        match self {
            Self::Tailrace(ours) => ours.process.meter(),
            Self::Debezium(peer) => peer.worker.meter(),
        }
    }

    pub fn assert_healthy(&mut self) {
        match self {
            Self::Tailrace(ours) => ours.process.assert_running(),
            Self::Debezium(peer) => peer.worker.assert_healthy(),
        }
    }

    pub fn log(&self) -> Option<String> {
        if let Self::Tailrace(ours) = self { Some(ours.process.stderr()) } else { None }
    }

    /// Once the last mark has come.
    pub fn until_done(&self) {
        if let Self::Debezium(peer) = self {
            peer.until_sink_is_done();
        }
    }

    /// Neither has a head start, nor takes CPU from another. A connector that is only paused fills its queue, and a
    /// WAL sender fills its socket, so the worker and the sender are stopped too. Returns the sender.
    pub fn pause(&self, site: &Site) -> Meter {
        self.until_done();
        let slot = match self {
            Self::Tailrace(ours) => format!("tailrace_{}", ours.name),
            Self::Debezium(peer) => {
                peer.worker.pause(&peer.name);
                peer.name.clone()
            }
        };
        signal(self.meter(), Signal::STOP);
        let query = format!("SELECT active_pid FROM pg_replication_slots WHERE slot_name = '{slot}'");
        let sender = Meter(site.source.value(&query).parse().expect("the slot is in use"));
        signal(sender, Signal::STOP);
        sender
    }

    pub fn resume(&self, sender: Meter) {
        signal(sender, Signal::CONT);
        signal(self.meter(), Signal::CONT);
        if let Self::Debezium(peer) = self {
            peer.worker.resume(&peer.name);
        }
    }

    pub fn close(self) {
        match self {
            Self::Tailrace(mut ours) => {
                ours.stop();
                ours.pipeline.command("drop", &["--yes"]).succeeds();
            }
            Self::Debezium(peer) => peer.close(),
        }
    }
}
