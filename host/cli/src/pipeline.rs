//! Turns a pipeline file into adapters. This is the one place that knows them all.

mod prerequisites;
mod target;
mod topics;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tailrace_core::{Admin, Audit, Patterns, Requests, Result, Signal, Source, State, TableName, fatal};

use tailrace_engine::Transform;
use tailrace_file::{FileAdmin, FileSource, Files, Folder};
use tailrace_kafka::{Cluster, KafkaRequests, RegistryConfig};
use tailrace_postgres::{Overrides, PostgresAdmin, PostgresSource};

use tailrace_wasm::{Limits, Module};

use crate::requests::LocalRequests;
use crate::schedule::Schedule;
use crate::spec::{
    self, FileSpec, KafkaSpec, NewTables, PostgresSpec, Purpose, SourceSpec, Spec, StageName, TableSpec, TargetSpec,
    TransformSpec,
};

pub struct Pipeline {
    pub spec: Spec,
    pub stop: Signal,
    pub path: PathBuf,
    folder: PathBuf,
    /// A command needs only the variables of the parts that it uses, so a sink runs without the source's password.
    unset: BTreeMap<String, String>,
    modules: Vec<OnceLock<Result<Module>>>,
    /// Shared, so that a command surveys a file source once.
    data: OnceLock<Arc<Folder>>,
}

impl Pipeline {
    pub fn load(path: &Path, stop: &Signal) -> Result<Self> {
        Ok(Self::new(spec::load(path, Purpose::Pipeline)?, path, stop))
    }

    /// For a plugin's test, whose file needs no `name` and no `[target]`.
    pub fn load_test(path: &Path, stop: &Signal) -> Result<Self> {
        Ok(Self::new(spec::load(path, Purpose::Test)?, path, stop))
    }

    fn new(spec::Loaded { spec, unset }: spec::Loaded, path: &Path, stop: &Signal) -> Self {
        let (folder, modules) =
            (path.parent().unwrap_or(path).into(), spec.transforms.iter().map(|_| OnceLock::new()).collect());
        Self { spec, stop: stop.clone(), path: path.into(), folder, unset, modules, data: OnceLock::new() }
    }

    fn require(&self, parts: &[&str]) -> Result<()> {
        ["name"]
            .iter()
            .chain(parts)
            .find_map(|&part| self.unset.get(part))
            .map_or(Ok(()), |unset| Err(fatal!("{unset}")))
    }

    pub fn target_spec(&self) -> Result<&TargetSpec> {
        self.require(&["target"])?;
        self.spec
            .target
            .as_ref()
            .ok_or_else(|| fatal!("{} has no [target]; use a pipeline that reads its topics", self.path.display()))
    }

