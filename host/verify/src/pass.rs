//! One comparison of some tables, all at one commit of the source.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tailrace_core::{Audit, Changes, Result, Signal, Spoiled, Table, TableName};
use tailrace_engine::{Case, Course, Rehearsal};
use tailrace_sql::Inspector;

use crate::overlay::Overlay;
use crate::tally::{Hasher, Suspects, Tallies};
use crate::{Subject, Verdict};

pub enum Outcome {
    Settled(Verdict),
    /// These ranges differ, and their rows have yet to be seen.
    Suspect(Suspects),
    /// The target's tables or columns are not the expected ones.
    Misfit(String),
    /// It waits for a copy.
    Behind(String),
    Altered,
}

pub struct Pass<'a> {
    pub subject: &'a dyn Subject,
    pub hasher: &'a Hasher,
    /// By origin, the ranges whose rows to keep.
    pub suspects: &'a BTreeMap<TableName, Suspects>,
    pub stop: &'a Signal,
}

/// A source table whose part of the target has been read.
struct Halfway<'a> {
    table: Arc<Table>,
    course: Course<'a>,
    found: Tallies<'a>,
}

/// Says what the quarantine holds of a source table, if anything.
fn quarantined(table: &TableName, cases: &[Case]) -> Option<String> {
    let mut cases = cases.iter().filter(|case| case.origin.table == *table);
    let Case { row, cause, .. } = cases.next()?;
    let others = Some(cases.count()).filter(|&others| others > 0).map(|others| format!(", with {others} more"));
    Some(format!("{row} is in quarantine{} ({cause}); see `tailrace quarantine list`", others.unwrap_or_default()))
}

impl<'a> Pass<'a> {
    pub fn run(&self, is_wanted: &dyn Fn(&TableName) -> bool) -> Result<Vec<(TableName, Outcome)>> {
        let mut audit = self.subject.audit(is_wanted)?;
        let held_back = |(table, cause)| (table, Outcome::Settled(Verdict::HeldBack(cause)));
        let mut outcomes: Vec<_> = audit.obstacles().into_iter().map(held_back).collect();
        if audit.tables().is_empty() {
            return Ok(outcomes);
        }
        // All of the target comes first, so that the pipeline has it back soon.
        let (mut target, position) = self.await_target(&mut *audit)?;
        let states = self.subject.earlier_states()?;
        let stages = self.subject.transforms().iter().zip(states.iter().chain([&target.state]));
        let stages = stages.map(|(transforms, state)| Rehearsal::new(transforms, self.subject.selected(), state));
        let (stages, damaged) = (stages.collect::<Result<Vec<_>>>()?, target.damaged()?);
        let cases = states.iter().chain([&target.state]).map(tailrace_engine::cases);
        let (cases, mut halfway) = (cases.collect::<Result<Vec<_>>>()?.concat(), Vec::new());
        for table in audit.tables() {
            if let Some(cause) = quarantined(&table.name, &cases) {
                outcomes.push(held_back((table.name.clone(), cause)));
                continue;
            }
            match self.read_target(&table, &stages, &damaged, &mut target)? {
                Ok(read) => halfway.push(read),
                Err(outcome) => outcomes.push((table.name.clone(), outcome)),
            }
        }
        drop(target);

        let changes = audit.changes(position)?.into_iter();
        let mut changes: BTreeMap<_, _> = changes.map(|changes| (changes.table.name.clone(), changes)).collect();
        for read in halfway {
            let name = read.table.name.clone();
            let outcome = self.read_source(read, changes.remove(&name), &mut *audit)?;
            outcomes.push((name, outcome));
        }
        Ok(outcomes)
    }

    /// The target at a commit that is not before the snapshot, and that commit's position.
    fn await_target(&self, audit: &mut dyn Audit) -> Result<(Inspector, u64)> {
        self.subject.prompt(audit.position())?;
        let mut pause = Signal::TICK / 2;
        loop {
            if let Some(target) = self.subject.target()?.filter(|target| !target.is_torn) {
                let reach = tailrace_engine::reach(&target.state)?;
                // A position beyond the log is from before the source was restored.
                if reach.surveyed >= audit.position() && reach.position <= audit.log_end()? {
                    return Ok((target, reach.position));
                }
            }
            self.subject.check_progress()?;
            self.stop.sleep(pause)?;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    fn read_target(
        &self,
        table: &Arc<Table>,
        stages: &[Rehearsal<'a>],
        damaged: &[Spoiled],
        target: &mut Inspector,
    ) -> Result<Result<Halfway<'a>, Outcome>> {
        let (origin, differs) = (&table.origin, |line| Ok(Err(Outcome::Settled(Verdict::Differs(vec![line])))));
        if let Some(lag) = stages.iter().filter_map(|stage| stage.lag(origin)).find(|lag| lag.needs_user) {
            return Ok(Err(Outcome::Settled(Verdict::HeldBack(lag.message))));
        }
        if let Some(lag) = stages.last().and_then(|stage| stage.lag(origin)) {
            return Ok(Err(Outcome::Behind(lag.message)));
        }
        if target.is_copying(&origin.table) {
            return Ok(Err(Outcome::Behind(format!("the copy of {} has yet to be handed over", origin.table))));
        }
        if let Some(damage) = damaged.iter().find(|damage| damage.origin.table == origin.table) {
            return differs(damage.cause.clone());
        }
        let course = Course::begin(stages, table)?;
        if let Some(misfit) = target.misfit(&origin.table, &course.outputs) {
            return Ok(Err(Outcome::Misfit(misfit)));
        }
        let mut found = Tallies::new(self.hasher, self.suspects.get(&origin.table));
        for output in &course.outputs {
            if !target.scan(output, |rows| self.stop.check().map(|()| found.add(&rows)))? {
                return differs(format!("a column of {} has another type in the target", output.name));
            }
        }
        Ok(Ok(Halfway { table: table.clone(), course, found }))
    }

    fn read_source(&self, mut read: Halfway, changes: Option<Changes>, audit: &mut dyn Audit) -> Result<Outcome> {
        let suspects = self.suspects.get(&read.table.name);
        let (mut expected, mut overlay) = (Tallies::new(self.hasher, suspects), Overlay::new(changes));
        let mut add =
            |rows| read.course.transform(rows).map(|outputs| outputs.iter().for_each(|rows| expected.add(rows)));
        let added = match audit.read(&read.table.name, &mut |rows| add(overlay.untouched(rows)?)) {
            Ok(false) => return Ok(Outcome::Altered),
            outcome => outcome.and_then(|_| overlay.finish()?.into_iter().try_for_each(add)),
        };
        match added {
            Err(error) if error.sequence().is_some() => {
                let cause = format!("a row of the source cannot be transformed: {error}");
                return Ok(Outcome::Settled(Verdict::HeldBack(cause)));
            }
            added => added?,
        }
        let differing = expected.differing(&read.found);
        Ok(match suspects {
            _ if differing.is_empty() => Outcome::Settled(Verdict::Equal(expected.rows())),
            None => Outcome::Suspect(expected.choose(differing, &read.found)),
            Some(_) => Outcome::Settled(Verdict::Differs(expected.explain(&differing, &read.found))),
        })
    }
}
