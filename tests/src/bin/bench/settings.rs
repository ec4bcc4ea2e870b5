//! The variables that `tests/README.md` lists.

use std::path::PathBuf;

use tailrace_tests::{repository, setting};

use crate::parts::Part;
use crate::shape::Shape;

pub struct Settings {
    parts: Vec<Part>,
    pub shapes: Vec<Shape>,
    pub runs: usize,
    pub warm_up: u64,
    pub has_peers: bool,
    /// Options of `perf record`.
    pub perf: Vec<String>,
    /// Options of `tailrace run`.
    pub options: Vec<String>,
    pub folder: PathBuf,
    pub publishes: bool,
}

impl Settings {
    pub fn read() -> Self {
        let words = |name, default: &str, separators: &[char]| -> Vec<String> {
            let text: String = setting(name, default);
            text.split(separators).filter(|word| !word.is_empty()).map(String::from).collect()
        };
        let is_on = |name| setting::<u8>(name, "0") > 0;
        let (scale, runs) = (setting("BENCH_SCALE", "1"), setting("BENCH_RUNS", "3"));
        assert!(runs > 0, "BENCH_RUNS must be at least 1");
        let shapes = words("BENCH_SHAPES", &Shape::names().join(" "), &[' ', ',']);
        Self {
            parts: words("BENCH_PARTS", "", &[' ', ',']).iter().map(|name| Part::named(name)).collect(),
            shapes: shapes.iter().filter(|name| *name != "none").map(|name| Shape::read(name, scale)).collect(),
            runs,
            warm_up: setting("BENCH_WARM_UP", "600000"),
            has_peers: !is_on("BENCH_ALONE"),
            perf: words("BENCH_PERF", "", &[' ']),
            options: words("BENCH_OPTIONS", "", &[' ']),
            folder: repository().join(setting::<PathBuf>("BENCH_FOLDER", "target/bench")),
            publishes: is_on("BENCH_PUBLISH"),
        }
    }

    pub fn wants(&self, part: Part, shape: &Shape) -> bool {
        if self.parts.is_empty() {
            Part::USUAL.contains(&part) || shape.also.contains(&part)
        } else {
            self.parts.contains(&part)
        }
    }
}
