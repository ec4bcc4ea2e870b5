//! What someone else might do to a target, for which `tailrace` has no command.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use libduckdb_sys::*;
use tailrace_tests::{Pipeline, ensure, eventually};

/// Runs a script on the target, between the cycles of a pipeline that is running, or before its first.
#[track_caller]
pub fn execute(pipeline: &Pipeline, script: &str) {
    match &pipeline.postgres {
        Some(target) => target.sql(script),
        None => with_file(pipeline, script, |_| {}),
    }
}

pub fn back_up(pipeline: &Pipeline) -> Vec<u8> {
    with_file(pipeline, "CHECKPOINT", |file| fs::read(file).unwrap())
}

pub fn restore(pipeline: &Pipeline, backup: &[u8]) {
    // The checkpoint leaves no write-ahead log of the newer file.
    with_file(pipeline, "CHECKPOINT", |file| fs::write(file, backup).unwrap());
}

/// Runs the script, and then `act` while no one has the file open.
#[track_caller]
fn with_file<T>(pipeline: &Pipeline, script: &str, act: impl FnOnce(PathBuf) -> T) -> T {
    let file = pipeline.folder().join("target.duckdb");
    let turn = File::create(file.with_added_extension("turn")).unwrap();
    turn.lock().unwrap();
    if let Some(error) = eventually(|| run(&file, script)) {
        panic!("{script}: {error}");
    }
    let result = act(file);
    turn.unlock().unwrap();
    result
}

/// Fails if the file cannot be opened, and otherwise gives the script's error.
fn run(file: &Path, script: &str) -> Result<Option<String>, String> {
    let (path, script) = (CString::new(file.as_os_str().as_bytes()).unwrap(), CString::new(script).unwrap());
    // SAFETY: each handle is made before its use and destroyed after it, the strings outlive the calls, and all zeros
    // are an empty result.
    unsafe {
        let (mut database, mut connection, mut result) = (null_mut(), null_mut(), std::mem::zeroed());
        ensure(duckdb_open(path.as_ptr(), &mut database) == DuckDBSuccess, "the target cannot be opened")?;
        assert_eq!(duckdb_connect(database, &mut connection), DuckDBSuccess);
        let has_failed = duckdb_query(connection, script.as_ptr(), &mut result) != DuckDBSuccess;
        let error = has_failed.then(|| CStr::from_ptr(duckdb_result_error(&mut result)).to_string_lossy().into_owned());
        duckdb_destroy_result(&mut result);
        duckdb_disconnect(&mut connection);
        duckdb_close(&mut database);
        Ok(error)
    }
}
