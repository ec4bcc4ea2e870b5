//! The benchmark: each part on each shape, against the peers. `tests/README.md` has its method and its settings.

mod backlog;
mod chart;
mod checksum;
mod cycles;
mod debezium;
mod decoding;
mod engine;
mod figures;
mod follower;
mod latency;
mod load;
mod markdown;
mod ours;
mod parts;
mod results;
mod rig;
mod settings;
mod shape;
mod site;
mod start;
mod targets;
mod topics;
mod watcher;

use std::fs;
use std::time::Instant;

use tailrace_tests::repository;

use crate::parts::Part;
use crate::rig::Rig;
use crate::settings::Settings;
use crate::shape::Shape;

type Measure = fn(&Rig, &Shape);

const WITH_OWN_SOURCE: [(Part, Measure); 4] = [
    (Part::Load, load::compare),
    (Part::Verify, load::verify),
    (Part::Huge, load::huge),
    (Part::Cycles, cycles::measure),
];

fn main() {
    let rig = Rig::new(Settings::read());
    for shape in &rig.settings.shapes {
        let started = Instant::now();
        backlog::run(&rig, shape);
        for (_, measure) in WITH_OWN_SOURCE.iter().filter(|(part, _)| rig.settings.wants(*part, shape)) {
            measure(&rig, shape);
        }
        eprintln!("{} took {} s", shape.name, started.elapsed().as_secs());
    }

    let sections = rig.results.sections.borrow();
    println!("{}", markdown::summary(&sections));
    let chart = chart::draw(&sections);
    fs::write(rig.settings.folder.join("chart.svg"), &chart).unwrap();
    if rig.settings.publishes {
        fs::write(repository().join("docs/performance.svg"), chart).unwrap();
    }
    eprintln!("The figures, the chart and the logs are in {}", rig.settings.folder.display());
}