    pub fn schedule(&self) -> Option<Schedule<'_>> {
        let TargetSpec { schedule, time_zone, .. } = self.spec.target.as_ref()?;
        Some(Schedule { times: schedule.as_ref()?.as_ref(), zone: time_zone.as_ref().map(AsRef::as_ref) })
    }

    /// The stages, in order. Without Kafka, or with it as the source, one does the work of all.
    pub fn stages(&self) -> Vec<StageName> {
        let streams = self.spec.transforms.iter().any(|transform| transform.at == StageName::Stream);
        match (&self.spec.kafka, self.topics()) {
            (None, _) => vec![StageName::Capture],
            (_, Some(_)) => vec![StageName::Sink],
            _ => {
                let sink = self.spec.target.as_ref().map(|_| StageName::Sink);
                [Some(StageName::Capture), streams.then_some(StageName::Stream), sink].into_iter().flatten().collect()
            }
        }
    }

    /// The stage's transforms, in the order in which they run: by place, and within a place as the file has them.
    pub fn transform_specs(&self, stage: StageName) -> Vec<(usize, &TransformSpec)> {
        let is_alone = self.stages() == [stage];
        let is_here = |(_, transform): &(usize, &TransformSpec)| is_alone || transform.at == stage;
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

    /// The tables that the user asked for.
    pub fn selected(&self) -> &Patterns {
        match &self.spec.source {
            SourceSpec::Postgres(source) => &source.tables,
            SourceSpec::File(source) => &source.tables,
            SourceSpec::Kafka(source) => &source.tables,
        }
    }

    /// Whether the source's tables can be told without capture's state.
    pub fn takes_new_tables(&self) -> bool {
        !matches!(&self.spec.source, SourceSpec::Postgres(source) if source.new_tables == NewTables::Ignore)
    }

    /// Capture's.
    pub fn source(&self, requests: Arc<dyn Requests>, once: bool, is_scheduled: bool) -> Result<Box<dyn Source>> {
        Ok(match &self.spec.source {
            SourceSpec::Kafka(_) => return Err(fatal!("a pipeline that reads Kafka has no capture stage")),
            SourceSpec::Postgres(source) => {
                let config = tailrace_postgres::Config { is_scheduled, ..self.postgres(source)? };
                Box::new(PostgresSource { config, requests, once })
            }
            SourceSpec::File(source) => Box::new(FileSource { folder: self.data(source)?, requests, once }),
        })
    }

    pub fn admin(&self) -> Result<Box<dyn Admin>> {
        Ok(match &self.spec.source {
            SourceSpec::Postgres(source) => Box::new(PostgresAdmin::connect(self.postgres(source)?, &self.stop)?),
            SourceSpec::File(source) => Box::new(FileAdmin { folder: self.data(source)?, stop: self.stop.clone() }),
            SourceSpec::Kafka(source) => Box::new(self.subscription(source)?),
        })
    }

    /// `state` is capture's.
    pub fn audit(&self, state: &State, is_wanted: &dyn Fn(&TableName) -> bool) -> Result<Box<dyn Audit>> {
        self.admin()?.audit(state, is_wanted)
    }

    /// The files of a file source, to be read without a stage.
    pub fn files(&self) -> Result<Arc<Files>> {
        match &self.spec.source {
            SourceSpec::File(source) => self.data(source)?.read(&self.stop),
            _ => Err(fatal!("{}: this needs a source of type \"file\"", self.path.display())),
        }
    }

    fn data(&self, source: &FileSpec) -> Result<Arc<Folder>> {
        self.require(&["source", "tables"])?;
        let mut config = tailrace_file::Config::new(self.folder.join(&source.path));
        (config.tables, config.exclude) = (source.tables.clone(), source.exclude.clone());
        config.lock = self.beside_target("capture").ok();
        for (table, TableSpec { key, types, .. }) in self.spec.tables.iter().filter(|(_, it)| it.concerns_source()) {
            let types = types.iter().map(|(column, ty)| Ok((column.clone(), tailrace_file::parse_type(ty.as_ref())?)));
            let (key, types) = (key.clone().map(toml::Spanned::into_inner), types.collect::<Result<_>>()?);
            config.settings.insert(table.clone(), tailrace_file::Settings { key, types });
        }
        Ok(self.data.get_or_init(|| Arc::new(Folder::new(config))).clone())
    }

    fn postgres(&self, source: &PostgresSpec) -> Result<tailrace_postgres::Config> {
        self.require(&["source", "tables"])?;
        let Spec { name, tables, .. } = &self.spec;
        let mut config = tailrace_postgres::Config::new(&name.0, &source.url, source.tables.clone());
        config.exclude = source.exclude.clone();
        config.primary_url = source.primary_url.clone();
        config.skips_first_load = source.snapshot == Some(false);
        config.ignores_new_tables = source.new_tables == NewTables::Ignore;
        config.copy_connections = source.copy_connections.map_or(config.copy_connections, |count| count.get().into());
        config.slice_bytes = source.slice_bytes.map_or(config.slice_bytes, Into::into);
        for (table, spec) in tables.iter().filter(|(_, it)| it.concerns_source()) {
            let key = spec.key.clone().map(toml::Spanned::into_inner);
            config.overrides.insert(table.clone(), Overrides { key, as_text: spec.as_text() });
        }
        config.publication = source.publication.clone().unwrap_or(config.publication);
        config.slot = source.slot.clone().map_or(config.slot, |slot| slot.0);
        Ok(config)
    }

    pub fn cluster(&self) -> Result<Option<Arc<Cluster>>> {
        let Some(kafka) = &self.spec.kafka else { return Ok(None) };
        self.require(&["kafka"])?;
        self.topics().map_or(Ok(()), |_| self.require(&["source", "tables"]))?;
        let mut properties = BTreeMap::new();
        flatten(&kafka.properties, "", &mut properties);
        for (_, path) in properties.iter_mut().filter(|(key, path)| key.ends_with(".location") && *path != "probe") {
            *path = self.folder.join(&path).to_string_lossy().into();
        }
        let config = tailrace_kafka::Config {
            pipeline: self.spec.name.0.clone(),
            owner: self.topics().map_or(&self.spec.name, |source| source.pipeline.as_ref()).0.clone(),
            brokers: kafka.brokers.clone(),
            properties,
            interval: self.spec.target.as_ref().and_then(|target| target.interval),
            partitions: kafka.partitions.map_or(1, |count| count.get().into()),
            replication_factor: kafka.replication_factor.map(|factor| factor.get().into()),
            format: kafka.format(),
            registry: self.registry(kafka)?,
        };
        Ok(Some(Arc::new(Cluster::connect(&config, &self.stop)?)))
    }

    fn registry(&self, kafka: &KafkaSpec) -> Result<Option<RegistryConfig>> {
        let Some(url) = kafka.schema_registry.clone().map(toml::Spanned::into_inner) else { return Ok(None) };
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

    /// What a stage has committed.
    pub fn state(&self, stage: StageName, cluster: Option<&Cluster>) -> Result<State> {
        match cluster.zip(self.log_written_by(stage)) {
            Some((cluster, log)) => tailrace_kafka::stored_state(cluster, stage.as_str(), &log),
            None => Ok(self.inspector()?.map(|target| target.state).unwrap_or_default()),
        }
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
