use tailrace_tests::Outcome;

/// One contender's runs of one piece of work.
pub struct Runs {
    name: &'static str,
    outcomes: Vec<Outcome>,
}

impl Runs {
    pub fn new(name: &'static str) -> Self {
        Self { name, outcomes: Vec::new() }
    }

    pub fn add(&mut self, outcome: Outcome) {
        eprintln!("  {}: {:.2} s", self.name, outcome.elapsed.as_secs_f64());
        self.outcomes.push(outcome);
    }

    fn median(&self, measure: impl Fn(&Outcome) -> f64) -> f64 {
        let mut values: Vec<f64> = self.outcomes.iter().map(measure).collect();
        values.sort_by(f64::total_cmp);
        f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
    }

    fn seconds(&self) -> f64 {
        self.median(|outcome| outcome.elapsed.as_secs_f64())
    }

    fn megabytes(&self) -> f64 {
        self.median(|outcome| outcome.peak_bytes as f64 / 1e6)
    }

    /// `target` is the least share of the baseline's rate that it should reach.
    fn against(&self, baseline: &Self, work: u64, target: f64) -> String {
        let ratio = baseline.seconds() / self.seconds();
        format!("{}{ratio:>7.2}x  {target:.1}x {}", self.figures(work), verdict(ratio >= target))
    }

    fn figures(&self, work: u64) -> String {
        let (name, seconds) = (self.name, self.seconds());
        let rate = work as f64 / seconds;
        let cpu = self.median(|outcome| outcome.cpu.as_secs_f64());
        let megabytes = self.megabytes();
        format!("{name:<32}{rate:>12.0}{seconds:>9.2}{cpu:>9.2}{megabytes:>9.0}")
    }
}

fn header(title: String) -> String {
    format!("\n{title:<32}{:>12}{:>9}{:>9}{:>9}", "per second", "seconds", "CPU s", "peak MB")
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

pub fn drains(changes: u64, baseline: &Runs, contenders: &[Runs], targets: &[f64]) {
    println!("{}{:>8}  target", header(format!("A backlog of {changes} changes")), "ratio");
    println!("{}", baseline.figures(changes));
    for (runs, &target) in contenders.iter().zip(targets) {
        println!("{}", runs.against(baseline, changes, target));
    }
}

pub fn first_loads(rows: u64, contenders: &[Runs]) {
    println!("{}", header(format!("A first load of {rows} rows")));
    for runs in contenders {
        println!("{}", runs.figures(rows));
    }
}

/// Each against the first load by the same route.
pub fn verifications(rows: u64, contenders: &[Runs], first_loads: &[Runs], target: f64) {
    println!("{}{:>8}  target", header(format!("`verify` of {rows} rows")), "ratio");
    for (runs, first_load) in contenders.iter().zip(first_loads) {
        println!("{}", runs.against(first_load, rows, target));
    }
}

pub fn transactions(rows: u64, contenders: &[Runs], target_megabytes: f64) {
    println!("{}  target", header(format!("A transaction of {rows} rows")));
    for runs in contenders {
        let verdict = verdict(runs.megabytes() < target_megabytes);
        println!("{}  under {target_megabytes} MB {verdict}", runs.figures(rows));
    }
}
