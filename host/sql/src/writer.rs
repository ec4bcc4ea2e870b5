//! Applies tables' changes in the open transaction, a run at a time: coalesce, stage, apply.

use std::time::Instant;

use tailrace_core::{Changes, Error, Op, Origin, Result, Spoiled, Table};

use crate::apply::Applier;
use crate::chronicle::{Effect, Manner, chronicle};
use crate::coalesce::Orphan;
use crate::journal::Journal;
use crate::landing::Landed;
use crate::layout::Mode;
use crate::ledger::Ledger;
use crate::rejection::name_column;
use crate::rows::Rows;
use crate::spool::{Batch, Spool};
use crate::staging::{Chunks, Stager, whole_rows};
use crate::statistics::Figures;
use crate::{Client, Options};

/// One table's changes, in order. `landed` is a copy, whose clock counts once they are committed.
pub struct Work {
    pub origin: Origin,
    pub landed: Landed,
    pub batches: Vec<Batch>,
}

/// Why the transaction must be rolled back.
pub enum Halt {
    /// An update needs a row that the target lacks.
    Lacks(Box<Spoiled>),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Work {
    pub fn lacks_row(&self) -> Halt {
        Halt::Lacks(lack_of_row(&self.origin, &self.landed).into())
    }
}

pub fn lack_of_row(origin: &Origin, landed: &Landed) -> Spoiled {
    Spoiled::for_lack_of_cells(origin, &format!("a row that is new to {}", landed.name))
}

pub struct Writer<'a> {
    pub client: &'a mut dyn Client,
    pub ledger: &'a mut Ledger,
    pub options: &'a Options,
    pub spool: &'a Spool,
    pub figures: &'a mut Figures,
    /// With one, the steps for live tables are noted there and not run.
    pub journal: Option<&'a mut Journal>,
}

