//! Makes each file in `scenarios/` a module of tests, so that a new scenario needs no Rust.

use std::path::Path;
use std::{env, fs};

/// Each of `Way`'s fields, with its two values.
const CHOICES: [(&str, [&str; 2]); 4] = [
    ("route", ["Route::Direct", "Route::Kafka"]),
    ("mode", ["Mode::Once", "Mode::Live"]),
    ("weather", ["Weather::Clean", "Weather::Killed"]),
    ("target", ["Target::Duckdb", "Target::Postgres"]),
];

/// A test for each way, which passes it to `play`. A way is a bit for each choice. `make test` runs only the `usual`
/// ones and their opposites, so each pair has both values of every choice.
fn tests(play: &str, usual: &[usize]) -> String {
    let test = |way: usize| {
        let chosen = CHOICES.iter().enumerate().map(|(bit, (field, values))| (field, values[way >> bit & 1]));
        let name: Vec<_> =
            chosen.clone().filter_map(|(_, value)| Some(value.split_once("::")?.1.to_lowercase())).collect();
        let fields: Vec<_> = chosen.map(|(field, value)| format!("{field}: crate::scenario::{value}")).collect();
        let ignore =
            if usual.contains(&way) || usual.contains(&(15 - way)) { "" } else { "#[ignore = \"`make e2e` runs it\"]" };
        format!(
            "#[test] {ignore} fn {}() {{ {play}crate::scenario::Way {{ {} }}) }}\n",
            name.join("_"),
            fields.join(", ")
        )
    };
    (0..16).map(test).collect()
}

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
    let module = |name: &str| {
        let usual = [0, 3, 5, 6][name.bytes().map(usize::from).sum::<usize>() % 4];
        format!("mod {name} {{\n{}}}\n", tests(&format!("super::play_file({name:?}, "), &[usual]))
    };
    let files = fs::read_dir("scenarios").unwrap().map(|entry| entry.unwrap().file_name());
    let mut modules: Vec<_> = files.filter_map(|file| file.to_str()?.strip_suffix(".scenario").map(module)).collect();
    modules.sort();
    let write = |file, text: String| fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join(file), text).unwrap();
    write("scenarios.rs", modules.concat());
    write("random.rs", tests("play_random(", &[0, 6]));

    // The tests that damage a target link the prebuilt DuckDB, and must find it again.
    println!("cargo::rerun-if-env-changed=DUCKDB_LIB_DIR");
    if let Ok(folder) = env::var("DUCKDB_LIB_DIR") {
        println!("cargo::rustc-link-arg-tests=-Wl,-rpath,{folder}");
    }
}
