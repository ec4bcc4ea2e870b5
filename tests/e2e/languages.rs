//! A plugin in each interpreted language, from `plugin new` on. Compiling a component takes long, so the example and
//! the transform in `languages/` share one.

use std::fs;
use std::path::Path;

use tailrace_tests::{Outcome, Process, Scratch, tailrace};

/// Each type with a value, as the file source reads it and `plugin test` writes it.
const VALUES: [(&str, &str); 17] = [
    ("boolean", "true"),
    ("smallint", "-32768"),
    ("integer", "2147483647"),
    ("bigint", "-9223372036854775807"),
    ("real", "1.5"),
    ("double precision", "0.1"),
    ("decimal(38,2)", "-123456789012345678901234567890123456.78"),
    ("numeric", "1234567890123456789012345678901234567890.000000000001"),
    ("text", r#""né😀""#),
    ("bytea", r#""AP8=""#),
    ("date", r#""1969-12-31""#),
    ("time", r#""23:59:59.999999""#),
    ("timestamp", r#""9999-12-31T23:59:59.999999""#),
    ("timestamptz", r#""1969-12-31T23:59:59.000001Z""#),
    ("interval", r#""P14M3DT-6.000007S""#),
    ("uuid", r#""f23e4567-e89b-12d3-a456-426614174080""#),
    ("json", r#"{"a":[12345678901234567890.123456789,null,"é"]}"#),
];

#[test]
fn python() {
    let project = Project::new("python");
    project.write("every_type.py", include_str!("languages/every_type.py"));
    project.edit("plugin.py", |text| text + "from every_type import every_type\n");
    project.passes_its_tests("large_orders", "ValueError: unlucky (every_type.py:17)");
}

#[test]
fn javascript() {
    let project = Project::new("js");
    project.write("every_type.js", include_str!("languages/every_type.js"));
    project.edit("plugin.js", |text| text + "export * from './every_type.js';\n");
    project.passes_its_tests("default", "Error: unlucky (every_type.js:13)");
}

struct Project(Scratch);

impl Project {
    fn new(language: &str) -> Self {
        let scratch = Scratch::new("plugin");
        plugin(scratch.path(), &["new", "mine", "--lang", language]).succeeds();
        Self(scratch)
    }

    fn write(&self, file: &str, text: &str) {
        self.0.write(&format!("mine/{file}"), text);
    }

    fn edit(&self, file: &str, change: impl FnOnce(String) -> String) {
        self.write(file, &change(fs::read_to_string(self.0.path().join("mine").join(file)).unwrap()));
    }

    fn passes_its_tests(&self, example: &str, exception: &str) {
        let folder = self.0.path().join("mine");
        plugin(&folder, &["build"]).succeeds();

        self.edit("tests/orders.toml", |text| {
            text.replace("minimum =", &format!("transform = '{example}', minimum ="))
        });
        self.write_every_type_test(&[1, 2]);
        let tested = plugin(&folder, &["test"]).succeeds().prints(&["orders", "types"]);
        assert!(tested.stderr.contains("saw row 2"), "{tested}");

        self.write_every_type_test(&[1, 13, 2]);
        plugin(&folder, &["test", "tests/types.toml"]).exits(1).prints(&["public.types", "id = 13", exception]);
    }

    /// The first row has each value alone and in a list, and the others have NULLs.
    fn write_every_type_test(&self, ids: &[u32]) {
        let columns = VALUES.iter().flat_map(|(name, value)| {
            [(name.to_string(), value.to_string()), (format!("{name}[]"), format!("[{value},null]"))]
        });
        let columns: Vec<_> = columns.collect();
        let (mut input, mut expected) = (String::new(), String::new());
        for &id in ids {
            let or_null = |value| if id == 1 { value } else { "null" };
            let cells: String = columns.iter().map(|(name, value)| format!(",{name:?}:{}", or_null(value))).collect();
            let plus_one = or_null("-123456789012345678901234567890123455.78");
            input += &format!("{{\"id\":{id}{cells}}}\n");
            let after = format!("{{\"id\":{id}{cells},\"plus_one\":{plus_one}}}");
            expected += &format!("{{\"table\":\"public.types\",\"op\":\"read\",\"after\":{after}}}\n");
        }
        let types: String = columns.iter().map(|(name, _)| format!("types.{name:?} = {name:?}\n")).collect();
        let pipeline = format!(
            "source = {{ type = 'file', path = 'types.jsonl' }}
             transforms = [{{ plugin = '../mine.wasm', tables = ['public.types'], config.transform = 'every_type' }}]
             [tables.'public.types']
             key = ['id']
             {types}"
        );
        self.write("tests/types.toml", &pipeline);
        self.write("tests/types.jsonl", &input);
        self.write("tests/types.expected.jsonl", &expected);
    }
}

fn plugin(folder: &Path, arguments: &[&str]) -> Outcome {
    Process::run(tailrace().current_dir(folder).arg("plugin").args(arguments))
}
