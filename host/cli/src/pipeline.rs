//! Turns a pipeline file into adapters. This is the one place that knows them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tailrace_core::{Requests, Result, Signal, State, fatal};
use tailrace_duckdb::{Access, DuckDb};
use tailrace_engine::Transform;
use tailrace_kafka::{Cluster, KafkaRequests, Log, RegistryConfig};
use tailrace_sql::{Inspector, SqlSink};
use tailrace_wasm::{Limits, Module};

use crate::requests::LocalRequests;
use crate::spec::{self, KafkaSpec, NewTables, SourceKind, Spec, StageName, TargetKind, TransformSpec};

const INTERVAL: Duration = Duration::from_millis(250);
const CYCLE_BYTES: usize = 64 << 20;

pub struct Pipeline {
    pub spec: Spec,
    pub stop: Signal,
    pub path: PathBuf,
    folder: PathBuf,
    /// A command needs only the variables of the parts that it uses, so a sink runs without the source's password.
    unset: BTreeMap<String, String>,
    modules: Vec<OnceLock<Result<Module>>>,
}

impl Pipeline {
    pub fn load(path: &Path, stop: &Signal) -> Result<Self> {
        let spec::Loaded { spec, unset } = spec::load(path)?;
        let (folder, modules) =
            (path.parent().unwrap_or(path).into(), spec.transforms.iter().map(|_| OnceLock::new()).collect());
        Ok(Self { spec, stop: stop.clone(), path: path.into(), folder, unset, modules })
    }

    fn require(&self, parts: &[&str]) -> Result<()> {
        ["name"]
            .iter()
            .chain(parts)
            .find_map(|&part| self.unset.get(part))
            .map_or(Ok(()), |unset| Err(fatal!("{unset}")))
    }

    /// The stages, in order. Without Kafka, one does the work of all.
    pub fn stages(&self) -> Vec<StageName> {
        let streams = self.spec.transforms.iter().any(|transform| transform.at == StageName::Stream);
        match (&self.spec.kafka, streams) {
            (None, _) => vec![StageName::Capture],
            (Some(_), false) => vec![StageName::Capture, StageName::Sink],
            (Some(_), true) => vec![StageName::Capture, StageName::Stream, StageName::Sink],
        }
    }

    pub fn log_written_by(&self, stage: StageName) -> Option<Log> {
        let so_far = self.spec.transforms.iter().filter(|transform| transform.at <= stage);
        let recipe: String =
            so_far.map(|TransformSpec { plugin, tables, config, .. }| format!("{plugin} {tables} {config}")).collect();
        self.spec.kafka.as_ref().and(match stage {
            StageName::Capture => Some(Log::captured(&self.spec.name.0).made_by(&recipe)),
            StageName::Stream => Some(Log::streamed(&self.spec.name.0).made_by(&recipe)),
            StageName::Sink => None,
        })
    }

    pub fn log_read_by(&self, stage: StageName) -> Option<Log> {
        self.log_written_by(self.stages().into_iter().rfind(|&earlier| earlier < stage)?)
    }

    /// The stage's transforms, in the order in which they run: by place, and within a place as the file has them.
    pub fn transform_specs(&self, stage: StageName) -> Vec<(usize, &TransformSpec)> {
        let is_here = |(_, transform): &(usize, &TransformSpec)| self.spec.kafka.is_none() || transform.at == stage;
        let mut specs: Vec<_> = self.spec.transforms.iter().enumerate().filter(is_here).collect();
        specs.sort_by_key(|(_, transform)| transform.at);
        specs
    }

    pub fn transform(&self, index: usize) -> Result<Transform> {
        self.require(&["transforms"])?;
        let TransformSpec { plugin, tables, config, limits, .. } = &self.spec.transforms[index];
        let first_use = self.spec.transforms.iter().position(|other| other.plugin == *plugin).unwrap_or(index);
        let module = self.modules[first_use].get_or_init(|| Module::load(plugin, &self.folder)).clone()?;
        let config = serde_json::to_string(config).map_err(|error| fatal!("the config of plugin {plugin}: {error}"))?;
        let usual = Limits::default();
        let limits = Limits {
            time: limits.time.unwrap_or(usual.time),
            memory_bytes: limits.memory_bytes.map_or(usual.memory_bytes, Into::into),
        };
        Ok(Transform { plugin: module.instantiate_within(limits, config)?, tables: tables.clone() })
    }

    pub fn transforms(&self, stage: StageName) -> Result<Vec<Transform>> {
        self.transform_specs(stage).into_iter().map(|(index, _)| self.transform(index)).collect()
    }

