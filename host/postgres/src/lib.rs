//! Captures changes from Postgres 14 and later: copies under slots' snapshots, joined to `pgoutput`.

mod admin;
mod audit;
mod capture;
mod catalog;
mod codec;
mod copier;
mod evolution;
mod follow;
mod gap;
mod glance;
mod intake;
mod obstacles;
mod pgoutput;
mod publication;
mod read;
mod roster;
mod rounds;
mod router;
mod rows;
mod server;
mod shape;
mod slices;
mod slot;
mod stream;
mod tracker;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use tailrace_core::{Feed, Patterns, Requests, Result, Source, State, TableName};
use tailrace_libpq::{libpq, session};

pub use admin::PostgresAdmin;
pub use session::has_password;

#[derive(Clone)]
pub struct Config {
    pub pipeline: String,
    /// Anything that libpq takes. It may hold a password.
    pub url: String,
    /// Where to write, while `url` is a standby.
    pub primary_url: Option<String>,
    pub tables: Patterns,
    pub exclude: Patterns,
    pub ignores_new_tables: bool,
    pub skips_first_load: bool,
    pub copy_connections: usize,
    pub slice_bytes: u64,
    pub publication: String,
    pub slot: String,
    /// By `schema.table`.
    pub overrides: BTreeMap<String, Overrides>,
    /// A run that ends is one of many, so a table that is held back does not make it fail.
    pub is_scheduled: bool,
}

/// What the user says of a table, in place of the catalog.
#[derive(Clone, Default)]
pub struct Overrides {
    /// Empty for a multiset.
    pub key: Option<Vec<String>>,
    /// The columns to carry as Postgres's own text.
    pub as_text: Vec<String>,
}

impl Config {
    pub fn new(pipeline: &str, url: &str, tables: Patterns) -> Self {
        let ours = format!("tailrace_{pipeline}");
        Self {
            pipeline: pipeline.into(),
            url: url.into(),
            primary_url: None,
            tables,
            exclude: Patterns::default(),
            ignores_new_tables: false,
            skips_first_load: false,
            copy_connections: std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4),
            slice_bytes: 8 << 20,
            publication: ours.clone(),
            slot: ours,
            overrides: BTreeMap::new(),
            is_scheduled: false,
        }
    }

    fn selects(&self, table: &TableName) -> bool {
        self.tables.matches(table) && !self.exclude.matches(table)
    }

    /// The keys of an advisory lock that capture shares while it runs. The slot is not in use all that time.
    fn presence_lock(&self) -> String {
        format!("hashtext('tailrace'), hashtext({})", session::literal(&self.slot))
    }
}

pub struct PostgresSource {
    pub config: Config,
    pub requests: Arc<dyn Requests>,
    /// End at the first checkpoint that is past the start of this run and has no copy pending.
    pub once: bool,
}

impl Source for PostgresSource {
    fn read(&mut self, state: &State, feed: &Feed) -> Result<()> {
        let mut capture = capture::Capture::resume(&self.config, &*self.requests, state, feed)?;
        let result = if self.once { capture.run_once() } else { capture.run() };
        // The stream acknowledges the last commit as it closes.
        feed.finish();
        result
    }
}
