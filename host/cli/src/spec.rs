//! The pipeline file. `docs/configuration.md` is its reference.

mod load;
mod rules;
mod target;

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU16, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tailrace_core::{Patterns, Scalar};
use toml::Spanned;

pub use load::{Loaded, Purpose, load};
pub use target::{OnError, TargetKind, TargetMode, TargetSpec};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub name: Name,
    pub source: SourceSpec,
    pub kafka: Option<KafkaSpec>,
    #[serde(default)]
    pub transforms: Vec<TransformSpec>,
    #[serde(default)]
    pub tables: BTreeMap<String, TableSpec>,
    /// Without one, the pipeline ends in Kafka.
    pub target: Option<TargetSpec>,
}

/// What Postgres takes in a slot's name, which is the strictest use.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl Name {
    pub const LONGEST: usize = 50;

    pub fn allows(c: char) -> bool {
        c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_'
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_valid = (1..=Self::LONGEST).contains(&name.len()) && name.chars().all(Self::allows);
        is_valid
            .then_some(Self(name))
            .ok_or(format!("a name is 1 to {} lower-case letters, digits and underscores", Self::LONGEST))
    }
}

/// The file says which with `type`.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceSpec {
    Postgres(PostgresSpec),
    File(FileSpec),
    Kafka(TopicsSpec),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PostgresSpec {
    pub url: String,
    pub tables: Patterns,
    #[serde(default)]
    pub exclude: Patterns,
    pub primary_url: Option<String>,
    pub snapshot: Option<bool>,
    #[serde(default)]
    pub new_tables: NewTables,
    pub copy_connections: Option<NonZeroU8>,
    pub slice_bytes: Option<NonZeroU64>,
    pub publication: Option<String>,
    pub slot: Option<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileSpec {
    pub path: PathBuf,
    #[serde(default = "all_tables")]
    pub tables: Patterns,
    #[serde(default)]
    pub exclude: Patterns,
}

/// Another pipeline's topics.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopicsSpec {
    pub pipeline: Spanned<Name>,
    #[serde(default)]
    pub stage: Writer,
    #[serde(default = "all_tables")]
    pub tables: Patterns,
    #[serde(default)]
    pub exclude: Patterns,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Writer {
    #[default]
    Capture,
    Stream,
}

impl From<Writer> for StageName {
    fn from(writer: Writer) -> Self {
        match writer {
            Writer::Capture => Self::Capture,
            Writer::Stream => Self::Stream,
        }
    }
}

fn all_tables() -> Patterns {
    vec!["*".to_string()].into()
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NewTables {
    #[default]
    Include,
    Ignore,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaSpec {
    pub brokers: String,
    #[serde(default)]
    pub format: MessageFormat,
    pub json_schemas: Option<Spanned<bool>>,
    pub schema_registry: Option<Spanned<String>>,
    pub schema_registry_user: Option<String>,
    pub schema_registry_password: Option<String>,
    pub schema_registry_ca: Option<PathBuf>,
    pub partitions: Option<NonZeroU16>,
    pub replication_factor: Option<NonZeroU16>,
    #[serde(default)]
    pub properties: toml::Table,
}

impl KafkaSpec {
    pub fn format(&self) -> tailrace_kafka::Format {
        match self.format {
            MessageFormat::Avro => tailrace_kafka::Format::Avro,
            MessageFormat::Json => {
                tailrace_kafka::Format::Json { schemas: self.json_schemas.as_ref().is_none_or(|it| *it.as_ref()) }
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MessageFormat {
    #[default]
    Avro,
    Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformSpec {
    pub plugin: String,
    pub tables: Patterns,
    #[serde(default)]
    pub at: StageName,
    #[serde(default)]
    pub config: toml::Table,
    #[serde(default)]
    pub limits: LimitsSpec,
    /// It stands for a table's `types`.
    #[serde(skip)]
    pub is_implied: bool,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LimitsSpec {
    #[serde(default, with = "humantime_serde")]
    pub time: Option<Duration>,
    pub memory_bytes: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum StageName {
    #[default]
    Capture,
    Stream,
    Sink,
}

impl StageName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Capture => "capture",
            Self::Stream => "stream",
            Self::Sink => "sink",
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableSpec {
    pub key: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    pub types: BTreeMap<String, Spanned<String>>,
    pub mode: Option<tailrace_sql::Mode>,
    pub name: Option<String>,
    pub create: Option<bool>,
    #[serde(default)]
    pub sort: Vec<String>,
    #[serde(default)]
    pub partition: Vec<String>,
}

impl TableSpec {
    /// The target's table has more than a copy would bring back.
    pub fn is_irreplaceable(&self) -> bool {
        self.create == Some(false) || self.mode.is_some_and(|mode| mode != tailrace_sql::Mode::Mirror)
    }
}

impl TableSpec {
    /// Whether it says how the source's table is read, and not only how a table lands.
    pub fn concerns_source(&self) -> bool {
        self.key.is_some() || !self.types.is_empty()
    }

    /// The columns of `types` that Postgres itself prints.
    pub fn as_text(&self) -> Vec<String> {
        let is_text = |ty: &str| tailrace_file::parse_type(ty).is_ok_and(|ty| ty == Scalar::Text.into());
        self.types.iter().filter(|(_, ty)| is_text(ty.as_ref())).map(|(column, _)| column.clone()).collect()
    }
}
