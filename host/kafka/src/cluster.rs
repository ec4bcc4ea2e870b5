//! Clients of one cluster, what their errors mean, and topics.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, ConfigResourceResult, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};
use tailrace_core::{Error, Next, Result, Signal, fatal, transient};

use crate::Config;
use crate::topics::{Kind, Topic};

/// How long the cluster may take over anything before the stage starts again.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// One try, after which the stop signal is looked at.
pub const ATTEMPT: Duration = Duration::from_secs(1);

/// Remembers why connections fail, which a request that timed out does not say.
#[derive(Clone, Default)]
pub struct Context(Arc<Mutex<Option<(Code, String)>>>);

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        log::debug!("librdkafka: {facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        log::debug!("librdkafka: {error}: {reason}");
        if let Some(code) = error.rdkafka_error_code().filter(|&code| code != Code::AllBrokersDown) {
            *self.0.lock().unwrap() = Some((code, reason.into()));
        }
    }
}

impl ConsumerContext for Context {}

/// Says what to do about an error in using `subject`.
pub fn failure(error: &KafkaError, subject: &str) -> Error {
    let code = match error {
        KafkaError::Transaction(error) => Some(error.code()),
        KafkaError::AdminOp(code) => Some(*code),
        error => error.rdkafka_error_code(),
    };
    let (next, remedy) = match code {
        Some(
            Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::ClusterAuthorizationFailed,
        ) => (Next::Stop, "; `tailrace check` lists the ACLs that are missing"),
        Some(Code::Authentication | Code::SaslAuthenticationFailed) => {
            (Next::Stop, "; check the sasl keys of [kafka.properties]")
        }
        // Brokers that are restarting do not count as replicas.
        Some(Code::InvalidReplicationFactor) => {
            (Next::Retry, "; unless brokers are down, change `replication_factor` under [kafka]")
        }
        Some(Code::InvalidPartitions | Code::PolicyViolation) => {
            (Next::Stop, "; create the topic by hand, or change `partitions` or `replication_factor` under [kafka]")
        }
        Some(Code::InvalidTopic) => (
            Next::Stop,
            "; Kafka allows no two names that differ only in . and _, so rename or exclude one of the tables",
        ),
        _ => (Next::Retry, ""),
    };
    Error::new(next, format!("Kafka, {subject}: {error}{remedy}"))
}

pub struct Cluster {
    pub(crate) config: Config,
    pub(crate) stop: Signal,
    context: Context,
    /// Asks for metadata, and for the ends of topics with open transactions counted in.
    probe: BaseConsumer<Context>,
    pub(crate) admin: AdminClient<Context>,
}

impl Cluster {
    pub fn connect(config: &Config, stop: &Signal) -> Result<Self> {
        let context = Context::default();
        let probe = client(config, &[], &[("isolation.level", "read_uncommitted")], context.clone())?;
        let admin = client(config, &[], &[], Context::default())?;
        let cluster = Self { config: config.clone(), stop: stop.clone(), context, probe, admin };
        let subject = format!("brokers {}", config.brokers);
        let reached = cluster
            .persist(&subject, PATIENCE / 4, || cluster.probe.fetch_metadata(Some(&config.id("control")), ATTEMPT));
        reached.map_err(|error| Error::new(error.next, format!("{error}; check `brokers` and [kafka.properties]")))?;
        Ok(cluster)
    }

