//! The table of `things.sql`, as a plugin is given it.

use tailrace_plugin::{Cells, ColumnType, Scalar, Schema};

const HOUR: i64 = 3_600_000_000;
const DAYS_TO_2020: i32 = 18_262;
const START_OF_2020: i64 = DAYS_TO_2020 as i64 * 24 * HOUR;

/// The fifth row is NULL.
fn cells<T>(values: [T; 4]) -> Cells
where
    Cells: FromIterator<Option<T>>,
{
    values.into_iter().map(Some).chain([None]).collect()
}

fn interval((months, days, hours): (i32, i32, i64)) -> [u8; 16] {
    [&months.to_le_bytes()[..], &days.to_le_bytes(), &(hours * HOUR * 1000).to_le_bytes()].concat().try_into().unwrap()
}

pub fn things() -> (Schema, Vec<Cells>) {
    let nines = 10i128.pow(38) - 1;
    let scalars = [
        ("id", Scalar::Int32, (1..=5i32).map(Some).collect()),
        ("live", Scalar::Boolean, cells([true, false, true, false])),
        ("small", Scalar::Int16, cells([0, i16::MAX, i16::MIN, 7])),
        ("big", Scalar::Int64, cells([(1 << 53) + 1, i64::MAX, i64::MIN, -7])),
        ("f4", Scalar::Float32, cells([0.1, f32::NAN, f32::NEG_INFINITY, 1.5])),
        ("f8", Scalar::Float64, cells([0.1, -f64::NAN, -0.0, 9_007_199_254_740_992.0])),
        ("price", Scalar::decimal(10, 2), cells([1000i128, 999, -5, 0])),
        ("huge", Scalar::decimal(38, 0), cells([1, nines, -nines, 0])),
        ("n", Scalar::Numeric, cells(["10.000", "NaN", "-0.05", &format!("1{:040}", 0)])),
        ("name", Scalar::Text, cells(["draft", "Éclair", "", r"50%_a\b"])),
        ("Label", Scalar::Text, cells(["draft", "it's", "a", "Z"])),
        ("raw", Scalar::Bytes, cells([&b""[..], b"\x00\xff", b"a", b"ab"])),
        ("date", Scalar::Date, cells([DAYS_TO_2020, i32::MAX, -i32::MAX, -1])),
        ("clock", Scalar::Time, cells([0, 24 * HOUR, 25 * HOUR / 2 + 500_000, 1])),
        ("ts", Scalar::Timestamp, cells([START_OF_2020, i64::MAX, -i64::MAX, -1])),
        ("tz", Scalar::TimestampTz, cells([START_OF_2020, START_OF_2020 - HOUR, -i64::MAX, 0])),
        ("span", Scalar::Interval, cells([(1, 0, 0), (0, 30, 0), (0, 0, -1), (12, -2, 0)].map(interval))),
        ("u", Scalar::Uuid, cells([1, u128::MAX, 1 << 127, u128::MAX >> 1].map(u128::to_be_bytes))),
        ("doc", Scalar::Json, cells(["null", "{}", "1", "[]"])),
    ];
    let tags = Cells::from_iter([None::<&str>]).into_lists([Some(1), Some(0), Some(0), Some(0), None]);
    let columns = scalars.into_iter().map(|(name, scalar, cells)| (name, ColumnType::from(scalar), cells));
    let (mut schema, mut all) = (Schema::new("public", "things"), Vec::new());
    for (name, column_type, cells) in columns.chain([("tags", Scalar::Text.list(), tags)]) {
        schema = schema.column(name, column_type);
        all.push(cells);
    }
    (schema, all)
}
