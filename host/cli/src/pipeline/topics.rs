//! Which topics each stage reads and writes.

use tailrace_core::{Result, fatal};
use tailrace_kafka::{Log, Selection, Subscription};

use super::Pipeline;
use crate::spec::{SourceSpec, StageName, TopicsSpec, TransformSpec, Writer};

impl Pipeline {
    /// The source, if that is another pipeline's topics.
    pub fn topics(&self) -> Option<&TopicsSpec> {
        if let SourceSpec::Kafka(source) = &self.spec.source { Some(source) } else { None }
    }

    pub fn log_written_by(&self, stage: StageName) -> Option<Log> {
        let so_far = self.spec.transforms.iter().filter(|transform| transform.at <= stage);
        let recipe: String =
            so_far.map(|TransformSpec { plugin, tables, config, .. }| format!("{plugin} {tables} {config}")).collect();
        self.spec.kafka.as_ref().filter(|_| self.topics().is_none()).and(match stage {
            StageName::Capture => Some(Log::captured(&self.spec.name.0).made_by(&recipe)),
            StageName::Stream => Some(Log::streamed(&self.spec.name.0).made_by(&recipe)),
            StageName::Sink => None,
        })
    }

    pub fn log_read_by(&self, stage: StageName) -> Option<Log> {
        let own = || self.log_written_by(self.stages().into_iter().rfind(|&earlier| earlier < stage)?);
        self.topics().map(log_of).or_else(own)
    }

    /// The tables that a stage takes of the log that it reads.
    pub fn selection(&self) -> Selection {
        let chosen = |source: &TopicsSpec| Selection { tables: source.tables.clone(), exclude: source.exclude.clone() };
        self.topics().map(chosen).unwrap_or_default()
    }

    pub(super) fn subscription(&self, source: &TopicsSpec) -> Result<Subscription> {
        let cluster = self.cluster()?.ok_or_else(|| fatal!("the source needs a [kafka] block"))?;
        Ok(Subscription { cluster, log: log_of(source), selection: self.selection() })
    }
}

fn log_of(source: &TopicsSpec) -> Log {
    match source.stage {
        Writer::Capture => Log::captured(&source.pipeline.as_ref().0),
        Writer::Stream => Log::streamed(&source.pipeline.as_ref().0),
    }
}
