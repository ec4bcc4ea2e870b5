//! Standard error: log lines, and a progress bar for each table that is being copied.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use log::{Level, LevelFilter};
use tailrace_core::{TableName, calendar};
use tailrace_engine::Progress;

/// Draws nothing unless standard error is a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        // Libraries may log what they send, credentials included.
        metadata.target().starts_with("tailrace")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let now = calendar::instant_text(calendar::now());
            let label = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                _ => "",
            };
            let line = format!("{}Z {label}{}\n", &now[..now.len() - "000Z".len()], record.args());
            BARS.suspend(|| _ = std::io::stderr().write_all(line.as_bytes()));
        }
    }

    fn flush(&self) {}
}

pub fn init(verbosity: u8) {
    _ = log::set_logger(&Logger);
    log::set_max_level([LevelFilter::Info, LevelFilter::Debug, LevelFilter::Trace][usize::from(verbosity.min(2))]);
}

#[derive(Default)]
pub struct Copies(Mutex<BTreeMap<TableName, (ProgressBar, Instant)>>);

impl Copies {
    fn show(&self, table: &TableName, estimated_rows: u64) {
        let template = match estimated_rows {
            0 => "{msg} {human_pos} rows, {elapsed}",
            _ => "{msg} {wide_bar} {human_pos} of about {human_len} rows, {eta} left",
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = BARS.add(ProgressBar::new(estimated_rows).with_style(style).with_message(table.to_string()));
        let earlier = self.0.lock().unwrap().insert(table.clone(), (bar, Instant::now()));
        earlier.into_iter().for_each(|(bar, _)| bar.finish_and_clear());
    }
}

impl Progress for Copies {
    fn started(&self, table: &TableName, estimated_rows: u64) {
        log::info!("copying {table}");
        self.show(table, estimated_rows);
    }

    fn resumed(&self, table: &TableName) {
        self.show(table, 0);
    }

    fn advanced(&self, table: &TableName, rows: u64) {
        if let Some((bar, _)) = self.0.lock().unwrap().get(table) {
            bar.inc(rows);
        }
    }

    fn finished(&self, table: &TableName) {
        if let Some((bar, started)) = self.0.lock().unwrap().remove(table) {
            let rows = bar.position();
            bar.finish_and_clear();
            log::info!("copied {table}: {rows} rows in {:.1?}", started.elapsed());
        }
    }
}
