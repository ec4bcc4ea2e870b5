//! Finds every unmet prerequisite of some stages at once, and changes nothing.

mod entries;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailrace_core::{Finding, Next, Result, Severity, State, Table, TableName, nearest};
use tailrace_engine::{Rehearsal, Transform};
use tailrace_kafka::{Cluster, Depth, Role};

use crate::pipeline::Pipeline;
use crate::spec::StageName;

/// The same advice is given for no more tables than this.
const MOST_ADVISED: usize = 10;

/// Tables by their origin's name.
type Tables = BTreeMap<TableName, Vec<Arc<Table>>>;

#[derive(Default)]
pub struct Preflight {
    pub findings: Vec<Finding>,
    /// SQL for the source.
    pub fixes: Vec<String>,
    /// The source tables whose updates may lack large values.
    partial_updates: Vec<TableName>,
    pub roles: Vec<Role>,
    pub cluster: Option<Arc<Cluster>>,
    /// The messages of the problems that a retry may cure.
    passing: Vec<String>,
    /// The source or a stage shows that the pipeline has run before.
    has_begun: bool,
    /// A transform names a table that only a stage's state can show to exist.
    awaits_tables: bool,
}

impl Preflight {
    pub fn of(pipeline: &Pipeline, stages: &[StageName], depth: Depth) -> Result<Self> {
        let mut this = Self::default();
        this.cluster = this.note(pipeline.cluster())?.flatten();
        // Only the stages' states tell a mistake in the file from DDL since it was written, but they are slow to read.
        let (first, is_plain) = (this.findings.len(), pipeline.takes_new_tables());
        let mut tables = None;
        if is_plain {
            tables = this.check_flow(pipeline, stages, depth, &|_| State::default())?;
        }
        if !is_plain || this.awaits_tables || this.problems() > first {
            let (cluster, is_readable) = (this.cluster.clone(), first == 0);
            let state = |stage| {
                is_readable.then(|| pipeline.state(stage, cluster.as_deref()).ok()).flatten().unwrap_or_default()
            };
            this.findings.truncate(first);
            tables = this.check_flow(pipeline, stages, depth, &state)?;
        }

        let kafka = this.cluster.clone().map(|cluster| tailrace_kafka::Admin(cluster).check(&this.roles, depth));
        let target = stages.last().filter(|&&last| pipeline.log_written_by(last).is_none()).map(|_| {
            pipeline.check_target(&Vec::from_iter(tables.into_iter().flat_map(Tables::into_values).flatten()))
        });
        for findings in [kafka, target].into_iter().flatten() {
            let findings = this.note(findings)?;
            this.findings.extend(findings.into_iter().flatten());
        }
        if this.problems() > 0 && !this.has_begun {
            // The stream stage has nothing but Kafka to tell by.
            let has_state = |&stage: &StageName| {
                pipeline.state(stage, this.cluster.as_deref()).is_ok_and(|state| state != State::default())
            };
            this.has_begun = stages == [StageName::Stream] || stages.iter().any(has_state);
        }
        this.findings.dedup_by(|a, b| a.message == b.message);
        Ok(this)
    }

    /// Checks the source and the transforms, and returns the tables that come of them.
    fn check_flow(
        &mut self,
        pipeline: &Pipeline,
        stages: &[StageName],
        depth: Depth,
        state: &dyn Fn(StageName) -> State,
    ) -> Result<Option<Tables>> {
        let first = pipeline.stages()[0];
        let source = stages.contains(&first).then(|| pipeline.admin()?.check(&state(first)));
        // Without the source, a stage learns its tables only as they arrive.
        let mut tables: Option<Tables> = None;
        if let Some(report) = self.note(source.transpose())?.flatten() {
            self.findings.extend(report.findings);
            self.has_begun = report.has_begun;
            if depth == Depth::Thorough || !report.has_begun {
                let mut obstacles = report.obstacles;
                obstacles.retain(|(_, obstacle)| self.findings.iter().all(|finding| finding.message != *obstacle));
                self.findings.extend(obstacles.into_iter().map(|(_, obstacle)| Finding::problem(obstacle)));
            }
            let tables = tables.insert(Tables::new());
            report
                .tables
                .into_iter()
                .for_each(|table| tables.entry(table.origin.table.clone()).or_default().push(table));
            (self.fixes, self.partial_updates) = (report.fixes, report.partial_updates);
        }
        self.roles.clear();
        let (inputs, problems) = (names(&tables), self.problems());
        for &stage in stages {
            let (reads, mut transforms) = (pipeline.log_read_by(stage).map(|log| (log, names(&tables))), Vec::new());
            let is_captured = |table: &String| inputs.iter().any(|input| input.to_string() == *table);
            for (index, spec) in pipeline.transform_specs(stage) {
                // What is wrong with its table's name is said of `[tables]`.
                if spec.is_implied && !Vec::from(spec.tables.clone()).iter().all(is_captured) {
                    continue;
                }
                transforms.extend(self.note(pipeline.transform(index))?);
            }
            if let Some(tables) = tables.as_mut().filter(|_| !transforms.is_empty()) {
                self.plan(&transforms, &Rehearsal::new(&transforms, pipeline.selected(), &state(stage))?, tables)?;
            }
            let writes = pipeline.log_written_by(stage).map(|log| (log, names(&tables)));
            self.roles.push(Role { stage: stage.as_str(), reads, writes });
        }
        // A transform that has failed has not made its tables.
        if let Some(tables) = tables.as_ref().filter(|_| stages == pipeline.stages() && self.problems() == problems) {
            self.findings.extend(entries::check(pipeline, &inputs, tables, state)?);
        }
        Ok(tables)
    }

