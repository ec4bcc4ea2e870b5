//! The first pass: which tables the files have, with which columns and types.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::{Column, Identity, Origin, Result, Signal, Table, TableName, Type, fatal, nearest};
use xxhash_rust::xxh3::xxh3_64;

use crate::folder::{Entry, Format};
use crate::infer::Guess;
use crate::layout::{Layout, Names};
use crate::logical::Schema;
use crate::record::{Cell, Kind, Record, scan};
use crate::{Config, MOST_COLUMNS, MOST_TABLES, Settings};

pub struct Survey {
    pub layouts: BTreeMap<TableName, Layout>,
    /// Each file's.
    pub digests: Vec<u128>,
    pub warnings: Vec<String>,
    /// Only then do the shapes that it was given matter.
    pub has_empty_file: bool,
}

/// A table as it was last copied, which a file that has been emptied no longer shows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub columns: Vec<Column>,
    /// Their names.
    pub files: Vec<String>,
}

pub type Shapes = BTreeMap<TableName, Shape>;

#[derive(Default)]
struct Sketch {
    settings: Settings,
    is_of_events: bool,
    files: Vec<u32>,
    records: u64,
    names: Names,
    columns: Vec<Evidence>,
    last_schema: Option<Rc<Schema>>,
}

#[derive(Default)]
struct Evidence {
    /// By `types`, which overrules the rest.
    declared: Option<Type>,
    /// By the events' schemas.
    stated: Option<Type>,
    guess: Guess,
}

pub fn survey(config: &Config, entries: &[Entry], shapes: &Shapes, stop: &Signal) -> Result<Survey> {
    // A table that is not selected has no sketch.
    let mut sketches = BTreeMap::<TableName, Option<Sketch>>::new();
    let (mut digests, mut warnings, mut empty_files) = (Vec::new(), Vec::new(), Vec::new());
    for (entry, file) in entries.iter().zip(0..) {
        let mut is_empty = true;
        digests.push(scan(entry, config, stop, &mut |record| {
            is_empty = false;
            let sketch = match sketches.get_mut(&*record.table) {
                Some(sketch) => sketch,
                None => {
                    if sketches.len() == MOST_TABLES {
                        return Err(record.blame(entry, fatal!("the files have over {MOST_TABLES} tables")));
                    }
                    sketches.entry(record.table.clone().into_owned()).or_insert(Sketch::new(
                        config,
                        &record.table,
                        record.is_event(),
                    ))
                }
            };
            let seen = sketch.as_mut().map_or(Ok(()), |sketch| sketch.see(record, file, entries));
            seen.map_err(|error| record.blame(entry, error))
        })?);
        empty_files.extend(is_empty.then_some((entry, file)));
    }
    for &(entry, file) in &empty_files {
        let (own, path) = (entry.table(), entry.path.display());
        for (name, shape) in shapes.iter().filter(|(name, shape)| **name == own || shape.files.contains(&entry.name()))
        {
            if !sketches.contains_key(name) {
                let sketch = Sketch::new(config, name, false).map(|sketch| sketch.emptied(shape, file));
                sketches.insert(name.clone(), sketch.transpose()?);
            }
        }
        if !config.selects(&own) {
            sketches.entry(own).or_insert(None);
        } else if entry.format != Format::JsonLines && !shapes.contains_key(&own) {
            return Err(fatal!("{path}:1: the file is empty; its first line must name the columns"));
        }
        warnings.push(format!("{path} has no rows"));
    }
    check_names(config, &sketches)?;
    let selected = sketches.into_iter().filter_map(|(name, sketch)| Some((name, sketch?)));
    let layouts = selected.map(|(name, sketch)| Ok((name.clone(), sketch.finish(name, entries, &mut warnings)?)));
    Ok(Survey { layouts: layouts.collect::<Result<_>>()?, digests, warnings, has_empty_file: !empty_files.is_empty() })
}

fn check_names(config: &Config, sketches: &BTreeMap<TableName, Option<Sketch>>) -> Result<()> {
    let known: Vec<_> = sketches.keys().map(TableName::to_string).collect();
    let selected: Vec<_> = sketches.iter().filter(|(_, it)| it.is_some()).map(|(name, _)| name.to_string()).collect();
    if known.is_empty() {
        return Err(fatal!("{} has no rows", config.path.display()));
    }
    if let Some(pattern) = config.tables.unmatched(&known).next() {
        return Err(fatal!("no table matches {pattern} in the source's `tables`{}", nearest(pattern, &known)));
    }
    // A mistyped exclusion would let the table through.
    if let Some(name) = config.exclude.unmatched(&known).find(|pattern| !pattern.contains(['*', '?'])) {
        return Err(fatal!("no table matches {name} in the source's `exclude`{}", nearest(name, &known)));
    }
    if let Some(table) = config.settings.keys().find(|table| !selected.contains(table)) {
        return Err(fatal!("[tables.{table:?}] is not a captured table{}", nearest(table, &selected)));
    }
    if selected.is_empty() {
        return Err(fatal!("the source's `tables` and `exclude` leave no table to capture"));
    }
    Ok(())
}

impl Sketch {
    fn new(config: &Config, table: &TableName, is_of_events: bool) -> Option<Self> {
        let settings = config.settings.get(&table.to_string()).cloned().unwrap_or_default();
        config.selects(table).then(|| Self { settings, is_of_events, ..Self::default() })
    }

