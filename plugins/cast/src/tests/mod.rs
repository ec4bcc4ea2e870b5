use common::parse::Elements;
use common::text::Texts;
use common::types;
use tailrace_plugin::{Batch, Cells, Failure, Schema, Transform, prepare};

use crate::Cast;

fn cast(input: &Schema, to: &str) -> Result<Cast, String> {
    prepare(&format!(r#"{{"columns": {{"v": "{to}"}}}}"#), input, None)
}

fn table(from: &str) -> Schema {
    Schema::new("public", "t").column("v", types::parse(from).unwrap())
}

/// The result's cells, as text.
fn convert(from: &str, rows: usize, cells: Cells, to: &str) -> Result<Vec<String>, Failure> {
    let output = cast(&table(from), to).unwrap().apply(&Batch::new(rows, vec![cells]))?;
    let texts = Texts::of(&output.tables[0].computed[0], types::parse(to).unwrap())?;
    Ok(texts.iter().map(|text| text.unwrap_or("NULL").into()).collect())
}

fn answer(from: &str, value: &str, to: &str) -> String {
    let mut elements = Elements::new(types::parse(from).unwrap());
    elements.push_null();
    elements.push([Some(value)]);
    match convert(from, 2, elements.parse().unwrap(), to) {
        Ok(texts) if texts[0] == "NULL" => texts[1].clone(),
        Err(Failure { row: Some(1), .. }) => "stops".into(),
        other => format!("{other:?}"),
    }
}

#[test]
fn answers_are_those_of_postgres() {
    let wrong = include_str!("answers.txt").lines().filter_map(|line| {
        let [from, value, to, expected] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        Some(answer(from, value, to)).filter(|found| found != expected).map(|found| format!("{line}, not {found}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn text_that_postgres_would_round_stops_and_is_not_quoted() {
    for (value, to) in [("7.25", "decimal(3,1)"), ("2020-01-31 12:00", "date"), ("2020-01-31 12:00+01", "timestamp")] {
        let failure = convert("text", 1, Cells::from_iter([Some(value)]), to).unwrap_err();
        assert!(failure.message.contains(r#"column "v" cannot be cast"#) && !failure.message.contains(value));
    }
    assert_eq!(answer("float8", "0.30000000000000004", "numeric"), "0.30000000000000004");
}

#[test]
fn a_list_is_cast_by_element_or_whole_to_text() {
    let elements = || Cells::from_iter([Some("1"), None, Some(r#"a "\"#), Some("null"), Some("")]);
    let lists = || elements().into_lists([Some(2), None, Some(0), Some(3)]);
    assert_eq!(convert("text[]", 4, lists(), "text").unwrap(), ["{1,NULL}", "NULL", "{}", r#"{"a \"\\","null",""}"#]);
    assert_eq!(convert("text[]", 4, lists(), "int[]").unwrap_err().row, Some(3));
    let slice = elements().into_lists([Some(2), None]);
    assert_eq!(convert("text[]", 2, slice, "bool[]").unwrap(), ["{t,NULL}", "NULL"], "other elements do not count");
}

#[test]
fn a_key_takes_only_a_cast_that_keeps_values_apart() {
    let on_key = |from, to| cast(&Schema { key: vec![0], ..table(from) }, to).err();
    for (from, to) in [("int", "bigint"), ("bigint", "int"), ("uuid", "text"), ("int", "float8"), ("date", "timestamp")]
    {
        assert_eq!(on_key(from, to), None);
    }
    for (from, to) in [("text", "int"), ("text", "uuid"), ("int", "real"), ("bigint", "float8"), ("float8", "int")] {
        assert!(on_key(from, to).unwrap().contains("part of the key"), "{from} to {to}");
    }
}

#[test]
fn mistakes_are_refused() {
    for (from, to, words) in [
        ("uuid", "integer", "is uuid, which has no cast to integer"),
        ("json", "integer", "use json-extract"),
        ("int[]", "bigint", "cast it to an array"),
        ("text", "int[]", "no cast to integer[]"),
        ("text", "varchar(3)", "is unknown"),
        ("text", "decimal(39, 2)", "is unknown"),
    ] {
        let error = cast(&table(from), to).err().unwrap();
        assert!(error.contains(words), "{error}");
    }
    let other = Schema::new("public", "t").column("w", types::parse("TIMESTAMP  WITH TIME ZONE").unwrap());
    assert!(cast(&other, "text").err().unwrap().contains(r#"nearest is "w""#));
}
