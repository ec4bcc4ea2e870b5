mod scheduled;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tailrace_core::{Error, Next, Request, Requests, Result, Severity, Signal, Sink, Source, TableName, fatal};

use tailrace_engine::{Ending, Lag, Policy, Progress, Stage};
use tailrace_kafka::{Cluster, Depth, KafkaSink, KafkaSource, Vigil};

use crate::console::Copies;
use crate::pipeline::Pipeline;
use crate::preflight::Preflight;
use crate::presence::Presence;
use crate::spec::{OnError, StageName};

const MOST_ROUNDS: usize = 8;
const ANSWER_PAUSE: Duration = Duration::from_millis(500);
const OUTAGE_PAUSE: Duration = Duration::from_secs(3);

pub fn run(pipeline: &Pipeline, only: Option<StageName>, once: bool) -> Result<()> {
    let stages = match only {
        None => pipeline.stages(),
        Some(_) if pipeline.spec.kafka.is_none() => {
            return Err(fatal!("--stage needs a [kafka] block; without one there is a single stage"));
        }
        Some(stage) if pipeline.stages().contains(&stage) => vec![stage],
        Some(_) if pipeline.topics().is_some() => {
            return Err(fatal!("a pipeline that reads Kafka has only a sink stage"));
        }
        Some(StageName::Sink) => return Err(fatal!("there is no sink stage, because there is no [target]")),
        Some(_) => return Err(fatal!("there is no stream stage, because no transform has at = \"stream\"")),
    };
    let mut preflight = Preflight::of(pipeline, &stages, Depth::BeforeRun)?;
    while preflight.is_outage() && !once {
        let problems = preflight.findings.iter().filter(|finding| finding.severity == Severity::Problem);
        problems.for_each(|problem| log::warn!("{}; retrying in {OUTAGE_PAUSE:?}", problem.message));
        pipeline.stop.sleep(OUTAGE_PAUSE)?;
        preflight = Preflight::of(pipeline, &stages, Depth::BeforeRun)?;
    }
    for finding in &preflight.findings {
        match finding.severity {
            Severity::Problem => eprintln!("{finding}"),
            Severity::Warning => log::warn!("{}", finding.message),
        }
    }
    if preflight.problems() > 0 {
        return Err(fatal!("the pipeline cannot start, and nothing was changed"));
    }
    // Together, which for many tables is far quicker than one by one as each begins.
    if let Some(cluster) = &preflight.cluster {
        let created = tailrace_kafka::Admin(cluster.clone()).create_topics(&preflight.roles);
        created.or_else(|error| if error.next == Next::Retry { Ok(()) } else { Err(error) })?;
    }
    let ending = if once { Ending::Once } else { Ending::Never };
    let run = Run { pipeline, stages: &stages, cluster: preflight.cluster, ending, copies: Copies::default() };
    let writes_target = stages.last().is_some_and(|&last| pipeline.log_written_by(last).is_none());
    let _presence =
        (writes_target && (once || pipeline.schedule().is_none())).then(|| Presence::hold(pipeline)).transpose()?;
    let remedy = match stages.contains(&StageName::Capture) {
        true => "that has happened after each of several copies, so remove the cause",
        false => "run the capture stage, which has been asked for a copy, and then this one",
    };
    let rounds = if stages.contains(&StageName::Capture) || run.keeps_vigil() { MOST_ROUNDS } else { 1 };
    match in_rounds(rounds, || run.all())? {
        None => Ok(()),
        Some(lag) if lag.needs_user => Err(fatal!("{}", lag.message)),
        Some(lag) => Err(fatal!("{}; {remedy}", lag.message)),
    }
}

/// A later stage may find that a table needs a copy after capture has ended. Returns a table that is still behind.
fn in_rounds(mut rounds_left: usize, round: impl Fn() -> Result<Vec<Lag>>) -> Result<Option<Lag>> {
    loop {
        let (waiting, mut lags): (Vec<_>, Vec<_>) = round()?.into_iter().partition(|lag| lag.needs_user);
        lags.retain(|lag| waiting.iter().all(|waiting| waiting.table != lag.table));
        rounds_left -= 1;
        if lags.is_empty() || rounds_left == 0 {
            return Ok(lags.into_iter().chain(waiting).next());
        }
    }
}

struct Run<'a> {
    pipeline: &'a Pipeline,
    stages: &'a [StageName],
    cluster: Option<Arc<Cluster>>,
    ending: Ending,
    copies: Copies,
}

