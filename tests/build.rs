//! Makes each file in `scenarios/` a module of tests, so that a new scenario needs no Rust.

use std::path::Path;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
    let mut modules: Vec<String> = fs::read_dir("scenarios")
        .unwrap()
        .filter_map(|entry| {
            let file = entry.unwrap().file_name();
            Some(format!("scenario!({});\n", file.to_str()?.strip_suffix(".scenario")?))
        })
        .collect();
    modules.sort();
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("scenarios.rs"), modules.concat()).unwrap();

    // The tests that damage a target link the prebuilt DuckDB, and must find it again.
    println!("cargo::rerun-if-env-changed=DUCKDB_LIB_DIR");
    if let Ok(folder) = env::var("DUCKDB_LIB_DIR") {
        println!("cargo::rustc-link-arg-tests=-Wl,-rpath,{folder}");
    }
}
