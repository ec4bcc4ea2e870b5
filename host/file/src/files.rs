//! A source's files at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tailrace_core::{Changes, Error, Next, Op, Result, Signal, Table, TableName};

use crate::batches::Batches;
use crate::debezium::Events;
use crate::folder::{Entry, Format, list};
use crate::json::{self, Object};
use crate::layout::Layout;
use crate::record::{Cell, Kind, Place, Record, scan};
use crate::settle::{Event, Settler, Survivor, Survivors};
use crate::survey::{Shape, Shapes, Survey, survey};
use crate::{Config, digest};

/// All of their values have been checked. If a file is rewritten later, reading fails with an error that a retry cures.
pub struct Files {
    config: Config,
    entries: Vec<Entry>,
    survey: Survey,
    survivors: BTreeMap<TableName, Survivors>,
}

impl Files {
    pub(crate) fn open(config: &Config, shapes: &Shapes, stop: &Signal) -> Result<Self> {
        let entries = list(&config.path)?;
        let survey = survey(config, &entries, shapes, stop).map_err(|error| excuse(error, config, &entries))?;
        let mut this = Self { config: config.clone(), entries, survey, survivors: BTreeMap::new() };
        let mut settlers: BTreeMap<_, _> = this.survey.layouts.keys().map(|name| (name, Settler::default())).collect();
        this.scan(&|_| true, stop, |layout, record, place| {
            let seen = settlers.get_mut(&layout.table.name).map_or(Ok(()), |it| it.see(layout, record, place));
            seen.map_err(|error| record.blame(&this.entries[place.file as usize], error))
        })?;
        for (name, settler) in settlers {
            this.survey.warnings.extend(settler.empty_row.map(|Place { file, line }| {
                let path = this.entries[file as usize].path.display();
                format!("{path}:{line}: an empty row is read as a row of NULLs; with a `key`, such rows are skipped")
            }));
            this.survivors.insert(name.clone(), settler.finish(&this.survey.layouts[name], &this.entries));
        }
        // Half a line of JSON is an error, but half a line of CSV may look like a row.
        let now = list(&config.path).unwrap_or_default();
        match this.entries.iter().find(|entry| entry.format != Format::JsonLines && !now.contains(entry)) {
            Some(growing) => Err(growing.changed()),
            None => Ok(this),
        }
    }

    pub fn tables(&self) -> Vec<Arc<Table>> {
        self.survey.layouts.values().map(|layout| layout.table.clone()).collect()
    }

    pub fn warnings(&self) -> &[String] {
        &self.survey.warnings
    }

