use super::*;

/// What the host says to one computed column for two input rows.
fn verdict(fan_out: FanOut, sources: &[u32], ty: Type, cells: wit::CellsResult) -> String {
    let columns = vec![OutputColumn { name: "c".into(), content: Content::Computed(ty) }];
    let table = OutputTable { name: "t".into(), fan_out, columns, child_key: Vec::new(), upcoming: Vec::new() };
    let tables = vec![wit::OutputRows { sources: sources.into(), computed: vec![cells] }];
    let checked = output(
        wit::Output { revision: None, tables },
        &mut Plan { reads: Vec::new(), tables: vec![table], open: false },
        2,
    );
    checked.map_or_else(|error| error.to_string(), |_| "accepted".into())
}

fn plain(values: wit::ValuesResult) -> wit::CellsResult {
    wit::CellsResult { values, valid: None, lists: None }
}

fn strings(offsets: &[u32], data: &[u8]) -> wit::CellsResult {
    plain(wit::ValuesResult::Strings(wit::StringsResult { offsets: offsets.into(), data: data.into() }))
}

fn longs(values: &[i64]) -> wit::CellsResult {
    plain(wit::ValuesResult::Int64s(values.into()))
}

#[test]
fn cells_must_be_what_the_plan_says() {
    let lists = |offsets: &[u32]| wit::CellsResult {
        lists: Some(wit::ListsResult { offsets: offsets.into(), valid: None }),
        ..longs(&[1])
    };
    let (text, long, list) = (Scalar::Text.into(), Scalar::Int64.into(), Type { scalar: Scalar::Int64, list: true });
    let digit = Scalar::Decimal { precision: 1, scale: 0 }.into();
    let decimals = |second: i128| plain(wit::ValuesResult::Fixed([9, second].map(i128::to_le_bytes).concat()));
    for (ty, cells, words) in [
        (text, strings(&[0, 1, 3], "aü".as_bytes()), "accepted"),
        (text, strings(&[0, 2, 3], "aü".as_bytes()), "utf-8"),
        (text, strings(&[0, 1, 9], b"ab"), "offset"),
        (text, strings(&[0, u32::MAX, 2], b"ab"), "offset"),
        (text, strings(&[u32::MAX, 1, 2], b"ab"), "offset"),
        (text, strings(&[0, 2, 1], b"ab"), "offset"),
        (text, strings(&[0, 1, 2], b"a\xff"), "utf"),
        (text, strings(&[], b""), "do not hold"),
        (text, longs(&[1, 2]), "not of type text"),
        (long, strings(&[0, 8, 16], &[0; 16]), "do not hold"),
        (long, longs(&[1]), "1 cells for 2 rows"),
        (long, wit::CellsResult { valid: Some(Vec::new()), ..longs(&[1, 2]) }, "validity"),
        (long, lists(&[0, 0, 1]), "list offsets"),
        (list, lists(&[0, 0, 1]), "accepted"),
        (list, lists(&[0, 1, 0]), "list offsets"),
        (list, lists(&[0, 1, 2]), "offset"),
        (digit, decimals(-9), "accepted"),
        (digit, decimals(10), "not a valid decimal(1,0)"),
        (Scalar::Time.into(), longs(&[0, -1]), "not a valid time"),
        (Scalar::Json.into(), strings(&[0, 2, 3], b"{}{"), "not a valid json"),
        (Scalar::Numeric.into(), strings(&[0, 3, 6], b"NaN1e3"), "not a valid numeric"),
    ] {
        let verdict = verdict(FanOut::One, &[], ty, cells).to_lowercase();
        assert!(verdict.contains(words), "{verdict}, not {words}");
    }
}

#[test]
fn source_rows_must_suit_the_fan_out() {
    for (fan_out, sources, is_accepted) in [
        (FanOut::One, [0, 1], false),
        (FanOut::AtMostOne, [0, 1], true),
        (FanOut::AtMostOne, [1, 1], false),
        (FanOut::Many, [1, 1], true),
        (FanOut::Many, [1, 0], false),
        (FanOut::Many, [1, 2], false),
    ] {
        let verdict = verdict(fan_out, &sources, Scalar::Int64.into(), longs(&[1, 2]));
        assert_eq!(verdict == "accepted", is_accepted, "{fan_out:?} {sources:?}: {verdict}");
    }
}
