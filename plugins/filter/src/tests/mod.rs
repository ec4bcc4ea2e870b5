mod things;

use tailrace_plugin::{Batch, Failure, FanOut, Scalar, Schema, Transform};

use crate::{Config, Filter};
use things::things;

fn filter(sql: &str, input: &Schema) -> Result<Filter, String> {
    Filter::prepare(Config { r#where: sql.into() }, input, None)
}

fn passing(sql: &str, input: &Schema) -> Result<Vec<u32>, Failure> {
    let mut filter = filter(sql, input).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let cells = things().1;
    let columns = filter.plan().reads.iter().map(|&read| cells[read as usize].clone()).collect();
    Ok(filter.apply(&Batch::new(5, columns))?.tables.remove(0).sources)
}

/// `T`, `F` or `-` for each row.
fn answer(sql: &str, input: &Schema) -> String {
    let (Ok(truths), Ok(falsehoods)) = (passing(sql, input), passing(&format!("NOT ({sql}\n)"), input)) else {
        return "error".into();
    };
    let symbol = |row| match (truths.contains(&row), falsehoods.contains(&row)) {
        (true, false) => 'T',
        (false, true) => 'F',
        (false, false) => '-',
        (true, true) => '?',
    };
    (0..5).map(symbol).collect()
}

fn answers() -> impl Iterator<Item = (&'static str, &'static str)> + Clone {
    include_str!("answers.txt").lines().map(|line| line.split_once("  ").unwrap())
}

#[test]
fn answers_are_those_of_postgres() {
    let input = things().0;
    let wrong: Vec<_> = answers().filter(|(expected, sql)| answer(sql, &input) != *expected).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_refusal_gives_the_position_and_cause() {
    for case in include_str!("refusals.txt").split("\n\n") {
        let (sql, expected) = case.trim_end().split_once('\n').unwrap();
        assert_eq!(filter(sql, &things().0).err().as_deref(), Some(expected), "{sql}");
    }
}

#[test]
fn only_the_named_columns_are_read_and_each_once() {
    let plan = filter("name <> '' AND (id > 1 OR name IS NULL)", &things().0).unwrap().plan();
    assert_eq!(plan.reads, [9, 0]);
    assert_eq!((plan.tables[0].fan_out, plan.tables[0].columns.len()), (FanOut::AtMostOne, 20));
}

#[test]
fn a_failure_names_the_row() {
    let failure = |sql| passing(sql, &things().0).unwrap_err();
    assert_eq!(failure("1 / (id - 3) = 0").row, Some(2));
    assert!(failure("1 % (id - 3) = 0").message.contains("divides by zero"));
    assert_eq!(failure("small + small > 0").row, Some(1));
    assert!(failure("small + small > 0").message.contains("out of range for smallint"));
}

#[test]
fn a_guard_that_is_null_protects_the_row_too() {
    assert_eq!(passing("small > 0 AND 6 / (5 - id) > 2", &things().0), Ok(vec![3]));
}

#[test]
fn a_column_still_to_come_is_null() {
    let open = Schema { upcoming: vec!["la".into()], ..things().0 };
    assert_eq!(answer("later IS NULL", &open), "TTTTT");
    assert_eq!(answer("later OR later + 1 > 2.5 OR later LIKE 'a%' OR later IN ('a', 'b') OR id = 2", &open), "-T---");
    assert!(filter("Label = 'a'", &open).is_err(), "a slip of case is not a column still to come");
}

#[test]
fn size_is_limited_and_the_largest_conditions_run() {
    let input = things().0;
    let refusal = |sql: String| filter(&sql, &input).err().unwrap();
    for opener in ["(", "NOT ", "- ", "id IN ("] {
        assert!(refusal(opener.repeat(5000)).contains("may nest 50 levels"), "{opener}");
    }
    assert!(refusal("id + ".repeat(5000)).contains("100 arithmetic operators"));
    assert!(refusal(" ".repeat(70_000)).contains("65536 bytes"));

    let deepest = format!("{}id{} = 102{}", "(TRUE AND ".repeat(50), " + 1".repeat(100), ") IS TRUE".repeat(50));
    assert_eq!(passing(&deepest, &input), Ok(vec![1]));
    let list: Vec<_> = (4..10_000).map(|id| id.to_string()).collect();
    assert_eq!(passing(&format!("id IN ({})", list.join(",")), &input), Ok(vec![3, 4]));
    assert_eq!(passing(&format!("{}id = 1", "id = 3 OR ".repeat(5000)), &input), Ok(vec![0, 2]));
}

#[test]
fn a_pattern_of_many_wildcards_does_not_explode() {
    let input = Schema::new("public", "notes").column("body", Scalar::Text);
    let mut filter = filter(&format!("body LIKE '{}b'", "%a".repeat(50)), &input).unwrap();
    let bodies = ["a".repeat(5000), "a".repeat(5000) + "b"];
    let output = filter.apply(&Batch::new(2, vec![bodies.into_iter().map(Some).collect()])).unwrap();
    assert_eq!(output.tables[0].sources, [1]);
}

#[test]
fn a_damaged_condition_is_refused_with_a_position_or_runs() {
    let input = things().0;
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<char> = "'\"()-+.:e09 %\\é\0".chars().collect();
    for (_, sql) in answers().cycle().take(10_000) {
        let mut characters: Vec<char> = sql.chars().collect();
        let at = random.usize(..characters.len());
        characters.splice(at..at + random.usize(..2), random.choice(&noise).copied());
        let sql = String::from_iter(characters);
        match filter(&sql, &input) {
            Ok(_) => assert!(passing(&sql, &input).err().is_none_or(|failure| failure.row.is_some()), "{sql}"),
            Err(error) => assert!(error.starts_with("`where`, at character "), "{sql}: {error}"),
        }
    }
}
