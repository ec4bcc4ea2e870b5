//! What `check`, `verify`, `refresh` and `drop` ask of files.

use std::fs::File;
use std::sync::Arc;

use tailrace_core::{
    Admin, Audit, Changes, Finding, Next, Report, Result, Signal, State, Table, TableName, calendar, fatal,
};

use crate::source::{Stored, shapes};
use crate::{Config, Files, Folder};

pub struct FileAdmin {
    pub folder: Arc<Folder>,
    pub stop: Signal,
}

/// Capture may run where the lock's folder is not, and then no command there looks for it.
pub fn hold_lock(config: &Config) -> Option<File> {
    let file = File::options().create(true).append(true).open(config.lock.as_ref()?).ok()?;
    file.lock_shared().ok().map(|()| file)
}

impl FileAdmin {
    fn files(&self, state: &State) -> Result<Arc<Files>> {
        self.folder.read_after(&shapes(state)?, &self.stop).and_then(|files| files.check_whole().map(|()| files))
    }
}

impl Admin for FileAdmin {
    fn check(&mut self, state: &State) -> Result<Report> {
        let (files, has_begun) = (self.files(state)?, Stored::load(state)?.is_some());
        let findings = files.warnings().iter().map(Finding::warning).collect();
        Ok(Report { findings, has_begun, tables: files.tables(), ..Report::default() })
    }

    fn fix(&mut self, _: &str) -> Result<()> {
        Err(fatal!("Tailrace does not change a source's files"))
    }

    fn audit(&mut self, state: &State, is_wanted: &dyn Fn(&TableName) -> bool) -> Result<Box<dyn Audit>> {
        let files = self.files(state)?;
        let tables = files.tables().into_iter().filter(|table| is_wanted(&table.name)).collect();
        Ok(Box::new(FileAudit { files, tables, position: calendar::now() as u64 }))
    }

    fn is_capturing(&mut self) -> Result<bool> {
        Ok(self.folder.config.lock.iter().flat_map(File::open).any(|file| file.try_lock().is_err()))
    }

    fn is_outdated_in(&self, state: &State) -> Result<bool> {
        Ok(Stored::load(state)?.is_some_and(|stored| stored.settings != self.folder.config.digest()))
    }

    fn possessions(&mut self) -> Result<Vec<String>> {
        if self.is_capturing()? { Err(fatal!("the pipeline is running; stop it first")) } else { Ok(Vec::new()) }
    }

    fn remove(&mut self) -> Result<()> {
        self.possessions().map(drop)
    }
}

struct FileAudit {
    files: Arc<Files>,
    tables: Vec<Arc<Table>>,
    position: u64,
}

impl Audit for FileAudit {
    fn position(&self) -> u64 {
        self.position
    }

    fn log_end(&mut self) -> Result<u64> {
        Ok(u64::MAX)
    }

    fn tables(&self) -> Vec<Arc<Table>> {
        self.tables.clone()
    }

    fn obstacles(&self) -> Vec<(TableName, String)> {
        Vec::new()
    }

    fn changes(&mut self, _: u64) -> Result<Vec<Changes>> {
        Ok(Vec::new())
    }

    fn read(&mut self, table: &TableName, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<bool> {
        // The target has been read by now, so it is of these files if they are still the same.
        if !self.files.is_current() {
            return Ok(false);
        }
        match self.files.rows(&|name| name == table, visit) {
            Err(error) if error.next == Next::Retry => Ok(false),
            read => read.map(|()| true),
        }
    }
}
