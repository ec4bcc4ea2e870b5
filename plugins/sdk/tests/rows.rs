//! The row level, through its macros.

use std::borrow::Cow;

use tailrace_plugin::testing::{columns, run, schema};
use tailrace_plugin::{
    Batch, Date, Decimal, Failure, FanOut, Interval, Json, Row, Scalar, Schema, Time, Timestamp, TimestampTz,
    Transform, Uuid, prepare, transform,
};

#[derive(Row, Clone, Debug, Default, PartialEq)]
struct Everything<'a> {
    flag: Option<bool>,
    small: Option<i16>,
    medium: Option<i32>,
    large: Option<i64>,
    single: Option<f32>,
    double: Option<f64>,
    numeric: Option<Decimal>,
    #[row(decimal(5, 2), column = "Price")]
    price: Option<Decimal>,
    r#type: Option<&'a str>,
    owned: String,
    either: Cow<'a, str>,
    bytes: &'a [u8],
    owned_bytes: Option<Vec<u8>>,
    date: Option<Date>,
    time: Option<Time>,
    local: Option<Timestamp>,
    instant: Option<TimestampTz>,
    interval: Option<Interval>,
    uuid: Option<Uuid>,
    json: Option<Json<'a>>,
    tags: Option<Vec<Option<&'a str>>>,
}

#[transform]
fn copy(row: Everything) -> Everything {
    row
}

#[test]
fn every_type_is_read_as_it_was_written() {
    let full = Everything {
        flag: Some(true),
        small: Some(-1),
        medium: Some(-2),
        large: Some(-3),
        single: Some(0.5),
        double: Some(0.1),
        numeric: Decimal::new(-1, 30),
        price: Decimal::new(15, 1),
        r#type: Some("né"),
        owned: "a".into(),
        either: "b".into(),
        bytes: &[0xff],
        owned_bytes: Some(vec![0]),
        date: Some(Date::INFINITY),
        time: Time::from_hms(24, 0, 0),
        local: Some(Timestamp::from_micros(-1)),
        instant: Some(TimestampTz::NEG_INFINITY),
        interval: Some(Interval { months: 1, days: -2, nanos: 3 }),
        uuid: Some(Uuid::from_bytes([7; 16])),
        json: Json::new("[1]").ok(),
        tags: Some(vec![Some("x"), None]),
    };
    let no_tags = Everything { tags: Some(Vec::new()), ..Default::default() };
    let rows: Vec<_> = [full, Everything::default(), no_tags].into_iter().cycle().take(20).collect();
    assert_eq!(run::<copy>("{}", &rows).unwrap().rows::<Everything>().unwrap(), rows);
    assert!(run::<copy>(r#"{"a": 1}"#, &rows).unwrap_err().message.contains("unknown field `a`"));
}

#[derive(serde::Deserialize)]
struct Config {
    rate: Decimal,
}

#[derive(Row)]
struct Order {
    count: i64,
    total: Decimal,
}

#[derive(Row, Debug, PartialEq)]
struct Taxed<'a> {
    size: &'a str,
    #[row(decimal(4, 2))]
    total: Decimal,
}

#[transform]
fn tax(config: &Config, order: Order) -> Result<Option<Taxed<'static>>, &'static str> {
    let total = order.total.checked_mul(config.rate).ok_or("the total is too large")?;
    Ok((order.count > 0).then_some(Taxed { size: if order.count > 9 { "bulk" } else { "small" }, total }))
}

const RATE: &str = r#"{"rate": 1.25}"#;

#[derive(Row)]
struct Stored {
    total: Option<i32>,
    count: i16,
    note: &'static str,
}

fn stored(count: i16, total: Option<i32>) -> Stored {
    Stored { total, count, note: "kept" }
}

#[test]
fn rows_are_filtered_and_columns_replaced_in_place() {
    let tables = run::<tax>(RATE, &[stored(1, Some(2)), stored(0, Some(4)), stored(10, Some(8))]).unwrap();
    let taxed = [("small", "2.5"), ("bulk", "10")].map(|(size, total)| Taxed { size, total: total.parse().unwrap() });
    assert_eq!(tables.rows::<Taxed>().unwrap(), taxed);

    let plan = prepare::<tax>(RATE, &schema::<Stored>(), None).unwrap().plan();
    assert!(plan.tables[0].columns.iter().map(|column| &column.name).eq(["total", "count", "note", "size"]));
    assert_eq!((plan.reads, plan.tables[0].fan_out), (vec![1, 0], FanOut::AtMostOne));
}

#[test]
fn a_failure_names_its_row_and_the_remedy() {
    let failure = |rate, total| run::<tax>(rate, &[stored(0, Some(0)), stored(1, total)]).unwrap_err();
    let at_second = |message| Failure::at(1, message);
    assert_eq!(failure(RATE, None), at_second("column \"total\" is NULL; make the plugin's field `total` an `Option`"));
    assert_eq!(failure(r#"{"rate": "1e37"}"#, Some(10)), at_second("the total is too large"));
    for (rate, total) in [(RATE, 80), (r#"{"rate": 1.001}"#, 1)] {
        assert!(failure(rate, Some(total)).message.starts_with("column \"total\" is decimal(4, 2), which cannot hold"));
    }
}

#[test]
fn prepare_checks_names_types_and_the_key() {
    let table = || Schema::new("public", "orders").column("count", Scalar::Int64);
    let refusal = |schema| prepare::<tax>(RATE, &schema, None).err().unwrap();
    assert!(refusal(table().column("Total", Scalar::Numeric)).ends_with("the nearest is \"Total\""));
    assert_eq!(
        refusal(table().column("total", Scalar::Float64.list())),
        "column \"total\" of public.orders is double precision[], which the plugin's field `total` cannot read; use \
         `Vec<f64>`"
    );
    assert!(refusal(table().key_column("total", Scalar::Numeric)).contains("is in the key"));
}

#[derive(Row)]
struct Document {
    doc_tags: Option<Vec<i64>>,
}

#[transform]
fn untagged(document: Document) -> bool {
    document.doc_tags.is_none()
}

#[test]
fn a_column_that_is_yet_to_come_is_null() {
    let open = Schema { upcoming: vec!["doc".into()], ..Schema::new("public", "orders") };
    let output = prepare::<untagged>("{}", &open, None).unwrap().apply(&Batch::new(2, Vec::new())).unwrap();
    assert_eq!(output.tables[0].sources, [0, 1]);

    let closed = open.column("doc_tags", Scalar::Int64.list());
    let cells = columns(&[Document { doc_tags: Some(vec![1]) }, Document { doc_tags: None }]).unwrap();
    let output = prepare::<untagged>("{}", &closed, None).unwrap().apply(&Batch::new(2, cells)).unwrap();
    assert_eq!(output.tables[0].sources, [1]);
}

#[derive(Row)]
struct Note<'a> {
    note: &'a str,
}

#[derive(Row, Debug, PartialEq)]
struct Label<'a> {
    start: Option<&'a str>,
    kind: &'static str,
}

/// The name is also that of a variable in the generated code.
#[transform]
fn config<'a>(_: &Config, row: Note<'a>) -> Label<'a> {
    Label { start: row.note.get(..2), kind: "note" }
}

#[test]
fn a_computed_column_may_borrow_from_the_input() {
    #[derive(Row)]
    struct Start {
        start: String,
    }
    assert_eq!(run::<config>(RATE, &[stored(1, None)]).unwrap().rows::<Start>().unwrap()[0].start, "ke");
}
