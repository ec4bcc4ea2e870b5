//! The peer: Debezium's source connector and, end to end, its JDBC sink, with the settings in `tests/peers`.

use std::fs;
use std::rc::Rc;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::Value;
use tailrace_tests::{Connect, Database, Signal, ensure, eventually, repository};

use crate::parts::Part;
use crate::rig::signal;
use crate::site::Site;

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Debezium<'a> {
    site: &'a Site<'a>,
    pub worker: Rc<Connect>,
    /// Of the source connector, its slot and its topics.
    pub name: String,
    source_settings: String,
    sink: Option<String>,
}

impl<'a> Debezium<'a> {
    /// Takes the changes from now on, into `target` if there is one.
    pub fn start(site: &'a Site<'a>, part: Part, target: Option<&Database>) -> Self {
        let (worker, name) = (site.rig.worker(part), Self::name(site, part));
        signal(worker.meter(), Signal::CONT);
        let selection = match target {
            Some(_) => format!("table.include.list=public.*\ncolumn.exclude.list=.*\\.{}", site.shape.exclude),
            None => "table.include.list=public.*,bench.marks".into(),
        };
        let flat = if target.is_some() && site.shape.tables == 1 { properties("flat") } else { String::new() };
        let source_settings = [properties("source"), selection, flat, site.shape.source.clone()].join("\n");
        let mut peer = Self { site, worker, name, source_settings, sink: None };
        if let Some(target) = target {
            let (topic, sink) = (peer.topic(), format!("{}_sink", peer.name));
            site.rig.kafka().create_topic(&topic, 1);
            let settings = [properties("sink"), format!("topics={topic}"), peer.schemas(), site.shape.sink.clone()];
            peer.worker.add_sink(&sink, target, &settings.join("\n"));
            peer.sink = Some(sink);
        }
        peer.add_source("");
        peer
    }

    pub fn name(site: &Site, part: Part) -> String {
        site.name(&format!("peer_{}", part.name()))
    }

    fn topic(&self) -> String {
        format!("{}.public.t0", self.name)
    }

    fn add_source(&self, settings: &str) {
        let Self { site, worker, name, .. } = self;
        worker.add_source(name, &site.source, &format!("{}\n{settings}", self.source_settings));
        let query = format!(
            "SELECT 1 FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
             WHERE slot_name = '{name}' AND state = 'streaming'"
        );
        worker.until(|| site.source.finds(&query));
    }

    /// The sink's settings that stand in for a schema in each message. A connector that copies one row tells them.
    fn schemas(&self) -> String {
        let (name, kafka) = (self.site.name("schemas"), self.site.rig.kafka());
        let topic = format!("{name}.public.t0");
        let settings = "
            snapshot.mode=initial_only
            table.include.list=public.t0
            snapshot.select.statement.overrides=public.t0
            snapshot.select.statement.overrides.public.t0=SELECT * FROM t0 LIMIT 1
            key.converter.schemas.enable=true
            value.converter.schemas.enable=true";
        kafka.create_topic(&topic, 1);
        self.worker.add_source(&name, &self.site.source, &format!("{}\n{settings}", self.source_settings));
        let message = self.worker.until(|| kafka.messages(&topic, "read_committed").pop().ok_or("no row".into()));
        self.worker.remove(&name);
        let setting = |side, json: Option<&[u8]>| {
            let mut message: Value = serde_json::from_slice(json?).unwrap();
            // A tombstone has no value.
            message["schema"]["optional"] = (side == "value").into();
            Some(format!("{side}.converter.schema.content={}\n", message["schema"]))
        };
        [setting("key", message.key()), setting("value", message.payload())].into_iter().flatten().collect()
    }

    pub fn tune_for_latency(&self) {
        self.worker.remove(&self.name);
        self.add_source(&properties("latency"));
    }

    /// The sink commits each table's share of a poll by itself, so a row that has come says nothing of the others.
    pub fn until_sink_is_done(&self) {
        let Some(sink) = &self.sink else { return };
        let (topic, group) =
            (self.topic(), self.site.rig.kafka().consumer(&format!("connect-{sink}"), "read_committed"));
        let (_, end) = group.fetch_watermarks(&topic, 0, TIMEOUT).unwrap();
        let mut partition = TopicPartitionList::new();
        partition.add_partition(&topic, 0);
        eventually(|| {
            let offsets = group.committed_offsets(partition.clone(), TIMEOUT).map_err(|error| error.to_string())?;
            ensure(offsets.elements()[0].offset() == Offset::Offset(end), format!("{sink} has not reached {end}"))
        });
    }

    /// Leaves the worker stopped by a signal.
    pub fn close(self) {
        self.sink.iter().chain([&self.name]).for_each(|connector| self.worker.remove(connector));
        signal(self.worker.meter(), Signal::STOP);
        let kafka = self.site.rig.kafka();
        kafka.topics_of(&self.name).iter().for_each(|topic| kafka.delete_topic(topic));
    }
}

fn properties(name: &str) -> String {
    let text = fs::read_to_string(repository().join(format!("tests/peers/{name}.properties"))).unwrap();
    text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n")
}
