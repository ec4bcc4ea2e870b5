//! A binary that links the prebuilt DuckDB finds it again with no environment set.

fn main() {
    println!("cargo::rerun-if-env-changed=DUCKDB_LIB_DIR");
    if let (Ok(folder), Err(_)) = (std::env::var("DUCKDB_LIB_DIR"), std::env::var("CARGO_FEATURE_BUNDLED")) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
