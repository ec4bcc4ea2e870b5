use tailrace_plugin::{Batch, Cells, ColumnType, Content, Conversion, Scalar, Schema, Transform, prepare};

use crate::Mask;

const HASH: &str = r#", "method": "hash", "key": "\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b\u000b""#;

fn mask(settings: &str, column_type: impl Into<ColumnType>) -> Result<Mask, String> {
    let input = Schema::new("public", "t").key_column("id", Scalar::Int32).column("secret", column_type);
    prepare(&format!(r#"{{"columns": ["SECRET"]{settings}}}"#), &input, None)
}

fn hide(settings: &str, column_type: impl Into<ColumnType>, rows: usize, cells: Cells) -> (Conversion, Cells) {
    let mut mask = mask(settings, column_type).unwrap();
    let Content::Converted(conversion) = mask.plan().tables[0].columns[1].content else { panic!("not converted") };
    (conversion, mask.apply(&Batch::new(rows, vec![cells])).unwrap().tables.remove(0).computed.remove(0))
}

/// The last value is NULL, and must stay so.
fn texts<const N: usize>(settings: &str, values: [&str; N]) -> Vec<String> {
    let (_, cells) = hide(settings, Scalar::Text, N + 1, values.into_iter().map(Some).chain([None]).collect());
    assert!(cells.is_null(N));
    cells.texts().unwrap().flatten().map(String::from).collect()
}

#[test]
fn redacted_text_does_not_show_its_length() {
    assert_eq!(texts("", ["", "a long secret"]), ["****", "****"]);
    assert_eq!(texts(r#", "with": "-""#, ["x"]), ["-"]);
}

#[test]
fn partial_counts_characters_and_always_hides_one() {
    let partial = |settings: &str| texts(&format!(r#", "method": "partial"{settings}"#), ["", "åß語😀", "éåß語😀"]);
    assert_eq!(partial(""), ["****", "****", "****åß語😀"]);
    assert_eq!(partial(r#", "keep_first": 1"#), ["****", "å****", "é****"]);
    assert_eq!(partial(r#", "keep_first": 2, "keep_last": 2, "with": "…""#), ["…", "…", "éå…語😀"]);
    let ends = r#", "method": "partial", "keep_first": 2, "keep_last": 4"#;
    assert_eq!(texts(ends, ["abcdef", "abécdef", "abcdeéfg"]), ["****", "ab****cdef", "ab****eéfg"]);
    let card = hide(r#", "method": "partial""#, Scalar::Int64, 1, Cells::from_iter([Some(4111_2222_3333i64)]));
    assert_eq!(card, (Conversion::of(1, Scalar::Text), Cells::from_iter([Some("****3333")])));
}

#[test]
fn other_types_become_null() {
    for settings in ["", r#", "method": "partial""#] {
        for (column_type, cells) in [
            (Scalar::Json.into(), Cells::from_iter([Some(r#"{"pin": 1}"#)])),
            (Scalar::Text.list(), Cells::from_iter([Some("pin"), Some("1")]).into_lists([Some(2)])),
            (Scalar::Boolean.into(), Cells::from_iter([Some(false)])),
        ] {
            let (conversion, cells) = hide(settings, column_type, 1, cells);
            assert_eq!(conversion, Conversion::of(1, column_type));
            assert!(cells.is_null(0) && !format!("{cells:?}").contains("112, 105, 110"), "{cells:?}");
        }
    }
}

#[test]
fn the_hash_is_the_hmac_of_the_text_form() {
    // The first case of RFC 4231.
    assert_eq!(texts(HASH, ["Hi There"]), ["b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7"]);
    let of_text = hide(HASH, Scalar::Text, 1, Cells::from_iter([Some("-7")]));
    assert_eq!(of_text.0, Conversion::of(1, Scalar::Text).one_to_one());
    assert_eq!(hide(HASH, Scalar::Int32, 1, Cells::from_iter([Some(-7i32)])), of_text);
    assert_eq!(hide(HASH, Scalar::Int64, 1, Cells::from_iter([Some(-7i64)])), of_text);
}

#[test]
fn mistakes_are_refused_without_the_key() {
    for (settings, words) in [
        (r#", "method": "hash""#, "at least 16 bytes"),
        (r#", "method": "hash", "key": "987654321098765""#, "at least 16 bytes"),
        (r#", "method": "hash", "key": 9876543210987654321"#, "`key`: expected a string"),
        (r#", "key": "98765432109876543""#, "only for method = \"hash\""),
        (r#", "keep_last": 2"#, "only for method = \"partial\""),
        (r#", "method": "hash", "with": "x""#, "`with` is not for"),
        (r#", "keep": 2"#, "`keep`"),
    ] {
        let error = mask(settings, Scalar::Text).err().unwrap();
        assert!(error.contains(words) && !error.contains("98765"), "{error}");
    }
    let input = Schema::new("public", "t").column("ssn", Scalar::Text);
    assert!(prepare::<Mask>(r#"{"columns": ["snn"]}"#, &input, None).err().unwrap().contains(r#"nearest is "ssn""#));
}
