//! A contender that follows the source, and is paused unless it is being timed or checked.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use tailrace_tests::{Database, Meter, Pipeline, patience};

use crate::debezium::Debezium;
use crate::engine::{Engine, Tailrace};
use crate::figures::Run;
use crate::ours::{self, INTO_DUCKDB, Profile};
use crate::parts::{DEBEZIUM, Part, TAILRACE};
use crate::site::{Site, tidy};
use crate::topics::Topics;
use crate::{targets, watcher};

pub struct Follower<'a> {
    site: &'a Site<'a>,
    pub part: Part,
    pub engine: Engine<'a>,
    destination: Destination,
    /// Its WAL sender, while both are stopped.
    paused: Option<Meter>,
}

enum Destination {
    Postgres(Arc<Database>),
    Topics(Topics),
    Duckdb { earlier_changes: u64 },
}

impl<'a> Follower<'a> {
    /// `pipeline` has made its first load into Postgres.
    pub fn end_to_end(site: &'a Site<'a>, pipeline: Pipeline) -> Self {
        let destination = Destination::Postgres(pipeline.postgres.clone().unwrap());
        Self::tailrace(site, Part::E2e, pipeline, destination)
    }

    pub fn capture(site: &'a Site<'a>) -> Self {
        let topics = Topics::new(site, site.name("capture"));
        let pipeline = ours::pipeline(site, "capture", &[]).through(site.rig.kafka());
        pipeline.configure("source = { tables = ['public.*', 'bench.marks'], snapshot = false }");
        pipeline.run_once().succeeds();
        Self::tailrace(site, Part::Capture, pipeline, Destination::Topics(topics))
    }

    pub fn direct(site: &'a Site<'a>) -> Self {
        let pipeline = ours::pipeline(site, "direct", &[]).with(INTO_DUCKDB);
        pipeline.run_once().succeeds();
        Self::tailrace(site, Part::Direct, pipeline, Destination::Duckdb { earlier_changes: site.changes() })
    }

    fn tailrace(site: &'a Site<'a>, part: Part, pipeline: Pipeline, destination: Destination) -> Self {
        let ours = Tailrace { process: ours::start(site, &pipeline), pipeline, name: site.name(&part.name()) };
        Self { site, part, engine: Engine::Tailrace(ours.into()), destination, paused: None }
    }

    /// `ours` is Tailrace's target, which nothing is connected to.
    pub fn debezium(site: &'a Site<'a>, part: Part, ours: Option<&Database>) -> Self {
        let target = (part == Part::E2e).then(|| targets::for_peer(site, ours));
        let destination = match target {
            Some(target) => Destination::Postgres(target.into()),
            None => Destination::Topics(Topics::new(site, Debezium::name(site, part))),
        };
        let engine = Engine::Debezium(Debezium::start(site, part, destination.database()));
        Self { site, part, engine, destination, paused: None }
    }

    pub fn name(&self) -> &'static str {
        if matches!(self.engine, Engine::Tailrace(_)) { TAILRACE } else { DEBEZIUM }
    }

    pub fn target(&self) -> Option<&Database> {
        self.destination.database()
    }

    pub fn pause(&mut self) {
        self.paused = Some(self.engine.pause(self.site));
    }

    pub fn resume(&mut self) {
        if let Some(sender) = self.paused.take() {
            self.engine.resume(sender);
        }
    }

    /// Resumes, and waits for the last mark. Returns when it resumed, and when all up to the mark was visible.
    pub fn catch_up(&mut self) -> (SystemTime, SystemTime) {
        const GLANCE: Duration = Duration::from_millis(5);
        let site = self.site;
        let mut session = self.target().map(|target| watcher::watch(site, target));
        let (resumed, mut examined) = (SystemTime::now(), Instant::now());
        self.resume();
        while !match (&mut self.destination, &self.engine) {
            (Destination::Topics(topics), _) => topics.has_last_mark_within(site, 20 * GLANCE),
            (Destination::Duckdb { earlier_changes }, Engine::Tailrace(ours)) => {
                sleep(GLANCE);
                *earlier_changes + ours.committed_changes() >= site.changes()
            }
            _ => session.as_mut().unwrap().ends_within(GLANCE).map(|outcome| outcome.succeeds()).is_some(),
        } {
            // Seldom, as a worker takes CPU to answer.
            if examined.elapsed() > Duration::from_secs(10) {
                self.engine.assert_healthy();
                assert!(resumed.elapsed().unwrap() < patience(), "{} has not caught up", self.name());
                examined = Instant::now();
            }
        }
        let visible = match (self.target(), &self.engine) {
            (None, _) => SystemTime::now(),
            (Some(target), Engine::Debezium(_)) if site.shape.tables > 1 => {
                self.engine.until_done();
                watcher::last_commit(target)
            }
            (Some(target), _) => watcher::mark_committed(site, target),
        };
        (resumed, visible)
    }

    pub fn rest(&mut self) {
        self.catch_up();
        self.settle();
    }

    /// Times it from resuming until a backlog is visible, and pauses it again.
    pub fn drain(&mut self, label: &str, changes: u64) -> Run {
        self.target().map(tidy);
        let run = self.measure(label, |follower| {
            let (resumed, visible) = follower.catch_up();
            (changes, visible.duration_since(resumed).expect("the backlog came after the resumption"))
        });
        self.pause();
        run
    }

    /// `work` returns its number of changes, and the time that they took.
    pub fn measure(&mut self, label: &str, work: impl FnOnce(&mut Self) -> (u64, Duration)) -> Run {
        let meter = self.engine.meter();
        let profile = self.engine.log().map(|log| (Profile::start(self.site, label, meter).attached(), log.len()));
        meter.reset_peak();
        let (stopwatch, before) = (self.site.stopwatch(), meter.cpu());
        let (changes, elapsed) = work(self);
        let run = stopwatch.stop(changes, elapsed, meter.cpu() - before, meter.peak_bytes());
        if let Some(((profile, earlier), log)) = profile.zip(self.engine.log()) {
            profile.finish(&log[earlier..]);
        }
        run
    }

    /// Catches up, fails unless the destination has what the source has, and pauses.
    pub fn check(&mut self) {
        let Site { checksums, source, shape, .. } = self.site;
        self.catch_up();
        self.engine.until_done();
        match (&mut self.destination, &self.engine) {
            (Destination::Topics(topics), _) => topics.check(self.site),
            (_, Engine::Tailrace(ours)) => ours::check(self.site, &ours.pipeline, Some(&shape.exclude)),
            (postgres, _) => checksums.assert_in_postgres(source, postgres.database().unwrap(), Some(&shape.exclude)),
        }
        self.settle();
    }

    /// Pauses once it has done what it does after a lull, which would otherwise fall into its next run.
    fn settle(&mut self) {
        if matches!(self.destination, Destination::Duckdb { .. }) {
            sleep(Duration::from_millis(1200));
            let Engine::Tailrace(ours) = &self.engine else { panic!("only Tailrace writes to DuckDB") };
            ours.pipeline.query("SELECT 1").unwrap();
        }
        self.pause();
    }

    pub fn close(mut self) {
        self.resume();
        self.engine.close();
    }
}

impl Destination {
    fn database(&self) -> Option<&Database> {
        if let Self::Postgres(database) = self { Some(database) } else { None }
    }
}
