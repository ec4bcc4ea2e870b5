//! What a plugin says, on its way to the log: one line at a time, and neither too long nor too often.

use std::time::{Duration, Instant};

use log::Level;

const LONGEST_BYTES: usize = 2000;
const MOST_LINES: usize = 100;
const PERIOD: Duration = Duration::from_secs(10);

pub struct Messages {
    plugin: String,
    period_start: Instant,
    lines: usize,
    /// The unfinished line of standard output and of standard error.
    printed: [Vec<u8>; 2],
    /// A trap carries no message, but a runtime reports a panic as an error just before it.
    last_words: String,
    /// For rows that are shown a second time.
    pub is_muted: bool,
}

impl Messages {
    pub fn new(plugin: &str) -> Self {
        let (printed, last_words) = Default::default();
        Self { plugin: plugin.into(), period_start: Instant::now(), lines: 0, printed, last_words, is_muted: false }
    }

    pub fn log(&mut self, level: Level, message: &str) {
        if level == Level::Error {
            self.last_words = one_line(message);
        }
        if self.is_muted || !log::log_enabled!(level) {
            return;
        }
        if self.period_start.elapsed() >= PERIOD {
            (self.period_start, self.lines) = (Instant::now(), 0);
        }
        self.lines += 1;
        if self.lines <= MOST_LINES {
            log::log!(level, "plugin {}: {}", self.plugin, one_line(message));
        } else if self.lines == MOST_LINES + 1 {
            log::warn!("plugin {} logs more than {MOST_LINES} lines in {PERIOD:?}; the rest are dropped", self.plugin);
        }
    }

    pub fn print(&mut self, is_error: bool, bytes: &[u8]) {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = &mut self.printed[usize::from(is_error)];
            line.extend(part.iter().take(LONGEST_BYTES + 1 - line.len()));
            if part.ends_with(b"\n") {
                self.end_line(is_error);
            }
        }
    }

    fn end_line(&mut self, is_error: bool) {
        let line = std::mem::take(&mut self.printed[usize::from(is_error)]);
        let line = String::from_utf8_lossy(line.trim_ascii_end());
        if !line.is_empty() {
            self.log(if is_error { Level::Warn } else { Level::Info }, &line);
            if is_error {
                let all = format!("{} {line}", self.last_words);
                self.last_words = all[all.ceil_char_boundary(all.len().saturating_sub(LONGEST_BYTES))..].into();
            }
        }
    }

    /// Returns what the call said about errors.
    pub fn end_call(&mut self) -> String {
        self.end_line(false);
        self.end_line(true);
        one_line(std::mem::take(&mut self.last_words).trim())
    }
}

/// Any text of a guest's, made fit for a terminal.
pub fn one_line(text: &str) -> String {
    tailrace_core::one_line(text, LONGEST_BYTES)
}