impl Writer<'_> {
    pub fn apply(&mut self, work: &mut Work) -> Result<(), Halt> {
        let (surprises, mut last_commit) = ((self.figures.existing, self.figures.missing), None);
        for batches in self.spool.runs(&work.batches.clone()) {
            let table = &batches[0].table;
            // A copy's rows replace none, and need no coalescing.
            if batches[0].is_copy && work.landed.shadow.is_some() && self.goes_straight(&work.landed, table) {
                let spool = self.spool;
                let chunks = batches
                    .iter()
                    .map(|batch| Ok(spool.load(batch)?.columns.into_iter().map(|cells| cells.values).collect()));
                self.load(&work.landed, table, Box::new(chunks))?;
                self.figures.rows += batches.iter().map(|batch| batch.rows as u64).sum::<u64>();
                continue;
            }
            let run = self.read(batches)?;
            for part in if work.landed.layout().mode == Mode::Mirror { vec![run] } else { around_truncates(run)? } {
                let commits = || part.iter().flat_map(|batch| &batch.stamps).map(|stamp| stamp.committed_at);
                let is_sequel = std::mem::replace(&mut last_commit, commits().next_back()) == commits().next();
                self.apply_run(work, part, is_sequel)?;
            }
        }
        // The log is replayed over a copy whose rows may be newer.
        if work.landed.shadow.is_some() {
            (self.figures.existing, self.figures.missing) = surprises;
        }
        Ok(())
    }

    pub fn read(&mut self, batches: &[Batch]) -> Result<Vec<Changes>> {
        let (started, run) = (Instant::now(), batches.iter().map(|batch| self.spool.load(batch)).collect());
        self.figures.coalesce += started.elapsed();
        run
    }

    /// Whether new rows can be spared the way through a staging table.
    fn goes_straight(&self, landed: &Landed, table: &Table) -> bool {
        let rows = Rows::new(self.client.dialect(), landed, table);
        rows.all().all(|column| rows.is_native(column))
            && landed.layout().source.is_none()
            && self.options.of(table).sort.is_empty()
    }

    fn load(&mut self, landed: &Landed, table: &Table, mut chunks: Chunks) -> Result<()> {
        let (started, fields) = (Instant::now(), Rows::new(self.client.dialect(), landed, table).fields());
        self.client.load(landed.place(), &fields, &mut chunks)?;
        self.figures.apply += started.elapsed();
        Ok(())
    }

    pub fn apply_run(&mut self, work: &mut Work, run: Vec<Changes>, is_sequel: bool) -> Result<(), Halt> {
        let (started, table, layout) = (Instant::now(), run[0].table.clone(), work.landed.layout().clone());
        let is_live = work.landed.shadow.is_none();
        let is_updated =
            is_live && table.identity.is_key() && (layout.is_users || self.client.dialect().prefers_updates());
        let manner = match layout.mode {
            Mode::SoftDelete => Manner::Merge,
            Mode::Mirror if is_updated => Manner::Merge,
            _ => Manner::Insert,
        };
        let mut effect = match !is_live && run.iter().all(|batch| batch.ops.iter().all(|&op| op == Op::Read)) {
            true => Effect::of_copy(run),
            false => chronicle(run, layout.mode, manner, &mut work.landed.clock)
                .map_err(|Orphan(row)| Halt::Lacks(Spoiled::for_lack_of_cells(&work.origin, &row).into()))?,
        };
        self.figures.rows += effect.rows();
        if is_live && layout.mode != Mode::Append && self.client.dialect().prefers_updates() {
            effect.sort_by_key();
        }
        let is_durable = self.journal.is_some() && is_live;
        let goes_straight = !is_durable && self.goes_straight(&work.landed, &table);
        let new_rows =
            if is_updated && goes_straight && layout.is_plain() { effect.take_new_rows() } else { Vec::new() };
        self.figures.coalesce += started.elapsed();

        let (started, is_analysed) =
            (Instant::now(), Rows::new(self.client.dialect(), &work.landed, &table).lookup().is_none());
        let staged = Stager { client: self.client, ledger: self.ledger, is_durable, is_analysed }
            .stage(&effect, goes_straight)
            .map_err(|error| name_column(error, &table))?;
        let (rows, options) = (Rows::new(self.client.dialect(), &work.landed, &table), self.options.of(&table));
        let steps = Applier { rows, effect: &effect, options: &options, is_sequel }.steps(&staged);
        self.figures.stage += started.elapsed();
        if let Some(journal) = self.journal.as_mut().filter(|_| is_durable) {
            journal.note(lack_of_row(&work.origin, &work.landed), steps, staged.tables());
            return Ok(());
        }

        let started = Instant::now();
        for step in steps {
            if !step.run(self.client, self.figures)? {
                return Err(work.lacks_row());
            }
        }
        staged.tables().try_for_each(|table| self.client.execute(&self.client.dialect().clear(table)).map(drop))?;
        self.figures.apply += started.elapsed();
        let Effect { run, net, .. } = &effect;
        let (added, mosaics) = if staged.added.is_none() && new_rows.is_empty() {
            (&net.added, &net.mosaics[..])
        } else {
            (&new_rows, &[][..])
        };
        if !(added.is_empty() && mosaics.is_empty()) {
            self.load(&work.landed, &table, whole_rows(run, (added, mosaics), |_, _| ()))?;
        }
        Ok(())
    }
}

/// Parts a run so that each truncate is one of its own.
pub fn around_truncates(run: Vec<Changes>) -> Result<Vec<Vec<Changes>>> {
    let mut parts = vec![Vec::new()];
    for batch in run {
        let rows = Vec::from_iter(0..batch.len() as u32);
        let is_truncate = |row: &u32| batch.ops[*row as usize] == Op::Truncate;
        for rows in rows.chunk_by(|a, b| !is_truncate(a) && !is_truncate(b)) {
            let piece = if rows.len() == batch.len() { batch.clone() } else { batch.take(rows.into())? };
            match parts.last_mut().filter(|_| !is_truncate(&rows[0])) {
                Some(part) => part.push(piece),
                None => parts.extend([vec![piece], Vec::new()]),
            }
        }
    }
    parts.retain(|part| !part.is_empty());
    Ok(parts)
}