impl Run<'_> {
    /// Runs each stage on a thread, and says what is not up to date. One stage's failure stops the others.
    fn all(&self) -> Result<Vec<Lag>> {
        let (stop, mut previous_done) = (&self.pipeline.stop, Signal::default());
        previous_done.raise();
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let spawn = |&stage: &StageName| {
                let done = Signal::default();
                let writer_done = std::mem::replace(&mut previous_done, done.clone());
                scope.spawn(move || {
                    // In a run that ends, the later stages still deliver what this one has committed.
                    let is_awaited = self.ending == Ending::Once && self.stages.last() != Some(&stage);
                    let (_done, failure) = (RaiseOnDrop(&done), (!is_awaited).then(|| RaiseOnDrop(stop)));
                    let is_last = self.pipeline.log_written_by(stage).is_none();
                    let outcome = match self.pipeline.schedule().filter(|_| is_last && self.ending == Ending::Never) {
                        Some(schedule) => self.by_schedule(stage, schedule)?,
                        None => self.one(stage, self.ending, writer_done)?,
                    };
                    std::mem::forget(failure);
                    Ok(outcome)
                })
            };
            let threads: Vec<_> = self.stages.iter().map(spawn).collect();
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|_| Err(fatal!("a stage crashed")))).collect()
        });
        let cause = outcomes
            .iter()
            .filter_map(|outcome| outcome.as_ref().err())
            .find(|error: &&Error| error.next != Next::Leave);
        cause.cloned().map_or(Ok(()), Err)?;
        Ok(outcomes.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// Whether the sink ends while capture goes on, and so can wait for the copies that it needs.
    fn keeps_vigil(&self) -> bool {
        let ends_alone = self.ending == Ending::Never || self.stages == [StageName::Sink];
        self.pipeline.topics().is_some() || (self.pipeline.schedule().is_some() && ends_alone)
    }

    fn one(&self, stage: StageName, ending: Ending, writer_done: Signal) -> Result<Vec<Lag>> {
        let (pipeline, name, once) = (self.pipeline, stage.as_str(), ending == Ending::Once);
        let vigil = (once && stage == StageName::Sink && self.keeps_vigil()).then(Arc::<Vigil>::default);
        let requests = pipeline.requests(self.cluster.clone())?;
        let refreshes = Arc::new(Watched { requests: requests.clone(), cause: Mutex::default() });
        let source = || -> Result<Box<dyn Source>> {
            Ok(match self.cluster.clone().zip(pipeline.log_read_by(stage)) {
                Some((cluster, log)) => Box::new(KafkaSource {
                    cluster,
                    stage: name,
                    log,
                    requests: refreshes.clone(),
                    writer_done: once.then(|| writer_done.clone()),
                    vigil: vigil.clone(),
                    selection: pipeline.selection(),
                }),
                None => pipeline.source(requests.clone(), once, ending != self.ending)?,
            })
        };

        let sink = || -> Result<Box<dyn Sink>> {
            Ok(match self.cluster.clone().zip(pipeline.log_written_by(stage)) {
                Some((cluster, log)) => Box::new(KafkaSink::new(cluster, name, log)?),
                None => Box::new(pipeline.sink()?),
            })
        };
        let later = || {
            let later = pipeline.stages().into_iter().filter(|&later| later > stage);
            later
                .flat_map(|later| pipeline.transform_specs(later))
                .map(|(index, _)| pipeline.transform(index))
                .collect()
        };
        let policy = Policy {
            holds: pipeline.spec.target.as_ref().is_some_and(|target| target.on_error == OnError::Quarantine),
            place: if pipeline.stages() == [stage] { (0, 1) } else { (stage as u64, StageName::Sink as u64 + 1) },
            later: &later,
            irreplaceable: &Vec::from_iter(
                pipeline.spec.tables.iter().filter(|(_, table)| table.is_irreplaceable()).map(|(name, _)| name.clone()),
            ),
            requests: &*pipeline.requests(self.cluster.clone())?,
        };
        let stage = Stage {
            name: if self.cluster.is_some() { name } else { &pipeline.spec.name.0 },
            source: &source,
            transforms: &pipeline.transforms(stage)?,
            sink: &sink,
            requests: &*requests,
            selected: pipeline.selected(),
            progress: (self.stages.first() == Some(&stage)).then_some(&self.copies as &dyn Progress),
            ending,
            policy,
        };
        let mut lags = stage.run(&pipeline.stop)?;
        if let Some(vigil) = &vigil {
            lags.extend(vigil.overdue.lock().unwrap().take().map(|table| {
                let message = format!(
                    "{table} waits for a copy that does not come; see that capture runs, and does not hold it back"
                );
                Lag { table, message, needs_user: true }
            }));
            // Capture takes a moment to answer what the stage has asked for.
            if lags.iter().any(|lag| !lag.needs_user) {
                pipeline.stop.sleep(ANSWER_PAUSE)?;
            }
            return Ok(lags);
        }
        let gap = refreshes.cause.lock().unwrap().take();
        lags.extend(gap.map(|message| Lag { table: TableName::default(), message, needs_user: false }));
        Ok(lags)
    }
}

/// Notes that a reader asked for all tables, of which its stage may not have heard of one.
struct Watched {
    requests: Arc<dyn Requests>,
    cause: Mutex<Option<String>>,
}

impl Requests for Watched {
    fn ask(&self, request: &Request) -> Result<()> {
        if let Request::Refresh { cause, .. } = request {
            *self.cause.lock().unwrap() = Some(cause.clone());
        }
        self.requests.ask(request)
    }

    fn rewind(&self) {
        self.requests.rewind();
    }

    fn take(&self) -> Result<Vec<Request>> {
        self.requests.take()
    }
}

/// Also covers a panic.
struct RaiseOnDrop<'a>(&'a Signal);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.raise();
    }
}
