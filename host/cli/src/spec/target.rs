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
    pub path: Option<PathBuf>,
    pub url: Option<String>,
    pub state_path: Option<PathBuf>,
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

impl TargetSpec {
    /// Which keys it takes depends on its type.
    pub fn mistake(&self) -> Option<&'static str> {
        Some(match self.kind {
            TargetKind::Duckdb if self.path.is_none() => "the key path is missing",
            TargetKind::Duckdb if self.url.is_some() => "unknown key url; a DuckDB target has a path",
            TargetKind::Duckdb if self.mode == TargetMode::Continuous => {
                "DuckDB has no continuous mode; remove the target's `mode`, or use a Postgres target"
            }
            TargetKind::Postgres if self.url.is_none() => "the key url is missing",
            TargetKind::Postgres if self.path.is_some() => "unknown key path; a Postgres target has a url",
            _ => return None,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    Duckdb,
    Postgres,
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
