//! What `check` and `drop` ask of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::TopicPartitionList;
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tailrace_core::{Finding, Next, Result, Signal, TableName};

use crate::cluster::{ATTEMPT, PATIENCE, failure};
use crate::producer::Sender;
use crate::registry::Registry;
use crate::rights::{Rights, rights};
use crate::topics::{Kind, Topic};
use crate::{Cluster, Log};

const TOPICS_PER_REQUEST: usize = 200;

/// What one stage reads and writes: a log, and those of its tables that are known.
pub struct Role {
    pub stage: &'static str,
    pub reads: Option<(Log, Vec<TableName>)>,
    pub writes: Option<(Log, Vec<TableName>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Once the topics are there, leaves out what the stage is about to find out for itself.
    BeforeRun,
    Thorough,
}

struct Need {
    topic: Topic,
    read: bool,
    write: bool,
}

pub struct Admin(pub Arc<Cluster>);

impl Admin {
    fn needs(&self, roles: &[Role]) -> Vec<Need> {
        let mut needs = BTreeMap::new();
        let mut need = |topic: Topic, read, write| {
            let need = needs.entry(topic.name.clone()).or_insert(Need { topic, read, write });
            (need.read, need.write) = (need.read || read, need.write || write);
        };
        for role in roles {
            need(Log::captured(&self.0.config.owner).control(), role.reads.is_none(), true);
            for (used, writes) in [(&role.reads, false), (&role.writes, true)] {
                let Some((log, tables)) = used else { continue };
                tables
                    .iter()
                    .map(|table| log.changes(table))
                    .chain([log.journal()])
                    .for_each(|topic| need(topic, !writes, writes));
                if writes {
                    need(log.state(), true, true);
                    self.0.config.has_schema_topic().then(|| need(log.schemas(), false, true));
                } else {
                    need(log.state(), true, false);
                }
            }
        }
        needs.into_values().collect()
    }

    /// Changes nothing.
    pub fn check(&self, roles: &[Role], depth: Depth) -> Result<Vec<Finding>> {
        let needs = self.needs(roles);
        let rights = rights(&self.0, &needs.iter().map(|need| &*need.topic.name).collect::<Vec<_>>())?;
        let (mut findings, mut missing, mut present) = (Vec::new(), Vec::new(), Vec::new());
        for need in &needs {
            let (may_read, may_write, more) = match rights.get(&need.topic.name) {
                Some(Rights::Present { read, write }) => (*read, *write, &[][..]),
                Some(Rights::Hidden) => (false, false, &["DescribeConfigs", "Create (unless it exists)"][..]),
                Some(Rights::Missing) | None => {
                    missing.push(&need.topic);
                    continue;
                }
            };
            let lacking = [(need.read && !may_read).then_some("Read"), (need.write && !may_write).then_some("Write")];
            match &lacking.into_iter().flatten().chain(more.iter().copied()).collect::<Vec<_>>()[..] {
                [] => present.push(&need.topic),
                lacking => findings.push(acl(&lacking.join(", "), &format!("topic {}", need.topic.name))),
            }
        }
        findings.extend(self.check_missing(&missing, depth)?);
        findings.extend(self.check_settings(&present)?);
        if let Some(registry) =
            self.0.config.registry.as_ref().filter(|_| roles.iter().any(|role| role.writes.is_some()))
        {
            findings.extend(Registry::new(registry).and_then(|registry| registry.check()).err().map(Finding::problem));
        }
        if depth == Depth::Thorough || present.len() < needs.len() {
            for role in roles {
                findings.extend(self.check_group(role.stage)?);
                findings
                    .extend(role.writes.as_ref().map(|_| self.check_transactions(role.stage)).transpose()?.flatten());
            }
        }
        Ok(findings)
    }

    fn check_missing(&self, topics: &[&Topic], depth: Depth) -> Result<Vec<Finding>> {
        if topics.is_empty() || self.0.config.is_guest() {
            return Ok(Vec::new());
        }
        let (mut findings, mut creatable) = (Vec::new(), Vec::new());
        for (Topic { name, kind }, error) in
            topics.iter().zip(self.0.create(topics, AdminOptions::new().validate_only(true))?)
        {
            match error {
                None => creatable.push(name.as_str()),
                Some(Code::TopicAuthorizationFailed) => findings.push(Finding::problem(format!(
                    "the topic {name} is missing; create it with cleanup.policy={}{}, or add an ACL that allows \
                     Create on it",
                    kind.cleanup_policy(),
                    if *kind == Kind::Changes { "" } else { " and one partition" }
                ))),
                Some(code) => {
                    findings.push(Finding::problem(failure(&KafkaError::AdminOp(code), &format!("topic {name}"))))
                }
            }
        }
        if depth == Depth::Thorough && !creatable.is_empty() {
            findings.push(Finding::warning(format!(
                "`run` or `check --fix` will create the missing topics {}",
                creatable.join(", ")
            )));
        }
        Ok(findings)
    }