    fn emptied(mut self, shape: &Shape, file: u32) -> Result<Self> {
        for (guess, column) in shape.columns.iter().enumerate() {
            self.column(&column.name, guess)?.stated = Some(column.ty);
        }
        Ok(Self { files: vec![file], ..self })
    }

    fn see(&mut self, record: &Record, file: u32, entries: &[Entry]) -> Result<()> {
        self.records += u64::from(record.kind != Kind::Header);
        match self.files.last() {
            Some(&last) if last == file => {}
            Some(&last) if !self.is_of_events || !record.is_event() => {
                let other = entries[last as usize].path.display();
                return Err(fatal!("{other} has the table {} too; rename one of the files", record.table));
            }
            _ => self.files.push(file),
        }
        if let Some(schema) = &record.schema
            && self.last_schema.replace(schema.clone()).is_none_or(|last| !Rc::ptr_eq(&last, schema))
        {
            self.see_schema(schema)?;
        }
        for image in [&record.after].into_iter().chain(&record.before) {
            for (guess, (name, cell)) in image.iter().enumerate() {
                if let (Evidence { declared: None, stated: None, guess }, Cell::Value(form, text)) =
                    (self.column(name, guess)?, cell)
                {
                    guess.see(*form, text, record.line);
                }
            }
        }
        Ok(())
    }

    fn see_schema(&mut self, schema: &Schema) -> Result<()> {
        for (guess, field) in schema.0.iter().enumerate() {
            let (column, new) = (self.column(&field.name, guess)?, field.ty);
            column.stated = match column.stated {
                Some(old) if new.widens_to(old) => Some(old),
                Some(old) if !old.widens_to(new) && column.declared.is_none() => {
                    return Err(fatal!("column {} was {old} and is now {new}; give it one in `types`", field.name));
                }
                _ => Some(new),
            };
        }
        Ok(())
    }

    fn column(&mut self, name: &str, guess: usize) -> Result<&mut Evidence> {
        let index = match self.names.find(name, guess) {
            Some(index) => index,
            None if name.is_empty() || name.contains('\0') => return Err(fatal!("field {} needs a name", guess + 1)),
            None if self.columns.len() == MOST_COLUMNS => {
                return Err(fatal!("the rows so far have over {MOST_COLUMNS} columns; nest those that vary in one"));
            }
            None => {
                self.columns.push(Evidence { declared: self.settings.types.get(name).copied(), ..Evidence::default() });
                self.names.add(name)
            }
        };
        Ok(&mut self.columns[index])
    }

    fn finish(self, name: TableName, entries: &[Entry], warnings: &mut Vec<String>) -> Result<Layout> {
        let (names, path) = (self.names.all(), entries[self.files[0] as usize].path.display());
        if names.is_empty() {
            return Err(fatal!("{path}: no row of {name} has a column; add one, or `exclude` the table"));
        }
        let index = |setting: &str, column: &String| {
            let unknown =
                || fatal!("`{setting}` names {column}, which is not a column of {name}{}", nearest(column, names));
            self.names.find(column, 0).ok_or_else(unknown)
        };
        self.settings.types.keys().try_for_each(|column| index("types", column).map(drop))?;
        let key = self.settings.key.iter().flatten().map(|column| index("key", column)).collect::<Result<Vec<_>>>()?;
        if BTreeSet::from_iter(&key).len() < key.len() {
            return Err(fatal!("the `key` of {name} names a column twice"));
        }
        let (mut columns, mut ids) = (Vec::new(), BTreeSet::new());
        for (column, evidence) in names.iter().zip(&self.columns) {
            let ambiguous = |line| {
                fatal!(
                    "{path}:{line}: column {column} has a number with a comma, which may mark decimals or thousands; \
                     write numbers with a point and no other separator, or make the column text in `types`"
                )
            };
            let guessed = || evidence.guess.scalar(self.is_of_events).map(Type::from).map_err(ambiguous);
            let ty = evidence.declared.or(evidence.stated).map_or_else(guessed, Ok)?;
            warnings.extend(evidence.guess.stray.map(|line| {
                format!(
                    "{path}:{line}: column {column} is text, because this value is unlike those before it; correct it, \
                     or give the column a type in `types`"
                )
            }));
            // By its name and not its place, or a column that moves would look renamed.
            let id = ((xxh3_64(column.as_bytes()) >> 34) as u32..).find(|&id| ids.insert(id));
            columns.push(Column { name: column.clone(), ty, id });
        }
        let id = xxh3_64(name.quoted().as_bytes()) >> 1;
        let origin =
            Origin { connector: Origin::FILE_CONNECTOR.into(), database: String::new(), table: name, id, copy: 0 };
        let identity = if key.is_empty() { Identity::Multiset } else { Identity::Key(key) };
        let given = self.columns.iter().enumerate().filter(|(_, column)| column.declared.or(column.stated).is_some());
        Ok(Layout {
            table: Arc::new(Table::captured(origin, columns, identity)),
            is_of_events: self.is_of_events,
            is_key_given: self.settings.key.is_some(),
            given_types: given.map(|(index, _)| index).collect(),
            files: self.files,
            records: self.records,
            names: self.names,
        })
    }
}
