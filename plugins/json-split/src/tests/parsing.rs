//! What counts as JSON, with `serde_json` as the judge.

use serde_json::Value;

use super::*;
use common::json::{Document, Json, Shape};

fn to_value(json: Json) -> Value {
    let source = json.source();
    match source.shape {
        Shape::Array => json.children().map(to_value).collect(),
        Shape::Object => json.members().into_iter().map(|member| (member.key, to_value(member.value))).collect(),
        Shape::PlainString | Shape::EscapedString => source.content().into(),
        _ => serde_json::from_str(source.text).unwrap(),
    }
}

#[test]
fn whole_and_damaged_documents_read_as_in_serde_json() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<char> = "\"\\{}[],:-+.0eud \t\n\x0c\0\x7fé".chars().collect();
    for _ in 0..20_000 {
        let mut characters: Vec<char> = random_document(&mut random, 3).chars().collect();
        let at = random.usize(..characters.len());
        characters.splice(at..at + random.usize(..2), random.choice(&noise).copied().filter(|_| random.bool()));
        let text = String::from_iter(characters);
        let expected = serde_json::from_str::<Value>(&text);
        if !expected.as_ref().is_err_and(|error| error.to_string().starts_with("number out of range")) {
            assert_eq!(Document::default().parse(&text).ok().map(to_value), expected.ok(), "{text}");
        }
    }
}

#[test]
fn a_bad_document_fails_its_row_without_being_quoted() {
    let cases = [
        ("", "is not valid JSON at byte 1"),
        (r#"{"a": secret}"#, "is not valid JSON at byte 7"),
        (r#"["secret"#, "is not valid JSON at byte 9"),
        (r#""secret\ud800""#, "has a lone surrogate escape at byte 8"),
        (r#"{"\udc00secret": 1}"#, "has a lone surrogate escape at byte 3"),
        (r#""\ud800\u0041""#, "has a lone surrogate escape at byte 2"),
    ];
    for (document, cause) in cases {
        let failure = apply(&mut prepare("", &orders(), None).unwrap(), &["1", document]).unwrap_err();
        assert_eq!(failure.row, Some(1));
        assert!(failure.message.contains(cause) && !failure.message.contains("secret"), "{}", failure.message);
    }
}
