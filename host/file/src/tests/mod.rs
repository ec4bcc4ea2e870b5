mod events;
mod passes;
mod plain;

use std::sync::Arc;

use tailrace_core::{Changes, Result, Signal};
use tempfile::TempDir;

use crate::{Config, Files, Folder, Settings, parse_type, render_changes};

/// A folder, whose table is `public.t`.
struct Sample {
    folder: TempDir,
    config: Config,
}

fn sample(name: &str, content: impl AsRef<[u8]>) -> Sample {
    let folder = TempDir::new().unwrap();
    let sample = Sample { config: Config::new(folder.path()), folder };
    sample.write(name, content);
    sample
}

impl Sample {
    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn settings(&mut self) -> &mut Settings {
        self.config.settings.entry("public.t".into()).or_default()
    }

    fn key(mut self, key: &[&str]) -> Self {
        self.settings().key = Some(key.iter().map(ToString::to_string).collect());
        self
    }

    fn typed(mut self, column: &str, ty: &str) -> Self {
        self.settings().types.insert(column.into(), parse_type(ty).unwrap());
        self
    }

    fn open(&self) -> Result<Arc<Files>> {
        Folder::new(self.config.clone()).read(&Signal::default())
    }

    fn types(&self) -> String {
        let table = &self.open().unwrap().tables()[0];
        table.columns.iter().map(|column| column.ty.to_string()).collect::<Vec<_>>().join(" ")
    }

    /// The rows that are left in the end, as JSON.
    fn rows(&self) -> Vec<String> {
        let lines = lines(|visit| self.open()?.rows(&|_| true, visit)).unwrap();
        lines.iter().map(|line| line.split_once("\"after\":").unwrap().1.strip_suffix('}').unwrap().into()).collect()
    }

    /// Asserts how the error starts, and that it quotes no `hunter2`.
    #[track_caller]
    fn fails(&self, start: &str) {
        let error = lines(|visit| self.open()?.rows(&|_| true, visit)).unwrap_err().to_string();
        let error = error.replace(&format!("{}/", self.folder.path().display()), "");
        assert!(error.starts_with(start) && !error.contains("hunter2"), "{error}");
    }
}

fn lines(read: impl FnOnce(&mut dyn FnMut(Changes) -> Result<()>) -> Result<()>) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    read(&mut |changes| {
        lines.extend(render_changes(&changes));
        Ok(())
    })?;
    Ok(lines)
}
