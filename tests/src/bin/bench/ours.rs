//! Tailrace's pipelines, and what is kept of their runs for profiling.

use std::fs;
use std::process::Command;
use std::time::Duration;

use tailrace_tests::{Meter, Outcome, Pipeline, Process, Signal};

use crate::figures::Run;
use crate::site::Site;

/// Has no target yet, and default settings.
pub fn pipeline(site: &Site, purpose: &str, transforms: &[String]) -> Pipeline {
    let column = &site.shape.split;
    let split = (!column.is_empty()).then(|| transform(site, "json-split", &format!("column = '{column}'")));
    Pipeline::from_text(&format!(
        "name = '{}'
         source = {{ type = 'postgres', url = '{}', tables = ['public.*'] }}
         transforms = [{}]",
        site.name(purpose),
        site.source.url(),
        transforms.iter().cloned().chain(split).collect::<Vec<_>>().join(", ")
    ))
}

pub const INTO_DUCKDB: &str = "target = { type = 'duckdb', path = 'target.duckdb' }";

pub fn filter(site: &Site) -> String {
    transform(site, "filter", &format!("where = {:?}", site.shape.filter))
}

pub fn exclusion(site: &Site) -> String {
    transform(site, "exclude-columns", &format!("columns = ['{}']", site.shape.exclude))
}

/// A wildcard would match the child tables of a split too.
fn transform(site: &Site, plugin: &str, config: &str) -> String {
    let tables = if site.shape.tables == 1 { "public.t0" } else { "public.*" };
    format!("{{ plugin = '{plugin}', tables = ['{tables}'], config = {{ {config} }} }}")
}

pub fn start(site: &Site, pipeline: &Pipeline) -> Process {
    pipeline.spawn("run", &site.rig.settings.options.iter().map(String::as_str).collect::<Vec<_>>())
}

/// Times a command from its start to its exit.
pub fn time(site: &Site, label: &str, work: u64, command: &mut Command) -> (Run, Outcome) {
    let stopwatch = site.stopwatch();
    let process = Process::spawn(command.args(&site.rig.settings.options));
    let profile = Profile::start(site, label, process.meter());
    let outcome = process.wait().succeeds();
    let run = stopwatch.stop_at_exit(work, &outcome);
    profile.finish(&outcome.stderr);
    (run, outcome)
}

/// Times `run --once`, and checks the target.
pub fn run_once(site: &Site, pipeline: &Pipeline, label: &str, work: u64) -> (Run, Outcome) {
    let timed = time(site, label, work, pipeline.prepare("run").arg("--once"));
    check(site, pipeline, None);
    timed
}

/// Fails unless the target has the source's rows. No checksum of the source describes what a split makes.
pub fn check(site: &Site, pipeline: &Pipeline, excluded: Option<&str>) {
    let Site { checksums, source, .. } = site;
    match &pipeline.postgres {
        _ if !site.shape.split.is_empty() => _ = pipeline.command("verify", &[]).succeeds(),
        Some(target) => checksums.assert_in_postgres(source, target, excluded),
        None => checksums.assert_in_duckdb(source, |query| pipeline.query(query).unwrap().lines.remove(0)),
    }
}

/// The log of the latest run with a label, and with `BENCH_PERF` its samples.
pub struct Profile {
    path: String,
    perf: Option<Process>,
}

impl Profile {
    pub fn start(site: &Site, label: &str, process: Meter) -> Self {
        let settings = &site.rig.settings;
        let path = format!("{}/{}-{label}", settings.folder.display(), site.shape.name);
        let perf = (!settings.perf.is_empty()).then(|| {
            let samples = format!("{path}.perf");
            _ = fs::remove_file(&samples);
            let mut command = Command::new("perf");
            command.args(["record", "--output", &samples, "--pid", &process.0.to_string()]);
            Process::spawn(command.args(&settings.perf))
        });
        Self { path, perf }
    }

    /// Waits until `perf` has had time to attach.
    pub fn attached(mut self) -> Self {
        if let Some(outcome) = self.perf.as_mut().and_then(|perf| perf.ends_within(Duration::from_secs(1))) {
            panic!("{outcome}");
        }
        self
    }

    pub fn finish(self, log: &str) {
        fs::write(format!("{}.log", self.path), log).unwrap();
        if let Some(mut perf) = self.perf
            && perf.ends_within(Duration::from_millis(10)).is_none()
        {
            perf.stop(Signal::INT);
        }
    }
}
