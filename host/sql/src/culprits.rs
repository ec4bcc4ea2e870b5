//! Finds the rows that a target refuses. A set-wise statement does not say, so halves of the run are tried until one key
//! is left. It is a rehearsal: the transaction is rolled back afterwards.

use std::hash::BuildHasher;

use tailrace_core::{Changes, Keys, Op, Result, Sieve, TableName};

use crate::Client;
use crate::writer::{Halt, Work, Writer, around_truncates};

/// A key whose changes cannot land, from the one with this `sequence` on.
pub struct Culprit {
    pub table: TableName,
    pub key: Vec<u8>,
    pub since: u64,
    pub cause: String,
}

/// A point in the open transaction to go back to. Without savepoints, that is always its start.
pub struct Mark;

impl Mark {
    pub fn set(client: &mut dyn Client) -> Result<Self> {
        if client.has_savepoints() { client.execute("SAVEPOINT mark").map(|_| Self) } else { Ok(Self) }
    }

    pub fn keep(self, client: &mut dyn Client) -> Result<()> {
        if client.has_savepoints() { client.execute("RELEASE SAVEPOINT mark").map(drop) } else { Ok(()) }
    }

    pub fn undo(self, client: &mut dyn Client) -> Result<()> {
        match client.has_savepoints() {
            true => client.execute("ROLLBACK TO SAVEPOINT mark").and_then(|_| self.keep(client)),
            false => client.execute("ROLLBACK").and_then(|_| client.execute("BEGIN")).map(drop),
        }
    }
}

impl Writer<'_> {
    /// The last of `works` has failed, and the transaction is back where it was before the first.
    pub fn find_culprits(&mut self, works: &mut [Work]) -> Result<Vec<Culprit>> {
        let (Some((failed, earlier)), mut culprits) = (works.split_last_mut(), Vec::new()) else {
            return Ok(Vec::new());
        };
        for work in earlier.iter_mut().take(if self.client.has_savepoints() { usize::MAX } else { 0 }) {
            if let Err(Halt::Failed(error)) = self.apply(work) {
                return Err(error);
            }
        }
        for batches in self.spool.runs(&failed.batches.clone()) {
            let mut sieve = Sieve::default();
            culprits.iter().for_each(|culprit: &Culprit| sieve.hold(culprit.key.clone(), 0, 0));
            let run = self.read(batches)?.iter().map(|batch| Ok(sieve.sift(batch)?.passed)).collect::<Result<_>>()?;
            around_truncates(run)?.into_iter().try_for_each(|part| self.bisect(failed, part, 0, &mut culprits))?;
        }
        Ok(culprits)
    }

    fn bisect(&mut self, work: &mut Work, run: Vec<Changes>, depth: u64, culprits: &mut Vec<Culprit>) -> Result<()> {
        if run.is_empty() || !(culprits.is_empty() || self.options.finds_all_rejected) {
            return Ok(());
        }
        let mark = Mark::set(self.client)?;
        let cause = match self.apply_run(work, run.clone(), false) {
            Ok(()) => return mark.keep(self.client),
            Err(Halt::Failed(error)) if !error.is_rejection || run[0].ops[0] == Op::Truncate => return Err(error),
            Err(Halt::Failed(error)) => Some(error.to_string()),
            // Halving may have parted a row from the change that gave it its key.
            Err(Halt::Lacks(_)) => None,
        };
        mark.undo(self.client)?;

        let (hasher, mut halves) = (foldhash::quality::FixedState::with_seed(depth), [Vec::new(), Vec::new()]);
        let (mut first, mut is_one_key) = (None, true);
        for batch in &run {
            let (keys, mut rows) = (Keys::of(batch), [Vec::new(), Vec::new()]);
            for (row, op) in batch.ops.iter().enumerate() {
                let key = keys.get(row + usize::from(op.leads_update()));
                rows[hasher.hash_one(&key) as usize % 2].push(row as u32);
                is_one_key &= *first.get_or_insert_with(|| key.clone()) == key;
            }
            for (half, rows) in halves.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
                half.push(batch.take(rows)?);
            }
        }
        if is_one_key {
            let table = work.landed.source.clone();
            culprits.extend(first.zip(cause).map(|(key, cause)| Culprit { table, key, since: 0, cause }));
            return Ok(());
        }
        drop(run);
        halves.into_iter().try_for_each(|half| self.bisect(work, half, depth + 1, culprits))
    }
}
