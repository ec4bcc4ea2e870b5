//! Keeps a cycle's changes until they are committed: in memory, and beyond a limit in a file that has no name.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use tailrace_core::{Changes, Op, Result, Table, fatal, transient};

use crate::Options;

/// What is known of a batch without reading it.
#[derive(Clone)]
pub struct Batch {
    pub table: Arc<Table>,
    pub is_copy: bool,
    pub rows: usize,
    bytes: usize,
    slot: usize,
}

enum Slot {
    Memory(Changes),
    Disk(u64),
}

pub struct Spool {
    folder: PathBuf,
    limit: usize,
    slots: Vec<Slot>,
    /// The slots before this are all on disk.
    first_in_memory: usize,
    in_memory: usize,
    file: Option<File>,
    pub spilt_bytes: u64,
}

impl Spool {
    pub fn new(options: &Options) -> Self {
        let (folder, limit) = (options.spill_folder.clone(), options.memory_bytes);
        Self { folder, limit, slots: Vec::new(), first_in_memory: 0, in_memory: 0, file: None, spilt_bytes: 0 }
    }

    pub fn push(&mut self, changes: Changes) -> Result<Batch> {
        let is_copy = changes.ops.iter().all(|&op| op == Op::Read);
        let batch = Batch {
            table: changes.table.clone(),
            is_copy,
            rows: changes.len(),
            bytes: changes.bytes(),
            slot: self.slots.len(),
        };
        self.slots.push(Slot::Memory(changes));
        self.in_memory += batch.bytes;
        // Once some have gone all go, which leaves the memory to the runs that are read back.
        if self.in_memory > self.limit || self.file.is_some() {
            self.spill()?;
        }
        Ok(batch)
    }

    fn spill(&mut self) -> Result<()> {
        let (folder, remedy) = (self.folder.display(), "free some space, or set the target's `spill_path`");
        if self.file.is_none() {
            log::info!("this cycle is over `memory_bytes` ({} MB), and spills to {folder}", self.limit >> 20);
        }
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok);
        let file = self.file.insert(file.map_err(|error| fatal!("cannot spill to {folder}: {error}; {remedy}"))?);
        for slot in &mut self.slots[self.first_in_memory..] {
            if let Slot::Memory(changes) = std::mem::replace(slot, Slot::Disk(self.spilt_bytes)) {
                let failed = |error: &dyn std::error::Error| transient!("cannot spill to {folder}: {error}; {remedy}");
                file.seek(SeekFrom::End(0)).map_err(|error| failed(&error))?;
                changes.pack(&mut *file).map_err(|error| failed(&error))?;
                self.spilt_bytes = file.stream_position().map_err(|error| failed(&error))?;
            }
        }
        (self.first_in_memory, self.in_memory) = (self.slots.len(), 0);
        Ok(())
    }

    pub fn load(&self, batch: &Batch) -> Result<Changes> {
        match (&self.slots[batch.slot], self.file.as_ref()) {
            (Slot::Memory(changes), _) => Ok(changes.clone()),
            (Slot::Disk(offset), file) => {
                let mut file = file.expect("a slot on disk has a file");
                file.seek(SeekFrom::Start(*offset)).map_err(|error| transient!("cannot read the spill: {error}"))?;
                Changes::unpack(batch.table.clone(), std::io::BufReader::new(file))
            }
        }
    }

    /// Parts one table's batches into *runs*, each of one shape and of no more than memory allows.
    pub fn runs<'a>(&self, mut batches: &'a [Batch]) -> Vec<&'a [Batch]> {
        let mut runs = Vec::new();
        while let Some(first) = batches.first() {
            let mut bytes = 0;
            let fits = |batch: &&Batch| {
                bytes += batch.bytes;
                (batch.is_copy, &batch.table) == (first.is_copy, &first.table) && bytes <= self.limit
            };
            let (run, rest) = batches.split_at(batches.iter().take_while(fits).count().max(1));
            runs.push(run);
            batches = rest;
        }
        runs
    }
}