    /// The user's properties override `tuning`. They do not override `needed`, on which the guarantees rest.
    pub(crate) fn client<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        tuning: &[(&str, &str)],
        needed: &[(&str, &str)],
        context: C,
    ) -> Result<T> {
        client(&self.config, tuning, needed, context)
    }

    pub(crate) fn consumer(&self, stage: &str, tuning: &[(&str, &str)]) -> Result<BaseConsumer<Context>> {
        let needed = [
            ("group.id", &*self.config.id(stage)),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "false"),
        ];
        self.client(tuning, &needed, Context::default())
    }

    /// Repeats a short request until it succeeds, fails for good, or has taken too long.
    pub(crate) fn persist<T>(
        &self,
        subject: &str,
        patience: Duration,
        mut request: impl FnMut() -> KafkaResult<T>,
    ) -> Result<T> {
        let started = Instant::now();
        loop {
            let error = match request() {
                Ok(answer) => return Ok(answer),
                Err(KafkaError::Transaction(error)) if !error.is_retriable() => {
                    return Err(failure(&KafkaError::Transaction(error), subject));
                }
                Err(error) => failure(&error, subject),
            };
            // Each poll takes one event.
            (0..64).for_each(|_| drop(self.probe.poll(Duration::ZERO)));
            match self.context.0.lock().unwrap().clone() {
                Some((Code::Authentication | Code::SSL, reason)) => return Err(fatal!("Kafka: {reason}")),
                Some((_, reason)) if started.elapsed() > patience => return Err(transient!("{error}: {reason}")),
                _ if error.next == Next::Stop || started.elapsed() > patience => return Err(error),
                _ => {}
            }
            self.stop.sleep(Duration::from_millis(10))?;
        }
    }

    /// The first offset of a topic of one partition, and the one after its last.
    pub(crate) fn extent(&self, topic: &str) -> Result<(i64, i64)> {
        self.partition_extent(topic, 0)
    }

    pub(crate) fn partition_extent(&self, topic: &str, partition: i32) -> Result<(i64, i64)> {
        self.persist(&format!("topic {topic}"), PATIENCE, || self.probe.fetch_watermarks(topic, partition, ATTEMPT))
    }

    pub(crate) fn is_empty(&self, topic: &str, partitions: i32) -> Result<bool> {
        (0..partitions).try_fold(true, |empty, partition| Ok(empty && self.partition_extent(topic, partition)?.1 == 0))
    }

    /// Each topic's settings; none, for a topic that may not be described.
    pub(crate) fn settings(&self, topics: &[&Topic]) -> Result<Vec<BTreeMap<String, String>>> {
        let resources: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(&topic.name)).collect();
        let options = AdminOptions::new().request_timeout(Some(PATIENCE));
        let described = pollster::block_on(self.admin.describe_configs(&resources, &options));
        let settings = |resource: ConfigResourceResult| {
            let entries = resource.into_iter().flat_map(|resource| resource.entries);
            entries.filter_map(|entry| Some((entry.name, entry.value?))).collect()
        };
        Ok(described.map_err(|error| failure(&error, "describing topics"))?.into_iter().map(settings).collect())
    }

    /// The number of partitions of one topic, or of every topic that can be seen.
    pub(crate) fn partitions(&self, topic: Option<&str>) -> Result<BTreeMap<String, i32>> {
        let metadata = self.persist("metadata", PATIENCE, || self.probe.fetch_metadata(topic, ATTEMPT * 5))?;
        let known = metadata.topics().iter().filter(|topic| topic.error().is_none() && !topic.partitions().is_empty());
        Ok(known.map(|topic| (topic.name().into(), topic.partitions().len() as i32)).collect())
    }

    /// Returns each topic's error, if it has one.
    pub(crate) fn create(&self, topics: &[&Topic], options: AdminOptions) -> Result<Vec<Option<Code>>> {
        let replication = self.config.replication_factor.unwrap_or(-1);
        let new = topics.iter().map(|Topic { name, kind }| {
            let partitions = if *kind == Kind::Changes { self.config.partitions } else { 1 };
            NewTopic::new(name, partitions, TopicReplication::Fixed(replication))
                .set("cleanup.policy", kind.cleanup_policy())
        });
        let options = options.request_timeout(Some(PATIENCE));
        let results = pollster::block_on(self.admin.create_topics(&new.collect::<Vec<_>>(), &options));
        let results = results.map_err(|error| failure(&error, "creating topics"))?;
        let error = |topic: &&Topic| {
            results.iter().find_map(|result| result.as_ref().err().filter(|(name, _)| *name == topic.name))
        };
        Ok(topics
            .iter()
            .map(|topic| error(topic).map(|(_, code)| *code).filter(|&code| code != Code::TopicAlreadyExists))
            .collect())
    }

    /// Creates those of the topics that do not exist, and returns the number of partitions of each.
    pub(crate) fn ensure(&self, topics: &[Topic]) -> Result<Vec<i32>> {
        let (started, mut created) = (Instant::now(), false);
        loop {
            let known = self.partitions(if let [topic] = topics { Some(&topic.name) } else { None })?;
            let counts: Vec<_> = topics.iter().map(|topic| known.get(&topic.name).copied()).collect();
            let missing: Vec<_> =
                topics.iter().zip(&counts).filter(|(_, count)| count.is_none()).map(|(topic, _)| topic).collect();
            match missing.first() {
                None => return Ok(counts.into_iter().flatten().collect()),
                Some(topic) if started.elapsed() > PATIENCE || self.config.is_guest() => {
                    return Err(transient!("Kafka does not show the topic {}", topic.name));
                }
                Some(_) if created => self.stop.sleep(Duration::from_millis(10))?,
                Some(_) => {
                    let mut errors = missing.iter().zip(self.create(&missing, AdminOptions::new())?);
                    if let Some((topic, code)) = errors.find_map(|(topic, code)| Some((topic, code?))) {
                        return Err(failure(&KafkaError::AdminOp(code), &format!("creating the topic {}", topic.name)));
                    }
                    created = true;
                }
            }
        }
    }
}

/// Has a new client look up a topic, or all, over the connection that it will keep. It closes its first one after the first
/// answer, and what it asks between the two is put off by up to a second.
pub fn introduce<C: ClientContext>(client: &Client<C>, topic: Option<&str>) {
    (0..3).find(|_| client.fetch_metadata(topic, ATTEMPT).ok().is_none_or(|answer| answer.orig_broker_id() >= 0));
}

fn client<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &Config,
    tuning: &[(&str, &str)],
    needed: &[(&str, &str)],
    context: C,
) -> Result<T> {
    let common = [
        ("client.id", "tailrace"),
        ("bootstrap.servers", &*config.brokers),
        ("socket.keepalive.enable", "true"),
        // Half of this also passes between the first connection and the next.
        ("reconnect.backoff.ms", "20"),
    ];
    let users = config.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let mut settings = ClientConfig::new();

    for (key, value) in common.iter().chain(tuning).copied().chain(users).chain(needed.iter().copied()) {
        settings.set(key, value);
    }
    settings.set("allow.auto.create.topics", "false").create_with_context(context).map_err(|error| match error {
        // Its own text has the value, which may be a secret.
        KafkaError::ClientConfig(_, cause, key, _) => fatal!("{key} under [kafka.properties]: {cause}"),
        error => fatal!("[kafka.properties]: {error}"),
    })
}