    pub fn source(&self) -> Result<tailrace_postgres::Config> {
        self.require(&["source", "tables"])?;
        let (Spec { name, source, tables, .. }, SourceKind::Postgres) = (&self.spec, &self.spec.source.kind);
        let mut config = tailrace_postgres::Config::new(&name.0, &source.url, source.tables.clone());
        config.exclude = source.exclude.clone();
        config.primary_url = source.primary_url.clone();
        config.skips_first_load = source.snapshot == Some(false);
        config.ignores_new_tables = source.new_tables == NewTables::Ignore;
        config.copy_connections = source.copy_connections.map_or(config.copy_connections, |count| count.get().into());
        config.slice_bytes = source.slice_bytes.map_or(config.slice_bytes, Into::into);
        config.as_text =
            tables.iter().map(|(table, spec)| (table.clone(), spec.types.keys().cloned().collect())).collect();
        config.publication = source.publication.clone().unwrap_or(config.publication);
        config.slot = source.slot.clone().map_or(config.slot, |slot| slot.0);
        Ok(config)
    }

    pub fn cluster(&self) -> Result<Option<Arc<Cluster>>> {
        let Some(kafka) = &self.spec.kafka else { return Ok(None) };
        self.require(&["kafka"])?;
        let mut properties = BTreeMap::new();
        flatten(&kafka.properties, "", &mut properties);
        for (_, path) in properties.iter_mut().filter(|(key, path)| key.ends_with(".location") && *path != "probe") {
            *path = self.folder.join(&path).to_string_lossy().into();
        }
        let config = tailrace_kafka::Config {
            pipeline: self.spec.name.0.clone(),
            brokers: kafka.brokers.clone(),
            properties,
            partitions: kafka.partitions.map_or(1, |count| count.get().into()),
            replication_factor: kafka.replication_factor.map(|factor| factor.get().into()),
            registry: self.registry(kafka)?,
        };
        Ok(Some(Arc::new(Cluster::connect(&config, &self.stop)?)))
    }

    fn registry(&self, kafka: &KafkaSpec) -> Result<Option<RegistryConfig>> {
        let Some(url) = kafka.schema_registry.clone() else { return Ok(None) };
        if url.contains('@') {
            return Err(fatal!(
                "move the credentials out of schema_registry, into schema_registry_user and schema_registry_password"
            ));
        }
        let password = kafka.schema_registry_password.clone().unwrap_or_default();
        let credentials = kafka.schema_registry_user.clone().map(|user| (user, password));
        Ok(Some(RegistryConfig {
            url,
            credentials,
            ca: kafka.schema_registry_ca.as_ref().map(|path| self.folder.join(path)),
        }))
    }

    pub fn requests(&self, cluster: Option<Arc<Cluster>>) -> Result<Arc<dyn Requests>> {
        Ok(match cluster {
            Some(cluster) => Arc::new(KafkaRequests::new(cluster)),
            None => Arc::new(LocalRequests::new(self.requests_path()?)),
        })
    }

    pub fn requests_path(&self) -> Result<PathBuf> {
        Ok(self.target_path()?.with_added_extension(format!("{}.requests", self.spec.name.0)))
    }

    pub fn target_path(&self) -> Result<PathBuf> {
        self.require(&["target"]).map(|()| self.folder.join(&self.spec.target.path))
    }

    pub fn target(&self, access: Access) -> Result<DuckDb> {
        let TargetKind::Duckdb = self.spec.target.kind;
        DuckDb::open(&self.target_path()?, access, &self.stop)
    }

    pub fn sink(&self) -> Result<SqlSink> {
        let options = self.options()?;
        Ok(SqlSink::new(Box::new(self.target(Access::Write)?), options))
    }

    /// `None` if there is no target yet.
    pub fn inspector(&self) -> Result<Option<Inspector>> {
        let options = self.options()?;
        self.target_path()?.exists().then(|| Inspector::open(Box::new(self.target(Access::Read)?), options)).transpose()
    }

    /// What a stage has committed.
    pub fn state(&self, stage: StageName, cluster: Option<&Cluster>) -> Result<State> {
        match cluster.zip(self.log_written_by(stage)) {
            Some((cluster, log)) => tailrace_kafka::stored_state(cluster, stage.as_str(), &log),
            None => Ok(self.inspector()?.map(|target| target.state).unwrap_or_default()),
        }
    }

    fn options(&self) -> Result<tailrace_sql::Options> {
        let target = &self.spec.target;
        if target.schema.as_ref().is_some_and(|schema| schema.is_empty() || schema.eq_ignore_ascii_case("_tailrace")) {
            return Err(fatal!(
                "the target's `schema` cannot be empty or _tailrace; give another, or leave the key out"
            ));
        }
        Ok(tailrace_sql::Options {
            pipeline: self.spec.name.0.clone(),
            schema: target.schema.clone(),
            interval: target.interval.unwrap_or(INTERVAL),
            cycle_bytes: target.cycle_bytes.map_or(CYCLE_BYTES, Into::into),
        })
    }
}

/// In TOML, `sasl.username` without quotes is a table in a table.
fn flatten(table: &toml::Table, prefix: &str, properties: &mut BTreeMap<String, String>) {
    for (key, value) in table {
        match value {
            toml::Value::Table(table) => flatten(table, &format!("{prefix}{key}."), properties),
            value => {
                _ = properties
                    .insert(format!("{prefix}{key}"), value.as_str().map_or_else(|| value.to_string(), Into::into))
            }
        }
    }
}
