//! Keys that would collide.

use super::*;

#[test]
fn colliding_paths_stay_apart() {
    let input = orders().column("DOC_C", Scalar::Text);
    let lines =
        split_with("", &input, &[r#"{"a_b": 1, "a": {"b": 2}, "A_B": 3, "c": 4, "": 5, "\u0000": 6, "é": 7, "É": 8}"#]);
    let names = "orders(id, DOC_C, doc_a_b, doc_a_b_2, doc_A_B_3, doc_c_2, doc__, doc___2, doc_é, doc_É_2)";
    assert_eq!([&lines[0].replace(" bigint", ""), &lines[1]], [names, "0: 1 2 3 4 5 6 7 8"]);
}

#[test]
fn a_childs_own_columns_keep_their_names() {
    let lines = split(&[r#"[{"_index": 1, "_parent_id": 2, "value": 3, "": 4}, 5]"#]);
    let names = "orders_doc(_parent_id, *_index, _index_2, _parent_id_2, value, _, value_2)";
    assert_eq!(lines[2].replace(" bigint", ""), names);
}

#[test]
fn colliding_tables_stay_apart() {
    let mut plugin = prepare("", &orders(), None).unwrap();
    apply(&mut plugin, &[r#"{"a_b": [], "a": {"b": []}, "A": [{"b": []}]}"#]).unwrap();
    let names: Vec<_> = plugin.plan().tables.into_iter().map(|table| table.name).collect();
    assert_eq!(names, ["orders", "orders_doc_a_b", "orders_doc_a_b_2", "orders_doc_A", "orders_doc_A_b_3"]);
}

#[test]
fn long_keys_give_short_names_and_a_small_state() {
    let long = "é".repeat(50_000);
    let mut plugin = prepare("", &orders(), None).unwrap();
    let output = apply(&mut plugin, &[format!(r#"{{"_{long}1": 1, "_{long}2": 2}}"#)]).unwrap();
    let revision = output.revision.unwrap();
    let [_, first, second] = &revision.plan.tables[0].columns[..] else { panic!("{revision:?}") };
    assert!(first.name != second.name && first.name.len() <= 63 && first.name.starts_with("doc__éé"));
    assert!(revision.discovered.len() < 1000);
}