    /// Each row and event as a change, in the order of the files.
    pub fn changes(&self, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<()> {
        let mut batches = Batches::new(visit);
        self.scan(&|_| true, &Signal::default(), |layout, record, _| batches.push_change(layout, record))?;
        batches.flush()
    }

    /// The whole rows that the wanted tables have after all of their events, as those of a copy.
    pub fn rows(
        &self,
        is_wanted: &dyn Fn(&TableName) -> bool,
        visit: &mut dyn FnMut(Changes) -> Result<()>,
    ) -> Result<()> {
        let (mut batches, mut events) = (Batches::new(visit), Events::default());
        self.scan(is_wanted, &Signal::default(), |layout, record, place| match &self.survivors[&layout.table.name] {
            Survivors::Unknown(error) => Err(error.clone()),
            Survivors::After(start) if place <= *start || record.kind == Kind::Truncate => Ok(()),
            Survivors::After(_) => batches.push(layout, Op::Read, &layout.align(&record.after)?),
            Survivors::Listed(rows) => {
                let Ok(index) = rows.binary_search_by_key(&place, |row| row.event.place) else { return Ok(()) };
                let Survivor { gaps, count, .. } = &rows[index];
                let fill = |&(column, donor): &(usize, Option<Event>)| {
                    donor.map_or(Ok(Cell::Null), |donor| self.recall(donor, layout.name(column), &mut events))
                };
                let (filled, mut row) =
                    (gaps.iter().map(fill).collect::<Result<Vec<_>>>()?, layout.align(&record.after)?);
                gaps.iter().zip(&filled).for_each(|(&(column, _), cell)| row[column] = cell);
                (0..*count).try_for_each(|_| batches.push(layout, Op::Read, &row))
            }
        })?;
        batches.flush()
    }

    /// An error if the events of a table do not say what it holds.
    pub(crate) fn check_whole(&self) -> Result<()> {
        self.survivors
            .values()
            .try_for_each(|rows| if let Survivors::Unknown(it) = rows { Err(it.clone()) } else { Ok(()) })
    }

    pub(crate) fn estimated_rows(&self, table: &TableName) -> u64 {
        match self.survivors.get(table) {
            Some(Survivors::Listed(rows)) => rows.len() as u64,
            _ => self.survey.layouts.get(table).map_or(0, |layout| layout.records),
        }
    }

    /// Differs if the table's rows may.
    pub(crate) fn digest(&self, table: &TableName) -> Option<String> {
        let layout = self.survey.layouts.get(table)?;
        let files: Vec<_> = layout.files.iter().map(|&file| self.survey.digests[file as usize]).collect();
        Some(digest(&(&layout.table, files)))
    }

    pub(crate) fn shape(&self, table: &Table) -> Shape {
        let files = self.survey.layouts.get(&table.name).into_iter().flat_map(|layout| &layout.files);
        Shape { columns: table.columns.clone(), files: files.map(|&file| self.entries[file as usize].name()).collect() }
    }

    pub(crate) fn has_empty_file(&self) -> bool {
        self.survey.has_empty_file
    }

    pub(crate) fn is_current(&self) -> bool {
        list(&self.config.path).is_ok_and(|now| now == self.entries)
    }

    fn scan<'a>(
        &'a self,
        is_wanted: &dyn Fn(&TableName) -> bool,
        stop: &Signal,
        mut visit: impl FnMut(&'a Layout, &Record, Place) -> Result<()>,
    ) -> Result<()> {
        let layouts: BTreeMap<_, _> = self.survey.layouts.iter().filter(|(name, _)| is_wanted(name)).collect();
        for file in layouts.values().flat_map(|layout| layout.files.iter().copied()).collect::<BTreeSet<_>>() {
            let entry = &self.entries[file as usize];
            let digest = scan(entry, &self.config, stop, &mut |record| match layouts.get(&&*record.table) {
                Some(layout) if !layout.skips(record) => visit(layout, record, Place { file, line: record.line }),
                _ => Ok(()),
            });
            if digest.map_err(|error| excuse(error, &self.config, &self.entries))? != self.survey.digests[file as usize]
            {
                return Err(entry.changed());
            }
        }
        Ok(())
    }

    /// Reads a cell of an earlier event again, since holding such values would take as much memory as the file.
    fn recall(&self, Event { place, extent }: Event, column: &str, events: &mut Events) -> Result<Cell<'static>> {
        let (entry, mut bytes) = (&self.entries[place.file as usize], vec![0; extent.len as usize]);
        let read = File::open(&entry.path).and_then(|file| file.read_exact_at(&mut bytes, extent.offset));
        let line = str::from_utf8(&bytes).ok().filter(|line| read.is_ok() && json::hash(line) == extent.hash);
        let table = TableName::default();
        let event = events.read(Object::parse(line.ok_or_else(|| entry.changed())?)?, &table)?;
        Ok(match event.into_iter().flat_map(|event| event.after).find(|(name, _)| name == column) {
            Some((_, Cell::Value(form, text))) => Cell::Value(form, text.into_owned().into()),
            _ => Cell::Null,
        })
    }
}

/// A fault in a file that has changed since may be only that it was half written.
fn excuse(error: Error, config: &Config, entries: &[Entry]) -> Error {
    let now = list(&config.path).unwrap_or_default();
    match entries.iter().find(|entry| !now.contains(entry)) {
        Some(entry) if error.next == Next::Stop => Error::new(Next::Retry, format!("{error} ({})", entry.changed())),
        _ => error,
    }
}
