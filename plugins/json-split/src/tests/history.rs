//! Batches, restarts and earlier documents must not change what a document gives.

use super::*;

fn discovered(documents: &[&str]) -> String {
    apply(&mut prepare("", &orders(), None).unwrap(), documents).unwrap().revision.unwrap().discovered
}

fn scalar(content: Content) -> Option<Scalar> {
    if let Content::Computed(column_type) = content { Some(column_type.scalar) } else { None }
}

/// What the host makes of a stored value when its column changes type. `None` where it copies the table again.
fn cast(cell: &Option<String>, from: Scalar, to: Scalar) -> Option<Option<String>> {
    use Scalar::{Boolean, Decimal, Int64, Numeric, Text};
    match (from, to) {
        (Int64 | Decimal(_), Decimal(size)) => {
            let unscaled = cell.as_ref().map(|text| Number::parse(text).unwrap().unscaled(size.scale.into()).unwrap());
            as_text(to, &Cells::from_iter([unscaled])).pop()
        }
        (Int64, Numeric) | (Int64 | Boolean | Numeric, Text) => Some(cell.clone()),
        _ => (from == to).then(|| cell.clone()),
    }
}

/// The target holds `early`, and the plan has grown since. A fresh copy would give `late`.
fn assert_converges((early_table, early): (&Table, &Rows), (late_table, late): (&Table, &Rows)) {
    assert_eq!((&early_table.name, &early.sources), (&late_table.name, &late.sources));
    assert!(early_table.columns.iter().zip(&late_table.columns).all(|(early, late)| early.name == late.name));
    let types = |table: &Table| Vec::from_iter(table.columns.iter().filter_map(|column| scalar(column.content)));
    let (stored, fresh) = (columns(early_table, early), columns(late_table, late));
    for (((stored, fresh), from), to) in stored.iter().zip(&fresh).zip(types(early_table)).zip(types(late_table)) {
        assert!(
            stored.iter().zip(fresh).all(|(stored, fresh)| cast(stored, from, to).is_none_or(|cast| cast == *fresh))
        );
    }
    assert!(fresh[stored.len()..].iter().flatten().all(Option::is_none));
}

#[test]
fn earlier_output_widened_by_the_host_equals_a_fresh_copy() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let options = format!(r#", "max_depth": {}, "max_columns": {}"#, random.u8(1..5), random.u8(..40));
        let mut running = prepare(&options, &orders(), None).unwrap();
        let (mut state, mut history) = (None, Vec::new());
        for _ in 0..6 {
            let batch = [(); 3].map(|()| random_document(&mut random, 4));
            let output = apply(&mut running, &batch).unwrap();
            let mut restarted = prepare(&options, &orders(), state.as_deref()).unwrap();
            assert_eq!(apply(&mut restarted, &batch).unwrap(), output);
            state = output.revision.map(|revision| revision.discovered).or(state);
            history.push((batch, running.plan(), output.tables));
        }
        for (batch, plan, early) in history {
            let late = apply(&mut running, &batch).unwrap();
            assert_eq!(late.revision, None);
            let late_plan = running.plan();
            for (early, late) in plan.tables.iter().zip(&early).zip(late_plan.tables.iter().zip(&late.tables)) {
                assert_converges(early, late);
            }
            assert!(late.tables[early.len()..].iter().all(|rows| rows.sources.is_empty()));
        }
    }
}

#[test]
fn the_stored_form_is_stable() {
    let expected = concat!(
        r#"{"version":1,"column":"doc","tables":[{"name":"orders","arrays":0,"columns":[["id",{"kept":"id"}],"#,
        r#"["doc_a",{"decimal":[1,1]}]]},{"name":"orders_doc_b","arrays":1,"columns":[["_parent_id",{"kept":"id"}],"#,
        r#"["_index",{"index":0}],["value","text"]]}],"root":{"o":{"a":{"s":1},"b":{"a":[1,{"s":2}]}}}}"#,
    );
    assert_eq!(discovered(&[r#"{"a": 1.5, "b": ["x"]}"#]), expected);
}

#[test]
fn new_input_columns_keep_their_order_and_give_way() {
    let grown = orders().column("note", Scalar::Text).column("doc_a", Scalar::Text);
    let mut plugin = prepare("", &grown, Some(&discovered(&[r#"{"a": 1}"#]))).unwrap();
    assert_eq!(headings(&plugin.plan()), ["orders(id, note, doc_a_2, doc_a bigint)"]);
    let revision = apply(&mut plugin, &[r#"{"b": 1}"#]).unwrap().revision.unwrap();
    assert_eq!(headings(&revision.plan), ["orders(id, note, doc_a_2, doc_a bigint, doc_b bigint)"]);
    assert_eq!(prepare("", &grown, Some(&revision.discovered)).unwrap().plan(), revision.plan);
    let shrunk = prepare("", &orders(), Some(&revision.discovered)).unwrap();
    assert_eq!(headings(&shrunk.plan()), ["orders(id, doc_a bigint, doc_b bigint)"]);
}

#[test]
fn child_tables_follow_the_key() {
    let state = discovered(&["[]"]);
    let plan =
        |key| prepare("", &Schema { key, ..orders().column("code", Scalar::Text) }, Some(&state)).unwrap().plan();
    assert_eq!(headings(&plan(vec![2])), ["orders(id, code)", "orders_doc(_parent_code, *_index)"]);
    assert_eq!(headings(&plan(vec![])), ["orders(id, code)"]);
}

#[test]
fn what_a_failed_batch_discovered_comes_with_the_next() {
    let mut plugin = prepare("", &orders(), None).unwrap();
    apply(&mut plugin, &[r#"{"a": 1}"#, "{"]).unwrap_err();
    let revision = apply(&mut plugin, &["{}"]).unwrap().revision.unwrap();
    assert_eq!(headings(&revision.plan), ["orders(id, doc_a bigint)"]);
}

#[test]
fn an_unusable_state_is_refused() {
    let state = discovered(&[r#"{"a": [1]}"#]);
    for (good, bad) in [("{", ""), (r#""version":1"#, r#""version":2"#), (r#""s":2"#, r#""s":9"#), ("[1,{", "[0,{")] {
        let error = prepare("", &orders(), Some(&state.replace(good, bad))).err();
        assert!(error.is_some_and(|error| error.contains("another version")), "{bad}");
    }
}
