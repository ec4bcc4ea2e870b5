//! Finds the rows that a target refuses. A set-wise statement does not say, so halves of the run are tried until one key
//! is left. It is a rehearsal: the transaction is rolled back afterwards.

use std::hash::BuildHasher;

use tailrace_core::{Changes, Keys, MOST_REJECTED, Op, Result, Sieve, TableName};

use crate::Client;
use crate::layout::Mode;
use crate::rejection::cause_of;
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

/// The search in one table.
#[derive(Default)]
struct Search {
    culprits: Vec<Culprit>,
    /// The changes that have gone in, if they are to go in again after each rollback.
    accepted: Option<Vec<Changes>>,
}

impl Writer<'_> {
    /// Whether finding more would be of no use to the stage.
    pub fn has_enough(&self, culprits: &[Culprit]) -> bool {
        culprits.len() > if self.options.finds_all_rejected { MOST_REJECTED } else { 0 }
    }

    /// The last of `works` has failed, and the transaction is back where it was before the first.
    pub fn find_culprits(&mut self, works: &mut [Work]) -> Result<Vec<Culprit>> {
        let Some((failed, earlier)) = works.split_last_mut() else { return Ok(Vec::new()) };
        for work in earlier.iter_mut().take(if self.client.has_savepoints() { usize::MAX } else { 0 }) {
            if let Err(Halt::Failed(error)) = self.apply(work) {
                return Err(error);
            }
        }
        let culprits = self.search(failed, Search::default())?;
        if !culprits.is_empty() || self.client.has_savepoints() {
            return Ok(culprits);
        }
        // Two rows may clash only with each other, and a rollback took out the first before the second was tried.
        Mark.undo(self.client)?;
        self.search(failed, Search { accepted: Some(Vec::new()), ..Search::default() })
    }

    /// A deferred constraint would fail the commit, and name no row. If one does not hold, all goes back to `mark` and
    /// is tried set-wise, with `ordered` among `works`, while the constraints are checked at once.
    pub fn check_deferred(
        &mut self,
        mark: Mark,
        works: &mut Vec<Work>,
        ordered: &mut Vec<Work>,
    ) -> Result<Vec<Culprit>, Halt> {
        const AT_ONCE: &str = "SET CONSTRAINTS ALL IMMEDIATE";
        let has_users = works.iter().chain(&*ordered).any(|work| work.landed.layout().is_users);
        if !has_users || !self.client.has_savepoints() || self.journal.is_some() {
            return Ok(Vec::new());
        }
        let error = match self.client.execute(AT_ONCE) {
            Err(error) if error.is_rejection => error,
            outcome => return Ok(outcome.map(|_| Vec::new())?),
        };
        mark.undo(self.client)?;
        self.client.execute(AT_ONCE)?;
        works.append(ordered);
        for work in works.chunks_mut(1) {
            let mark = Mark::set(self.client)?;
            match self.apply(&mut work[0]) {
                Err(Halt::Failed(error)) if error.is_rejection => mark.undo(self.client)?,
                outcome => {
                    outcome.and_then(|()| Ok(mark.keep(self.client)?))?;
                    continue;
                }
            }
            return Some(self.find_culprits(work)?).filter(|culprits| !culprits.is_empty()).ok_or(error.into());
        }
        Err(error.into())
    }

    fn search(&mut self, work: &mut Work, mut search: Search) -> Result<Vec<Culprit>> {
        for batches in self.spool.runs(&work.batches.clone()) {
            let mut sieve = Sieve::default();
            search.culprits.iter().for_each(|culprit| sieve.hold(culprit.key.clone(), 0, 0));
            let run = self.read(batches)?.iter().map(|batch| Ok(sieve.sift(batch)?.passed)).collect::<Result<_>>()?;
            around_truncates(run)?.into_iter().try_for_each(|part| self.bisect(work, part, 0, &mut search))?;
        }
        Ok(search.culprits)
    }

    /// Leaves the run applied, or else returns the cause of its rejection, if there is one.
    fn rehearse(
        &mut self,
        work: &mut Work,
        run: &[Changes],
        search: &mut Search,
    ) -> Result<Result<(), Option<String>>> {
        let mark = Mark::set(self.client)?;
        let cause = match self.apply_run(work, run.to_vec(), false) {
            Ok(()) => {
                search.accepted.iter_mut().for_each(|accepted| accepted.extend_from_slice(run));
                return mark.keep(self.client).map(Ok);
            }
            Err(Halt::Failed(error)) if !error.is_rejection || run[0].ops[0] == Op::Truncate => return Err(error),
            Err(Halt::Failed(error)) => Some(cause_of(&error, &work.landed)),
            // Halving may have parted a row from the change that gave it its key.
            Err(Halt::Lacks(_)) => None,
        };
        mark.undo(self.client)?;
        let accepted = search.accepted.as_deref().unwrap_or_default();
        for alike in accepted.chunk_by(|a, b| a.table == b.table) {
            for part in around_truncates(alike.to_vec())? {
                if let Err(Halt::Failed(error)) = self.apply_run(work, part, false) {
                    return Err(error);
                }
            }
        }
        Ok(Err(cause))
    }

    fn bisect(&mut self, work: &mut Work, run: Vec<Changes>, depth: u64, search: &mut Search) -> Result<()> {
        if run.is_empty() || self.has_enough(&search.culprits) {
            return Ok(());
        }
        let Err(cause) = self.rehearse(work, &run, search)? else { return Ok(()) };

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
            if let Some((key, cause)) = first.zip(cause) {
                let (since, cause) = self.first_rejected(work, &run, cause, search)?;
                search.culprits.push(Culprit { table: work.landed.source.clone(), key, since, cause });
            }
            return Ok(());
        }
        drop(run);
        halves.into_iter().try_for_each(|half| self.bisect(work, half, depth + 1, search))
    }

    /// The `sequence` at which one key's changes are rejected, and why. A mirror takes only their net effect, but any
    /// other table can have those before it.
    fn first_rejected(
        &mut self,
        work: &mut Work,
        run: &[Changes],
        mut cause: String,
        search: &mut Search,
    ) -> Result<(u64, String)> {
        let sequence =
            |batch: &Changes, row: usize| batch.stamps[row + usize::from(batch.ops[row].leads_update())].sequence;
        let mut sequences: Vec<_> =
            run.iter().flat_map(|batch| (0..batch.len()).map(|row| sequence(batch, row))).collect();
        sequences.dedup();
        let (mut low, mut high) = (0, if work.landed.layout().mode == Mode::Mirror { 0 } else { sequences.len() - 1 });
        while low < high {
            let middle = low.midpoint(high);
            // Without savepoints, what went in before may be gone.
            let from = if self.client.has_savepoints() || search.accepted.is_some() { low } else { 0 };
            let part = run.iter().map(|batch| {
                let is_tried = |&row: &usize| (sequences[from]..=sequences[middle]).contains(&sequence(batch, row));
                batch.take((0..batch.len()).filter(is_tried).map(|row| row as u32).collect())
            });
            let mut part = part.collect::<Result<Vec<_>>>()?;
            part.retain(|batch| !batch.is_empty());
            if from < low {
                Mark.undo(self.client)?;
            }
            match if part.is_empty() { Ok(()) } else { self.rehearse(work, &part, search)? } {
                Err(Some(earlier)) => (high, cause) = (middle, earlier),
                _ => low = middle + 1,
            }
        }
        Ok((sequences[low], cause))
    }
}