    fn check_settings(&self, topics: &[&Topic]) -> Result<Vec<Finding>> {
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        let finding = |(Topic { name, kind }, settings): (&&Topic, BTreeMap<String, String>)| {
            let setting = |key| settings.get(key).cloned();
            let Some(policy) = setting("cleanup.policy") else {
                return Some(acl("DescribeConfigs", &format!("topic {name}")));
            };
            let harm = match kind {
                Kind::Table if policy.contains("delete") && setting("retention.ms").as_deref() != Some("-1") => {
                    "expire"
                }
                Kind::Changes | Kind::Journal if policy.contains("compact") => "be compacted away before they are read",
                _ => return None,
            };
            Some(Finding::problem(format!(
                "records of the topic {name} would {harm}; set its cleanup.policy to {}",
                kind.cleanup_policy()
            )))
        };
        Ok(topics.iter().zip(self.0.settings(topics)?).filter_map(finding).collect())
    }

    fn check_group(&self, stage: &str) -> Result<Option<Finding>> {
        let (consumer, mut list) = (self.0.consumer(stage, &[])?, TopicPartitionList::new());
        list.add_partition(&Log::captured(&self.0.config.owner).journal().name, 0);
        let errors = consumer.committed_offsets(list, ATTEMPT).err().map(|error| {
            std::iter::from_fn(|| consumer.poll(Signal::TICK)?.err()).take(10).chain([error]).collect::<Vec<_>>()
        });
        let is_denied =
            errors.iter().flatten().any(|error| error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed));
        Ok(is_denied.then(|| acl("Read", &format!("group {}", self.0.config.id(stage)))))
    }

    /// Tries a neighbour of the id, because trying the id itself would fence a running stage.
    fn check_transactions(&self, stage: &str) -> Result<Option<Finding>> {
        let id = self.0.config.id(stage);
        match Sender::new(self.0.clone(), Some(&format!("{id}.check")))?.take_over() {
            Err(error) if error.next == Next::Stop => {
                Ok(Some(acl("Write", &format!("transactional id {id}, as a prefix"))))
            }
            tried => tried.map(|()| None),
        }
    }

    pub fn create_topics(&self, roles: &[Role]) -> Result<()> {
        if self.0.config.is_guest() {
            return Ok(());
        }
        let topics: Vec<_> = self.needs(roles).into_iter().map(|need| need.topic).collect();
        topics.chunks(TOPICS_PER_REQUEST).try_for_each(|topics| self.0.ensure(topics).map(drop))
    }

    /// The topics that the pipeline has written, and the empty ones that were made for it: a name alone does not make
    /// a topic ours.
    pub fn possessions(&self) -> Result<Vec<String>> {
        if self.0.config.is_guest() {
            return Ok(Vec::new());
        }
        let (pipeline, existing) = (&self.0.config.pipeline, self.0.partitions(None)?);
        let mut topics = vec![Log::captured(pipeline).control().name];
        for (stage, log) in [("capture", Log::captured(pipeline)), ("stream", Log::streamed(pipeline))] {
            if existing.contains_key(&log.state().name) {
                topics.extend(crate::sink::written_topics(&self.0, stage, &log)?);
            }
            for topic in existing.keys().filter(|topic| topic.starts_with(&format!("{}.", log.name()))) {
                if !topics.contains(topic)
                    && topic.matches('.').count() == 2
                    && self.0.is_empty(topic, existing[topic])?
                {
                    topics.push(topic.clone());
                }
            }
            topics.extend([log.journal().name, log.schemas().name, log.state().name]);
        }
        topics.retain(|topic| existing.contains_key(topic));
        Ok(topics)
    }

    pub fn remove(&self, topics: &[String]) -> Result<()> {
        if topics.is_empty() {
            return Ok(());
        }
        let (admin, names) = (&self.0.admin, topics.iter().map(String::as_str).collect::<Vec<_>>());
        let options = AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE));
        let results = pollster::block_on(admin.delete_topics(&names, &options))
            .map_err(|error| failure(&error, "deleting topics"))?;
        match results.into_iter().find_map(Result::err) {
            Some((topic, Code::TopicAuthorizationFailed)) => {
                Err(tailrace_core::fatal!("{}", acl("Delete", &format!("topic {topic}")).message))
            }
            Some((topic, code)) => Err(failure(&KafkaError::AdminOp(code), &format!("deleting the topic {topic}"))),
            None => Ok(()),
        }
    }
}

fn acl(operations: &str, resource: &str) -> Finding {
    Finding::problem(format!("Kafka denies access; add an ACL that allows {operations} on the {resource}"))
}
