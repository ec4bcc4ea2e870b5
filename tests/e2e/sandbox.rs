//! Whatever a plugin does, the host lives, names the plugin, the table and the row, and loses no row.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use tailrace_tests::{Database, Outcome, Pipeline, Process, Route, repository};

use crate::assert_ok;

fn transform(misdeed: &str) -> String {
    let plugin = repository().join("plugins/dist/unruly.wasm");
    format!("[[transforms]]\nplugin = {plugin:?}\ntables = ['public.t']\nconfig.misdeed = '{misdeed}'\n")
}

/// Three rows from a file.
fn pipeline(transform: &str) -> Pipeline {
    let pipeline = Pipeline::from_text(&format!(
        "name = 'sandbox'
         source = {{ type = 'file', path = 't.csv' }}
         tables.'public.t' = {{ key = ['id'], types.id = 'integer' }}
         target = {{ type = 'duckdb', path = 'target.duckdb' }}
         {transform}"
    ));
    fs::write(pipeline.folder().join("t.csv"), format!("id,body\n1,a\n2,{}\n3,c\n", "b".repeat(100_000))).unwrap();
    pipeline
}

fn run(misdeed: &str, limits: &str) -> Outcome {
    pipeline(&(transform(misdeed) + limits)).run_once()
}

#[test]
fn each_misdeed_names_its_row() {
    for (misdeed, limits, words) in [
        ("panic", "", "two is  [31mtoo many"),
        ("trap", "", "it crashed"),
        ("loop", "limits.time = '200ms'", "more than its 200ms"),
        ("recurse", "", "overflowed its stack"),
        ("hoard", "", "more than its 1024 MB"),
        ("hoard", "limits.memory_bytes = 33554432", "more than its 32 MB"),
        ("connect", "", "wasi:sockets/instance-network#instance-network, and a plugin has no network"),
        ("flood", "", "more than the limit of 512 MB"),
        ("multiply", "", "over the limit of 512 MB"),
        ("wild-pointer", "", "out of bounds"),
        ("stray-row", "", "out of range"),
        ("short-column", "", "column note: it has 0 cells for 1 rows"),
        ("bad-text", "", "column note: "),
    ] {
        run(misdeed, limits).exits(2).fails(&["unruly.wasm on public.t", "with id = 2", words]).never_mentions("\x1b");
    }
    run("panic-early", "").exits(2).fails(&["unruly.wasm on public.t", "not even one row"]);
    run("panic-in-company", "").exits(2).fails(&["unruly.wasm on public.t", "batch of 3 rows", "a crowd"]);
}

#[test]
fn the_log_is_rationed() {
    let log = run("chatter", "").succeeds().stderr;
    assert_eq!(log.matches(": chatter").count(), 100);
    assert!(log.contains("the rest are dropped") && log.len() < 250_000, "{} bytes", log.len());
}

#[test]
fn wasi_shows_nothing_of_the_machine() {
    let pipeline = pipeline(&transform("look-around"));
    assert!(pipeline.run_once().succeeds().stderr.contains("unruly.wasm: looking around"));
    let notes = pipeline.query("SELECT DISTINCT note FROM public.t").unwrap();
    assert_ok(notes.are(&["time 0; random 32557; 0 variables; folder false"]));
}

#[test]
fn a_file_that_is_no_plugin_is_told_what_one_is() {
    let pipeline = pipeline("");
    let inspect = |file| Process::run(pipeline.tailrace().args(["plugin", "inspect", file]));
    let write = |file, bytes: &[u8]| fs::write(pipeline.folder().join(file), bytes).unwrap();

    write("empty.wasm", b"\0asm\x01\0\0\0");
    inspect("empty.wasm").fails(&["empty.wasm", "does not export tailrace:plugin/transform@0.1.0"]);
    // One type, and a function of it that is imported as env.dial.
    write("foreign.wasm", b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x02\x0c\x01\x03env\x04dial\0\0");
    inspect("foreign.wasm").fails(&["foreign.wasm", "env", "can import only"]);
    File::create(pipeline.folder().join("huge.wasm")).unwrap().set_len(1 << 40).unwrap();
    inspect("huge.wasm").fails(&["huge.wasm", "over the limit of 128 MB"]);

    let module = fs::read(repository().join("plugins/dist/rename.wasm")).unwrap();
    for (version, outcome) in [(b"@0.1.9", "tailrace:plugin@0.1.9"), (b"@0.2.0", "built for version 0.2.0")] {
        let mut module = module.clone();
        let places: Vec<_> = (0..module.len()).filter(|&at| module[at..].starts_with(b"@0.1.0")).collect();
        places.into_iter().for_each(|at| module[at..][..6].copy_from_slice(version));
        write("other.wasm", &module);
        let Outcome { stdout, stderr, .. } = inspect("other.wasm");
        assert!((stdout + &stderr).contains(outcome), "{stderr}");
    }
}

#[test]
fn compiled_code_is_kept_only_where_no_one_else_can_write() {
    let pipeline = pipeline("");
    let (caches, folder) = (pipeline.folder().join("caches"), pipeline.folder().join("caches/tailrace/compiled"));
    let inspect =
        || Process::run(pipeline.tailrace().args(["plugin", "inspect", "rename"]).env("XDG_CACHE_HOME", &caches));

    inspect().succeeds().never_mentions("warning");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_ne!(folder.read_dir().unwrap().count(), 0);

    fs::remove_dir_all(&folder).unwrap();
    fs::set_permissions(&caches, Permissions::from_mode(0o777)).unwrap();
    assert!(inspect().succeeds().stderr.contains("caches is open to other users"));
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}

#[test]
fn a_trap_holds_the_position_and_filters_nothing_out() {
    let source = Database::shared();
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0)");
    let pipeline = Pipeline::new(&source, Route::Direct).with(&transform("panic"));
    pipeline.run_once().succeeds();
    source.sql("INSERT INTO t VALUES (1), (2), (3)");
    source.sql("INSERT INTO t SELECT generate_series(4, 20003)");
    for _ in 0..2 {
        pipeline.run_once().fails(&["unruly.wasm on public.t", "with id = 2", "too many"]);
    }
    assert_ok(pipeline.query("SELECT id FROM public.t").unwrap().are(&["0"]));
    pipeline.configure(&transform("none"));
    pipeline.run_once().succeeds();
    assert_ok(pipeline.query("SELECT count(*) FROM public.t").unwrap().are(&["20004"]));
}

#[test]
fn an_error_does_not_name_a_key_that_is_masked_later() {
    let source = Database::shared();
    source.sql("CREATE TABLE t (login text PRIMARY KEY, id int); INSERT INTO t VALUES ('hunter', 2)");
    let mask = "[[transforms]]\nplugin = 'mask'\ntables = ['public.t']
                config = { columns = ['login'], method = 'hash', key = 'sixteen bytes or more' }";
    let pipeline = Pipeline::new(&source, Route::Direct).with(&(transform("panic") + mask));
    pipeline.run_once().fails(&["in a row of public.t", "too many"]).never_mentions("hunter");
}
