//! A plugin author's commands.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tailrace_tests::{Database, Pipeline, Process, Route, repository, tools};

/// Writes each block of `docs/plugins.md` that names a file, and runs each command.
#[test]
fn the_tutorial_does_what_it_says() {
    let scratch = Pipeline::from_text("");
    let binaries = [PathBuf::from(scratch.tailrace().get_program()).with_file_name(""), tools()];
    let path = env::join_paths(binaries.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let untimed = |line: &str| {
        line.rsplit_once(", ").filter(|_| line.ends_with("ns per row")).map_or(line, |it| it.0).to_string()
    };

    let (page, mut folder) =
        (fs::read_to_string(repository().join("docs/plugins.md")).unwrap(), scratch.folder().to_owned());
    let mut commands = 0;
    for (label, text) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        if let Some((_, file)) = label.split_once(" file=") {
            fs::write(folder.join(file), text).unwrap();
        }
        for (command, expected) in text.split("$ ").filter(|_| label == "console").filter_map(|it| it.split_once('\n'))
        {
            if let Some(inner) = command.strip_prefix("cd ") {
                folder.push(inner);
                continue;
            }
            let mut shell = Command::new("sh");
            shell.args(["-c", command]).current_dir(&folder).env("PATH", &path);
            shell.env("CARGO_TARGET_DIR", PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("tutorial"));
            let outcome = Process::run(&mut shell).exits(command.contains("plugin diff").into());
            assert!(outcome.stdout.lines().map(untimed).eq(expected.lines().map(untimed)), "{command}: {outcome}");
            commands += 1;
        }
    }
    assert!(commands >= 10, "only {commands} commands were found");
}

#[test]
fn a_test_of_changes_says_how_the_output_differs() {
    let test = Pipeline::from_text(
        "source = { type = 'file', path = 'events.jsonl' }
         tables.'public.t'.key = ['id']
         transforms = [{ plugin = 'filter', tables = ['public.t'], config.where = 'n > 0' }]",
    );
    let event =
        |op, n| format!(r#"{{"op":"{op}","after":{{"id":1,"n":{n}}},"source":{{"schema":"public","table":"t"}}}}"#);
    let write = |file, text: &str| fs::write(test.folder().join(file), text).unwrap();
    let run = || Process::run(test.tailrace().args(["plugin", "test", "pipeline.toml"]));
    write("events.jsonl", &[event("c", 1), event("u", 0)].join("\n"));
    let insert = r#"{"table":"public.t","op":"insert","after":{"id":1,"n":1}}"#;
    let delete = r#"{"table":"public.t","op":"delete","before":{"id":1}}"#;

    run().exits(1).prints(&["does not exist", insert, delete]);
    write("pipeline.expected.jsonl", insert);
    run().exits(1).prints(&["failed", &format!("not expected: {delete}")]);
    write("pipeline.expected.jsonl", &[insert, delete].join("\r\n"));
    run().succeeds().prints(&["ok; 2 rows in, 2 out", "ns per row"]);
    test.configure("transforms = [{ plugin = 'filter', tables = ['public.tt'], config.where = 'n > 0' }]");
    run().exits(1).prints(&["matches public.tt; did you mean public.t?"]);
}

#[test]
fn a_diff_reads_the_source_and_follows_a_renamed_column() {
    let source = Database::shared();
    source.sql(
        "CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a SELECT i, i FROM generate_series(1, 100000) i;
         CREATE TABLE b (id int PRIMARY KEY, n int); INSERT INTO b VALUES (1, 1)",
    );
    let filter =
        |least| format!("transforms = [{{ plugin = 'filter', tables = ['public.*'], config.where = 'n >= {least}' }}]");
    let pipeline = Pipeline::new(&source, Route::Direct).with(&filter(3));
    pipeline.run_once().succeeds();
    source.sql("ALTER TABLE b RENAME n TO m");
    let diff = |arguments: &[&str]| {
        Process::run(
            pipeline.tailrace().args(["plugin", "diff", "pipeline.toml", "new.toml", "--rows=10"]).args(arguments),
        )
    };
    let current = fs::read_to_string(pipeline.folder().join("pipeline.toml")).unwrap();
    fs::write(pipeline.folder().join("new.toml"), current.replace(">= 3", ">= 2")).unwrap();

    diff(&[]).exits(1).prints(&[
        "public.a: changes in its first 10 rows",
        "1 come and 0 go",
        "+ id = 2",
        "public.b: no change",
    ]);
    diff(&["--table=public.b"]).succeeds();
    diff(&["--table=public.c"]).exits(2).fails(&["no captured table matches public.c"]);
}
