use tailrace_tests::Outcome;

/// One contender's runs of one piece of work.
pub struct Runs {
    name: String,
    outcomes: Vec<Outcome>,
}

impl Runs {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), outcomes: Vec::new() }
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
        let (name, seconds) = (&self.name, self.seconds());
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

pub fn rates<'a>(title: String, work: u64, contenders: impl IntoIterator<Item = &'a Runs>) {
    println!("{}", header(title));
    contenders.into_iter().for_each(|runs| println!("{}", runs.figures(work)));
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

pub fn modes(changes: u64, burst: &Runs, continuous: &Runs) {
    rates(format!("A backlog of {changes} changes"), changes, [burst, continuous]);
    println!("Burst is {:.1} times as fast", continuous.seconds() / burst.seconds());
}

pub fn cycle_sizes(targets: [&str; 2], rates: impl Iterator<Item = (u64, [f64; 2])>) {
    println!("\n{:<32}{:>12}{:>12}", "Changes a second in the sink", targets[0], targets[1]);
    rates.for_each(|(size, [a, b])| println!("{:<32}{a:>12.0}{b:>12.0}", format!("A cycle of {size}")));
}

/// Each target in memory, and then spilling.
pub fn spills(changes: u64, memory_bytes: u64, contenders: &[[Runs; 2]]) {
    let (limit, title) =
        (memory_bytes as f64 / 1e6 + 200.0, format!("One cycle of 10 x {:.0} MB", memory_bytes as f64 / 1e6));
    println!("{}{:>8}  target", header(title), "ratio");
    for [in_memory, spilling] in contenders {
        println!("{}", in_memory.figures(changes));
        println!(
            "{}; under {limit:.0} MB {}",
            spilling.against(in_memory, changes, 0.5),
            verdict(spilling.megabytes() < limit)
        );
    }
}
