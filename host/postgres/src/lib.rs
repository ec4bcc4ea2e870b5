//! Captures changes from Postgres 14 and later: a first load under a slot's snapshot, then `pgoutput`.

use openssl_sys as _; // Linked for libpq.

mod admin;
mod capture;
mod catalog;
mod codec;
mod copy;
mod follow;
mod libpq;
mod numeric;
mod obstacles;
mod pgoutput;
mod publication;
mod rows;
mod session;
mod shape;
mod slot;
mod stream;
mod tracker;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use tailrace_core::{Feed, Patterns, Requests, Result, Source, State, TableName};

pub use admin::{Admin, Report};
pub use session::has_password;

#[derive(Clone)]
pub struct Config {
    pub pipeline: String,
    /// Anything that libpq takes. It may hold a password.
    pub url: String,
    pub tables: Patterns,
    pub exclude: Patterns,
    pub publication: String,
    pub slot: String,
    /// For each `schema.table`, the columns to carry as Postgres's own text.
    pub as_text: BTreeMap<String, Vec<String>>,
}

impl Config {
    pub fn new(pipeline: &str, url: &str, tables: Patterns) -> Self {
        let (ours, (exclude, as_text)) = (format!("tailrace_{pipeline}"), Default::default());
        Self {
            pipeline: pipeline.into(),
            url: url.into(),
            tables,
            exclude,
            publication: ours.clone(),
            slot: ours,
            as_text,
        }
    }

    /// The keys of an advisory lock that capture shares while it runs. The slot is not in use all that time.
    fn presence_lock(&self) -> String {
        format!("hashtext('tailrace'), hashtext({})", session::literal(&self.slot))
    }

    fn selects(&self, table: &TableName) -> bool {
        self.tables.matches(table) && !self.exclude.matches(table)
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
