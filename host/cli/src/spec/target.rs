use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tailrace_sql::Commits;
use toml::Spanned;

use crate::schedule::{Times, Zone};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TargetSpec {
    #[serde(rename = "type")]
    pub kind: TargetKind,
    pub path: PathBuf,
    pub schema: Option<String>,
    pub source_column: Option<String>,
    #[serde(default)]
    pub mode: TargetMode,
    #[serde(default)]
    pub commit: Commits,
    #[serde(default, with = "humantime_serde")]
    pub interval: Option<Duration>,
    pub schedule: Option<Spanned<Times>>,
    pub time_zone: Option<Spanned<Zone>>,
    pub cycle_bytes: Option<NonZeroUsize>,
    pub memory_bytes: Option<NonZeroUsize>,
    pub spill_path: Option<PathBuf>,
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    Duckdb,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TargetMode {
    #[default]
    Burst,
    Continuous,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Stop,
    Quarantine,
}