    pub fn problems(&self) -> usize {
        self.findings.iter().filter(|finding| finding.severity == Severity::Problem).count()
    }

    /// Whether all that is wrong is a server that is away. For a new pipeline, that is more likely a mistake in its file.
    pub fn is_outage(&self) -> bool {
        let mut problems = self.findings.iter().filter(|finding| finding.severity == Severity::Problem);
        self.has_begun && self.problems() > 0 && problems.all(|problem| self.passing.contains(&problem.message))
    }

    /// Makes a finding of an error, so that the other parts are checked all the same.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.next != Next::Leave => {
                self.passing.extend((error.next == Next::Retry).then(|| error.to_string()));
                self.findings.push(Finding::problem(error));
            }
            result => return result.map(Some),
        }
        Ok(None)
    }

    /// Replaces `tables` with what one stage's transforms make of them.
    fn plan(&mut self, transforms: &[Transform], stage: &Rehearsal, tables: &mut Tables) -> Result<()> {
        let gone = stage.names().filter(|(origin, _)| !tables.contains_key(origin));
        let gone: Vec<_> = gone.map(|(_, name)| name.to_string()).collect();
        let mut runs: Vec<_> =
            tables.values().map(|tables| tables.first().map(|table| stage.begin(&table.origin, tables))).collect();
        for (index, transform) in transforms.iter().enumerate() {
            self.check_names(transform, stage, tables, &gone);
            for (tables, run) in tables.values_mut().zip(&mut runs) {
                if let Some(planned) =
                    self.note(run.as_mut().map(|run| run.plan_one(index, tables)).transpose())?.flatten()
                {
                    *tables = planned;
                }
            }
        }
        for (tables, run) in tables.values().zip(&runs) {
            let warnings = self.note(run.as_ref().map(|run| run.finish(tables)).transpose())?.flatten();
            self.findings.extend(warnings.into_iter().flatten().map(Finding::warning));
        }
        let filtered = tables.values().flatten().filter(|table| table.filtered).map(|table| &table.origin.table);
        let filtered: BTreeSet<_> = filtered.collect();
        let partial: Vec<_> = self.partial_updates.extract_if(.., |partial| filtered.contains(partial)).collect();
        for origin in partial.iter().take(MOST_ADVISED) {
            self.findings.push(Finding::warning(format!(
                "a row of {origin} that enters the filter with an unchanged large value has to be read again, the \
                 first time with the whole table; to avoid that, run: ALTER TABLE {} REPLICA IDENTITY FULL;",
                origin.quoted()
            )));
        }
        if let more @ 1.. = partial.len().saturating_sub(MOST_ADVISED) {
            self.findings.push(Finding::warning(format!(
                "REPLICA IDENTITY FULL would likewise help {more} more of the filtered tables"
            )));
        }
        Ok(())
    }

    /// `gone` are the tables that have been dropped or renamed since the pipeline began.
    fn check_names(&mut self, transform: &Transform, stage: &Rehearsal, tables: &Tables, gone: &[String]) {
        let tables = || tables.values().flatten();
        let known: Vec<_> = tables().map(|table| table.name.to_string()).chain(gone.iter().cloned()).collect();
        let met: Vec<_> = stage.names().map(|(_, name)| name.to_string()).chain(known.iter().cloned()).collect();
        let plugin = transform.plugin.name();
        for pattern in transform.tables.unmatched(&known) {
            let Some(Table { origin, .. }) = tables().find(|table| may_make(table, pattern)).map(Arc::as_ref) else {
                let hint = nearest(pattern, &known);
                self.findings
                    .push(Finding::problem(format!("plugin {plugin}: no captured table matches {pattern}{hint}")));
                continue;
            };
            self.awaits_tables = true;
            if transform.tables.unmatched(&met).any(|unmet| unmet == pattern) {
                let detail = match stage.has_copied(origin) {
                    true => format!(", though {} has been copied{}", origin.table, nearest(pattern, &met)),
                    false => {
                        format!(" yet; check its spelling against the tables that the copy of {} gives", origin.table)
                    }
                };
                self.findings.push(Finding::warning(format!("plugin {plugin}: {pattern} matches no table{detail}")));
            }
        }
        if transform.tables.is_empty() {
            self.findings.push(Finding::problem(format!(
                "plugin {plugin}: its `tables` is empty; name the tables that it is for"
            )));
        }
    }
}

/// Whether the rows may yet show a child table of that name.
fn may_make(table: &Table, name: &str) -> bool {
    !table.upcoming.is_empty() && name.starts_with(&format!("{}_", table.name))
}

fn names(tables: &Option<Tables>) -> Vec<TableName> {
    tables.iter().flat_map(Tables::values).flatten().map(|table| table.name.clone()).collect()
}
