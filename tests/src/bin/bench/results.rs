//! The runs of each part on each shape, kept in a file from one invocation to the next.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use serde::{Deserialize, Serialize};

use crate::figures::{Figure, Run, number, quantile};
use crate::markdown;
use crate::parts::{Goal, Part};
use crate::shape::{MAIN, Shape};

/// One part on one shape.
#[derive(Serialize, Deserialize)]
pub struct Section {
    pub part: Part,
    pub shape: String,
    pub title: String,
    pub note: String,
    pub work: String,
    pub hardware: String,
    pub contenders: Vec<Contender>,
}

#[derive(Serialize, Deserialize)]
pub struct Contender {
    pub name: String,
    /// Kept from an invocation before the one that measured the others.
    pub is_earlier: bool,
    pub runs: Vec<Run>,
}

impl Section {
    pub fn new(part: Part, shape: &Shape, work: &str) -> Self {
        let Shape { name, title, note, .. } = shape.clone();
        Self { part, shape: name, title, note, work: work.into(), hardware: hardware(), contenders: Vec::new() }
    }

    pub fn add(&mut self, name: &str, run: Run) {
        let figures = run.iter().map(|(figure, &value)| format!("{} {}", figure.heading(), number(value)));
        eprintln!("  {}, {name}: {}", self.part.name(), figures.collect::<Vec<_>>().join("; "));
        match self.contenders.iter_mut().find(|contender| contender.name == name) {
            Some(contender) => contender.runs.push(run),
            None => self.contenders.push(Contender { name: name.into(), is_earlier: false, runs: vec![run] }),
        }
    }

    fn contender(&self, name: &str) -> Option<&Contender> {
        self.contenders.iter().find(|contender| contender.name == name)
    }

    /// None if the goal is another part's, or one of its contenders has not run.
    pub fn score(&self, goal: &Goal) -> Option<f64> {
        let median = |name| self.contender(name)?.median(goal.figure);
        Some(median(goal.of)? / goal.over.map_or(Some(1.0), median)?).filter(|_| goal.part == self.part)
    }
}

impl Contender {
    pub fn values(&self, figure: Figure) -> Vec<f64> {
        self.runs.iter().filter_map(|run| run.get(&figure).copied()).collect()
    }

    pub fn median(&self, figure: Figure) -> Option<f64> {
        Some(self.values(figure)).filter(|values| !values.is_empty()).map(|values| quantile(values, 0.5))
    }
}

pub struct Results {
    file: PathBuf,
    pub sections: RefCell<Vec<Section>>,
}

impl Results {
    pub fn open(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        let file = folder.join("results.json");
        let sections = fs::read(&file).map_or(Ok(Vec::new()), |json| serde_json::from_slice(&json));
        let sections = sections.unwrap_or_else(|error| panic!("remove {}: {error}", file.display()));
        Self { file, sections: RefCell::new(sections) }
    }

    /// Prints and saves it. Contenders that did not run keep their figures, if the work and the hardware are the same.
    pub fn report(&self, mut section: Section) {
        let mut sections = self.sections.borrow_mut();
        for old in sections.extract_if(.., |old| old.part == section.part && old.shape == section.shape) {
            let is_comparable = old.work == section.work && old.hardware == section.hardware;
            for contender in old.contenders {
                if is_comparable && section.contender(&contender.name).is_none() {
                    section.contenders.push(Contender { is_earlier: true, ..contender });
                }
            }
        }
        println!("{}", markdown::section(&section));
        sections.push(section);
        sections.sort_by_key(|section| (section.shape != MAIN, section.shape.clone(), section.part));
        fs::write(&self.file, serde_json::to_string_pretty(&*sections).unwrap()).unwrap();
    }
}

/// A shape's title, and its score for each goal. Shapes with no score are left out.
pub fn scores<'a>(sections: &'a [Section], goals: &[&Goal]) -> Vec<(&'a str, Vec<Option<f64>>)> {
    let row = |of_shape: &'a [Section]| {
        let score = |goal: &&Goal| of_shape.iter().find_map(|section| section.score(goal));
        (of_shape[0].title.as_str(), goals.iter().map(score).collect::<Vec<_>>())
    };
    let rows = sections.chunk_by(|a, b| a.shape == b.shape).map(row);
    rows.filter(|(_, scores)| scores.iter().any(Option::is_some)).collect()
}

/// Each machine that the sections are from.
pub fn machines(sections: &[Section]) -> String {
    let machines: BTreeSet<_> = sections.iter().map(|section| section.hardware.as_str()).collect();
    Vec::from_iter(machines).join("; ")
}

fn hardware() -> String {
    let field = |file, name| {
        let text = fs::read_to_string(file).ok()?;
        Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    let processor = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let kilobytes: f64 = field("/proc/meminfo", "MemTotal").unwrap().trim_end_matches(" kB").parse().unwrap();
    format!("{} cores of {processor}, {:.0} GiB", available_parallelism().unwrap(), kilobytes / 1024.0 / 1024.0)
}
