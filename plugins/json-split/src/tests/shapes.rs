//! Which tables and columns a document gives.

use super::*;

#[test]
fn objects_become_columns_and_arrays_become_tables() {
    let documents =
        [r#"{"to": {"city": "Oslo"}, "items": [{"sku": "a"}, {"qty": 2}]}"#, r#"{"paid": true, "items": [5, null]}"#];
    let expected = [
        "orders(id, doc_to_city text, doc_paid boolean)",
        "0: Oslo -",
        "1: - true",
        "orders_doc_items(_parent_id, *_index, sku text, qty bigint, value bigint)",
        "0: 0 a - -",
        "0: 1 - 2 -",
        "1: 0 - - 5",
        "1: 1 - - -",
    ];
    assert_eq!(split(&documents), expected);
}

#[test]
fn nested_arrays_are_keyed_by_every_index() {
    let input = orders().key_column("region", Scalar::Text);
    let expected = [
        "orders(id, region)",
        "0:",
        "orders_doc(_parent_id, _parent_region, *_index)",
        "0: 0",
        "0: 1",
        "orders_doc_m(_parent_id, _parent_region, *_outer_index_1, *_index)",
        "0: 1 0",
        "orders_doc_m_value(_parent_id, _parent_region, *_outer_index_1, *_outer_index_2, *_index, value bigint)",
        "0: 1 0 0 7",
        "0: 1 0 1 8",
    ];
    assert_eq!(split_with("", &input, &[r#"[{}, {"m": [[7, 8]]}]"#]), expected);
}

#[test]
fn a_path_has_a_place_for_each_shape() {
    let lines = split(&[r#"{"a": 1}"#, r#"{"a": {"b": 2}}"#, r#"{"a": []}"#, "3"]);
    let parent = "orders(id, doc_a bigint, doc_a_b bigint, doc bigint)";
    assert_eq!(lines, [parent, "0: 1 - -", "1: - 2 -", "2: - - -", "3: - - 3", "orders_doc_a(_parent_id, *_index)"]);
}

#[test]
fn nulls_add_nothing() {
    let mut plugin = prepare("", &orders(), None).unwrap();
    let documents = [None, Some("null"), Some(r#"{"a": null, "b": {"c": null}, "d": {}}"#)];
    assert_eq!(plugin.apply(&Batch::new(3, vec![documents.into_iter().collect()])), Ok(Rows::all().into()));
}

#[test]
fn a_null_document_keeps_its_row() {
    let mut plugin = prepare("", &orders(), None).unwrap();
    let output =
        plugin.apply(&Batch::new(2, vec![[None, Some(r#"{"a": 1, "b": [2]}"#)].into_iter().collect()])).unwrap();
    assert!(output.tables[0].computed[0].int64s().unwrap().eq([None, Some(1)]));
    assert_eq!(output.tables[1].sources, [1]);
}

#[test]
fn keep_leaves_the_column_in_place() {
    assert_eq!(split_with(r#", "keep": true"#, &orders(), &["1"]), ["orders(id, doc, doc_2 bigint)", "0: 1"]);
}

#[test]
fn without_a_key_arrays_stay_json() {
    let input = Schema::new("public", "log").column("doc", Scalar::Text);
    assert_eq!(split_with("", &input, &[r#"{"a": [1, 2.0]}"#]), ["log(doc_a json)", "0: [1, 2.0]"]);
}

#[test]
fn the_last_of_duplicate_keys_wins() {
    let document = r#"{"a": [1], "a": {"x": 1}, "b": 1, "\u0061": {"y": 2}, "b": null}"#;
    assert_eq!(split(&[document]), ["orders(id, doc_a_y bigint)", "0: 2"]);
    let many: Vec<_> = (0..100).map(|n| format!(r#""k{}": {n}"#, n % 2)).collect();
    assert_eq!(split(&[&format!("{{{}}}", many.join(","))]), ["orders(id, doc_k0 bigint, doc_k1 bigint)", "0: 98 99"]);
}

#[test]
fn beyond_max_depth_the_source_text_stays() {
    let lines = split_with(r#", "max_depth": 1"#, &orders(), &[r#"{"a": { "n": 1E2 ,"s":"\u0041"}}"#, r#"{"a": "x"}"#]);
    assert_eq!(lines, ["orders(id, doc_a json, doc_a_2 text)", r#"0: { "n": 1E2 ,"s":"\u0041"} -"#, "1: - x"]);
}

#[test]
fn beyond_max_columns_the_rest_overflows() {
    let documents = [r#"{"xs": [{"p": 1, "q": 2}, 3], "a": {"b": 1e1, "c\n": "x"}, "ys": [ 1 ], "z": null}"#, "{}"];
    let expected = [
        "orders(id, doc__overflow json)",
        r#"0: {"a":{"b":1e1,"c\n":"x"},"ys":[ 1 ]}"#,
        "1: -",
        "orders_doc_xs(_parent_id, *_index, p bigint, _overflow json)",
        r#"0: 0 1 {"q":2}"#,
        "0: 1 - 3",
    ];
    assert_eq!(split_with(r#", "max_columns": 2"#, &orders(), &documents), expected);
}

#[test]
fn very_deep_documents_need_no_stack_and_their_layout_can_be_restored() {
    for (opener, closer) in [("[", "]"), (r#"{"a":"#, "}")] {
        let mut plugin = prepare(r#", "max_depth": 32"#, &orders(), None).unwrap();
        let output = apply(&mut plugin, &[format!("{}1{}", opener.repeat(100_000), closer.repeat(100_000))]).unwrap();
        let rest = output.tables.last().unwrap().computed.last().unwrap().texts().unwrap().next().flatten();
        assert_eq!(rest.map(str::len), Some((100_000 - 32) * (opener.len() + 1) + 1));
        let revision = output.revision.unwrap();
        assert_eq!(
            prepare(r#", "max_depth": 32"#, &orders(), Some(&revision.discovered)).unwrap().plan(),
            revision.plan
        );
    }
}

#[test]
fn the_column_must_hold_json_or_be_still_to_come() {
    let without = Schema::new("public", "orders").column("docs", Scalar::Json);
    assert!(prepare("", &without, None).err().unwrap().ends_with(r#"the nearest is "docs""#));
    let open = Schema { upcoming: vec!["do".into()], ..without.clone() };
    assert_eq!(prepare("", &open, None).unwrap().plan(), Plan::new([Table::like(&open)]));
    assert!(prepare("", &without.column("doc", Scalar::Json.list()), None).err().unwrap().contains("is json[]"));
    assert!(prepare(r#", "max_depth": 33"#, &orders(), None).err().unwrap().contains("at most 32"));
    assert!(prepare(r#", "max_columns": 5000"#, &orders(), None).err().unwrap().contains("at most 4096"));
}

#[test]
fn an_excluded_key_is_nowhere() {
    let documents = [
        r#"{"SSN": "secret", "ssn": ["secret"], "ssn": {"a": "secret"}, "name": "ssn"}"#,
        r#"{"kin": [{"s\u0073n": "secret", "age": 7}], "a": {"b": {"card_no": "secret", "c": 1}}, "more": {"ssn": "secret"}}"#,
    ];
    let exclude = r#", "exclude": ["ssn", "card_*"]"#;
    for limit in ["", r#", "max_depth": 1"#, r#", "max_columns": 1"#] {
        let lines = split_with(&format!("{exclude}{limit}"), &orders(), &documents).join("\n");
        assert!(!lines.contains("secret") && lines.contains("0: ssn") && lines.contains('7'), "{lines}");
    }
    assert!(prepare(&format!(r#"{exclude}, "keep": true"#), &orders(), None).is_err());
}
