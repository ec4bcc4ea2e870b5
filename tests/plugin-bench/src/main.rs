//! What a plugin costs per event on one core, against the same code compiled natively and against one JSON call per
//! event. `make bench-plugins` builds the other sides, which are in plugins/bench, and runs this.
//!
//! The argument is Cargo's target folder for plugins/. `ONLY=word` runs the cases with that word in their name.

mod columnar;
mod json;

use std::path::Path;
use std::process::{Command, Stdio};

use bench_workload::{BATCH_ROWS, BATCHES, CASES, Case, Column, Measurement, Target};
use tailrace_project::Language;

/// That of the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const LEAST_TIMES_JSON: f64 = 25.0;
const MOST_TIMES_NATIVE: f64 = 3.0;
const LEAST_MEGABYTES_PER_SECOND: f64 = 100.0;

fn main() -> Result<()> {
    let target = std::env::args().nth(1).ok_or("run this with `make bench-plugins`")?;
    let only = std::env::var("ONLY").unwrap_or_default();
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::ASCII_MARKDOWN);
    table.set_header(["ns per event", "plugin", "native", "JSON", "JSON, call only", "target"]);
    for case in CASES.iter().filter(|case| case.name.contains(&only)) {
        eprintln!("measuring {}", case.name);
        table.add_row(run(case, Path::new(&target)).map_err(|error| format!("{}: {error}", case.name))?);
    }
    println!(
        "Batches of {BATCH_ROWS} rows, each at its best time. All sides of a case gave the same output.\n\n{table}"
    );
    Ok(())
}

fn run(case: &Case, target: &Path) -> Result<[String; 6]> {
    let modules = &target.join("wasm32-unknown-unknown/release");
    build_example(case, modules)?;
    let (plan, plugin) = columnar::measure(case, modules)?;
    let native = native(case, target)?;
    let json = case.json_export.map(|export| json::measure(export, case.computes, modules)).transpose()?;
    for (side, other) in [("native", native.as_ref()), ("JSON", json.as_ref().map(|json| &json.whole))] {
        if other.is_some_and(|other| other.answers != plugin.answers) {
            return Err(format!("the {side} side gave other output than the plugin").into());
        }
    }

    let nanos = plugin.nanos_per_event;
    let native = native.map(|native| native.nanos_per_event);
    let (json, call) = json.map(|json| (json.whole.nanos_per_event, json.call_nanos)).unzip();
    let verdict = |is_met| if is_met { "met" } else { "MISSED" };
    let target = match case.target {
        Target::Ratios => format!(
            "{LEAST_TIMES_JSON}x JSON: {}; within {MOST_TIMES_NATIVE}x of native: {}",
            verdict(json.is_some_and(|json| json / nanos >= LEAST_TIMES_JSON)),
            verdict(native.is_some_and(|native| nanos / native <= MOST_TIMES_NATIVE)),
        ),
        Target::NoCall => format!("the plan needs no call: {}", verdict(!plan.needs_call())),
        Target::Throughput => {
            let speed = document_bytes() / nanos * 1000.0;
            let verdict = verdict(speed >= LEAST_MEGABYTES_PER_SECOND);
            format!("{speed:.0} MB/s; at least {LEAST_MEGABYTES_PER_SECOND}: {verdict}")
        }
        Target::None => String::new(),
    };
    // There is no time to show, or to compare with, for a call that the engine does not make.
    let nanos = Some(nanos).filter(|_| plan.needs_call());
    let show = |other: Option<f64>, ratio: fn(f64, f64) -> f64| match (other, nanos) {
        (Some(other), Some(nanos)) => format!("{other:.1} ({:.2}x)", ratio(nanos, other)),
        (Some(other), None) => format!("{other:.1}"),
        (None, _) => String::new(),
    };
    let [json, call] = [json, call].map(|other| show(other, |plugin, json| json / plugin));
    let plugin = nanos.map_or("no call".into(), |nanos| format!("{nanos:.1}"));
    Ok([case.name.into(), plugin, show(native, |plugin, native| plugin / native), json, call, target])
}

/// As `plugin new` and `plugin build` would.
fn build_example(case: &Case, modules: &Path) -> Result<()> {
    let Some((name, _)) = case.plugin.split_once('/') else { return Ok(()) };
    if modules.join(name).exists() {
        std::fs::remove_dir_all(modules.join(name))?;
    }
    let language = if name == "python" { Language::Python } else { Language::JavaScript };
    tailrace_project::build(&tailrace_project::create(name, language, modules)?)?;
    Ok(())
}

fn native(case: &Case, target: &Path) -> Result<Option<Measurement>> {
    let output = Command::new(target.join("release/bench-native")).arg(case.name).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err("the native side failed".into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The mean size of a document.
fn document_bytes() -> f64 {
    let size = |(_, column)| if let Column::Documents(documents) = column { documents.concat().len() } else { 0 };
    (0..BATCHES).flat_map(bench_workload::documents).map(size).sum::<usize>() as f64 / (BATCHES * BATCH_ROWS) as f64
}
