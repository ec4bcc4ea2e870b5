use common::text::Texts;
use common::types;
use tailrace_plugin::{Batch, Cells, Conversion, Plan, Scalar, Schema, Table, Transform, prepare};

use crate::JsonExtract;

const DOCUMENT: &str = r#"{"n": 1, "n": 9007199254740993, "p": 1.50, "s": "é\n", "no": null, "t": true, "q": "12",
    "a.b": {"say \"x\"": 2}, "\u0065": 1e2, "xs": [{"k": "first"}, {"k": "last"}], "ns": [1, null], "d": "2020-01-31"}"#;

fn extract(settings: &str) -> Result<JsonExtract, String> {
    let input = Schema::new("public", "t").key_column("id", Scalar::Int32).column("doc", Scalar::Json);
    prepare(&format!(r#"{{"column": "doc", {settings}}}"#), &input, None)
}

/// What the second of two rows gives, as text.
fn value(document: &str, path: &str, type_name: &str) -> String {
    let mut plugin = extract(&format!(r#""fields": [{{"path": {path:?}, "type": "{type_name}"}}]"#)).unwrap();
    match plugin.apply(&Batch::new(2, vec![Cells::from_iter([None, Some(document)])])) {
        Ok(output) => {
            let texts = Texts::of(&output.tables[0].computed[0], types::parse(type_name).unwrap()).unwrap();
            assert_eq!(texts.get(0), None);
            texts.get(1).unwrap_or("NULL").into()
        }
        Err(failure) => format!("stops at {}", failure.row.unwrap()),
    }
}

#[test]
fn a_path_gives_its_value_null_or_a_failure() {
    for (path, type_name, expected) in [
        ("n", "bigint", "9007199254740993"),
        ("p", "numeric", "1.50"),
        ("p", "decimal(5, 1)", "1.5"),
        ("p", "text", "1.50"),
        ("e", "integer", "100"),
        ("q", "integer", "12"),
        ("s", "text", "é\n"),
        ("s", "json", r#""é\n""#),
        ("t", "boolean", "true"),
        ("d", "date", "2020-01-31"),
        (r#""a.b"."say ""x""""#, "smallint", "2"),
        ("xs[0].k", "text", "first"),
        ("xs[-1]", "json", r#"{"k": "last"}"#),
        ("ns", "bigint[]", "{1,NULL}"),
        ("no", "json", "NULL"),
        ("no", "text[]", "NULL"),
        ("N", "text", "NULL"),
        ("xs[2]", "text", "NULL"),
        ("xs[-3]", "text", "NULL"),
        ("xs.k", "text", "NULL"),
        ("[0]", "text", "NULL"),
        ("n.m", "text", "NULL"),
        ("n", "integer", "stops at 1"),
        ("p", "bigint", "stops at 1"),
        ("s", "bigint", "stops at 1"),
        ("t", "integer", "stops at 1"),
        ("ns[0]", "boolean", "stops at 1"),
        ("xs", "text", "stops at 1"),
        ("xs", "text[]", "stops at 1"),
        ("n", "bigint[]", "stops at 1"),
    ] {
        assert_eq!(value(DOCUMENT, path, type_name), expected, "{path} as {type_name}");
    }
    assert_eq!(value(r#"{"n": 1,}"#, "n", "text"), "stops at 1");
}

#[test]
fn fields_are_converted_from_the_document_and_may_take_its_name() {
    let fields = r#""keep": false, "fields": [{"path": "to.lines[0]"}, {"path": "n", "type": "int", "name": "doc"}]"#;
    let table = Table::new("t").keep("id", 0).convert("doc_to_lines_0", Conversion::of(1, Scalar::Text));
    let expected = Plan::new([table.convert("doc", Conversion::of(1, Scalar::Int32))]).reading([1]);
    assert_eq!(extract(fields).unwrap().plan(), expected);
}

#[test]
fn mistakes_are_refused() {
    let refusal = |fields: &str| extract(&format!(r#""fields": [{fields}]"#)).err().unwrap();
    for (path, at) in [("", 1), ("$.a", 1), ("é..b", 2), ("a[*]", 2), ("a.*", 2), ("a[0]b", 5), ("a.\"b", 2)] {
        let error = refusal(&format!(r#"{{"path": {path:?}}}"#));
        assert!(error.starts_with(&format!("field 1: `path` makes no sense from character {at};")), "{path}: {error}");
    }
    assert!(refusal(r#"{"path": "a.b"}, {"path": "a_b"}"#).starts_with(r#"field 2: the name "doc_a_b" is taken"#));
    assert!(refusal(r#"{"path": "a", "type": "varchar(3)"}"#).contains("`type` is unknown"));
    assert!(refusal(r#"{"path": "a", "as": "b"}"#).contains("`as`"));
    assert!(refusal("").contains("`fields` is empty"));
}
