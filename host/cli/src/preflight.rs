//! Finds every unmet prerequisite of some stages at once, and changes nothing.

use std::sync::Arc;

use tailrace_core::{Finding, Next, Result, Severity, Table, TableName, nearest};
use tailrace_duckdb::Access;
use tailrace_engine::Transform;
use tailrace_kafka::{Cluster, Depth, Role};

use crate::pipeline::Pipeline;
use crate::spec::StageName;

#[derive(Default)]
pub struct Preflight {
    pub findings: Vec<Finding>,
    /// SQL for the source.
    pub fixes: Vec<String>,
    pub roles: Vec<Role>,
    pub cluster: Option<Arc<Cluster>>,
}

impl Preflight {
    pub fn of(pipeline: &Pipeline, stages: &[StageName], depth: Depth) -> Result<Self> {
        let mut this = Self::default();
        let source = stages.contains(&StageName::Capture).then(|| {
            let config = pipeline.source()?;
            tailrace_postgres::Admin::connect(&config, &pipeline.stop)?.check()
        });
        // Without the source, a stage learns its tables only as they arrive.
        let (mut tables, mut partial_updates) = (None, Vec::new());
        if let Some(report) = this.note(source.transpose())?.flatten() {
            this.findings.extend(report.findings);
            if depth == Depth::Thorough || !report.has_begun {
                this.findings.extend(report.obstacles.into_iter().map(|(_, obstacle)| Finding::problem(obstacle)));
            }
            (this.fixes, tables, partial_updates) = (report.fixes, Some(report.tables), report.partial_updates);
        }
        for &stage in stages {
            let reads = pipeline.log_read_by(stage).map(|log| (log, names(&tables)));
            for (index, _) in pipeline.transform_specs(stage) {
                if let (Some(transform), Some(tables)) = (this.note(pipeline.transform(index))?, &mut tables) {
                    this.plan(transform, tables, &mut partial_updates)?;
                }
            }
            let writes = pipeline.log_written_by(stage).map(|log| (log, names(&tables)));
            this.roles.push(Role { stage: stage.as_str(), reads, writes });
        }
        this.cluster = this.note(pipeline.cluster())?.flatten();
        let kafka = this.cluster.clone().map(|cluster| tailrace_kafka::Admin(cluster).check(&this.roles, depth));
        let target = stages
            .last()
            .filter(|&&last| pipeline.log_written_by(last).is_none())
            .map(|_| check_target(pipeline, &tables.unwrap_or_default()));
        for findings in [kafka, target].into_iter().flatten() {
            let findings = this.note(findings)?;
            this.findings.extend(findings.into_iter().flatten());
        }
        this.findings.dedup_by(|a, b| a.message == b.message);
        Ok(this)
    }

    pub fn problems(&self) -> usize {
        self.findings.iter().filter(|finding| finding.severity == Severity::Problem).count()
    }

    /// Makes a finding of an error, so that the other parts are checked all the same.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.next != Next::Leave => self.findings.push(Finding::problem(error)),
            result => return result.map(Some),
        }
        Ok(None)
    }

    /// Replaces `tables` with what the transform makes of them.
    fn plan(
        &mut self,
        transform: Transform,
        tables: &mut Vec<Arc<Table>>,
        partial_updates: &mut Vec<TableName>,
    ) -> Result<()> {
        let known: Vec<_> = tables.iter().map(|table| table.name.to_string()).collect();
        let may_appear = |pattern: &str| {
            tables.iter().any(|table| !table.upcoming.is_empty() && pattern.starts_with(&format!("{}_", table.name)))
        };
        let plugin = transform.plugin.name();
        for pattern in transform.tables.unmatched(&known).filter(|pattern| !may_appear(pattern)) {
            self.findings.push(Finding::problem(format!(
                "plugin {plugin}: no captured table matches {pattern}{}",
                nearest(pattern, &known)
            )));
        }
        if transform.tables.is_empty() {
            self.findings.push(Finding::problem(format!(
                "plugin {plugin}: its `tables` is empty; name the tables that it is for"
            )));
        }
        for table in std::mem::take(tables) {
            let planned = self.note(tailrace_engine::plan(std::slice::from_ref(&transform), table.clone()))?;
            tables.extend(planned.unwrap_or_else(|| vec![table]));
        }
        for origin in tables.iter().filter(|table| table.filtered).map(|table| &table.origin.table) {
            if partial_updates.extract_if(.., |partial| partial == origin).count() > 0 {
                self.findings.push(Finding::warning(format!(
                    "a row of {origin} that enters the filter with an unchanged large value has the whole table copied \
                     again; to avoid that, run: ALTER TABLE {} REPLICA IDENTITY FULL;",
                    origin.quoted()
                )));
            }
        }
        Ok(())
    }
}

fn names(tables: &Option<Vec<Arc<Table>>>) -> Vec<TableName> {
    tables.iter().flatten().map(|table| table.name.clone()).collect()
}

fn check_target(pipeline: &Pipeline, tables: &[Arc<Table>]) -> Result<Vec<Finding>> {
    let path = pipeline.target_path()?;
    match path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        Some(folder) => {
            Ok(vec![Finding::problem(format!("the target's folder {} does not exist; create it", folder.display()))])
        }
        None if path.exists() => pipeline.sink(Access::Read, &pipeline.stop)?.check(tables),
        None => Ok(Vec::new()),
    }
}
