//! A test's expected output: a line of JSON for each change. Only the order within a table counts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;

use serde_json::value::RawValue;
use tailrace_core::{Result, fatal};

use super::brief;

const MOST_COMPLAINTS: usize = 10;
/// How much of what two long values share is shown before their difference.
const LEAD: usize = 40;
const DEEPEST: usize = 64;

type Object<'a> = BTreeMap<String, &'a RawValue>;

pub fn write(path: &Path, lines: &[String]) -> Result<()> {
    let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    std::fs::write(path, text).map_err(|error| fatal!("cannot write {}: {error}", path.display()))
}

/// Says how `lines` are not those of the file.
pub fn compare(path: &Path, lines: &[String]) -> Result<Vec<String>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let advice = format!("{} does not exist; if this output is right, --update writes it", path.display());
            return Ok([advice]
                .into_iter()
                .chain(lines.iter().take(MOST_COMPLAINTS).map(|line| brief(line)))
                .collect());
        }
        read => read.map_err(|error| fatal!("cannot read {}: {error}; save it as UTF-8", path.display()))?,
    };
    let expected = (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty());
    let expected =
        by_table(expected).map_err(|line| fatal!("{}:{line}: expected one JSON object a line", path.display()))?;
    let mut found = by_table(lines.iter().map(|line| (0, &**line))).map_err(|_| fatal!("the output is not JSON"))?;

    let mut complaints = Vec::new();
    for (table, expected) in &expected {
        let Some(found) = found.get_mut(table) else {
            complaints.extend(expected.iter().map(|line| line.missing(path)));
            continue;
        };
        // What both ends share is set aside, so that one row too many or too few is one complaint.
        let is_same = |(a, b): &(&Line, &Line)| a.canonical == b.canonical;
        let start = expected.iter().zip(&*found).take_while(is_same).count();
        let end = expected[start..].iter().rev().zip(found[start..].iter().rev()).take_while(is_same).count();
        found.truncate(found.len() - end);
        found.drain(..start);
        let expected = &expected[start..expected.len() - end];
        for pair @ (expected, found) in expected.iter().zip(&*found) {
            let report = || {
                let differences = differences("", Some(expected.text), Some(found.text), 2);
                format!("{}:{}: {}", path.display(), expected.number, differences.join("\n    "))
            };
            complaints.extend((!is_same(&pair)).then(report));
        }
        complaints.extend(expected.iter().skip(found.len()).map(|line| line.missing(path)));
        found.drain(..expected.len().min(found.len()));
    }
    complaints.extend(found.values().flatten().map(|line| format!("not expected: {}", brief(line.text))));
    if let Some(more @ 1..) = complaints.len().checked_sub(MOST_COMPLAINTS) {
        complaints.splice(MOST_COMPLAINTS.., [format!("and {more} more")]);
    }
    Ok(complaints)
}

struct Line<'a> {
    number: usize,
    text: &'a str,
    canonical: String,
}

impl Line<'_> {
    fn missing(&self, path: &Path) -> String {
        format!("{}:{}: missing: {}", path.display(), self.number, brief(self.text))
    }
}

/// Names each member that differs, down to `depth` levels of objects, with both values.
fn differences(path: &str, expected: Option<&str>, found: Option<&str>, depth: usize) -> Vec<String> {
    let sides = [expected, found];
    let [a, b] = sides.map(|json| json.map_or("nothing".into(), |json| canonical(json.trim(), DEEPEST)));
    if a == b {
        return Vec::new();
    }
    if let (1.., [Some(a), Some(b)]) = (depth, sides.map(|json| serde_json::from_str::<Object>(json?).ok())) {
        let member = |name: &String| {
            let [a, b] = [&a, &b].map(|object| object.get(name).map(|value| value.get()));
            differences(&format!("{path}{}{name}", if path.is_empty() { "" } else { "." }), a, b, depth - 1)
        };
        return a.keys().chain(b.keys()).collect::<BTreeSet<_>>().into_iter().flat_map(member).collect();
    }
    let shared = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let start = if shared > 2 * LEAD { a.floor_char_boundary(shared - LEAD) } else { 0 };
    let [a, b] = [a, b].map(|value| format!("{}{}", if start > 0 { "…" } else { "" }, brief(&value[start..])));
    vec![format!("{}: expected {a}, found {b}", brief(path))]
}

/// The error is the number of a line.
fn by_table<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> Result<BTreeMap<String, Vec<Line<'a>>>, usize> {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for (number, text) in lines {
        let object: Object = serde_json::from_str(text).map_err(|_| number)?;
        let table = object.get("table").map(|table| canonical(table.get(), 0)).unwrap_or_default();
        tables.entry(table).or_default().push(Line { number, text, canonical: canonical(text.trim(), DEEPEST) });
    }
    Ok(tables)
}

/// The same whatever the spaces, the escapes, the order of keys and the zeros that end a fraction. Unlike
/// `serde_json::Value`, it keeps every digit.
fn canonical(json: &str, depth: usize) -> String {
    let inner = |value: &RawValue| canonical(value.get(), depth - 1);
    let parsed = match json.as_bytes()[0] {
        b'{' if depth > 0 => serde_json::from_str(json).map(|object: Object| {
            let members: Vec<_> = object.into_iter().map(|(key, value)| format!("{key:?}:{}", inner(value))).collect();
            format!("{{{}}}", members.join(","))
        }),
        b'[' if depth > 0 => serde_json::from_str(json)
            .map(|array: Vec<&RawValue>| format!("[{}]", array.into_iter().map(inner).collect::<Vec<_>>().join(","))),
        b'"' => serde_json::from_str(json).map(|text: String| format!("{text:?}")),
        b'-' | b'0'..=b'9' if json.contains('.') && !json.contains(['e', 'E']) => {
            Ok(json.trim_end_matches('0').trim_end_matches('.').into())
        }
        _ => Ok(json.into()),
    };
    parsed.unwrap_or(json.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaints(expected: &str, found: &[&str]) -> Vec<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, expected).unwrap();
        let complaints = compare(file.path(), &Vec::from_iter(found.iter().map(|line| line.to_string()))).unwrap();
        complaints.iter().map(|complaint| complaint.replace(file.path().to_str().unwrap(), "")).collect()
    }

    #[test]
    fn a_file_written_by_hand_matches() {
        let typed = "\u{feff}{ \"table\": \"b\" }\r\n\r\n{ \"n\": [1.5, 10], \"table\": \"\\u0061\" }";
        assert_eq!(complaints(typed, &[r#"{"table":"a","n":[1.50,10.0]}"#, r#"{"table":"b"}"#]), [""; 0]);
    }

    #[test]
    fn each_difference_is_one_complaint() {
        let [a, b, c] = [r#"{"n":1}"#, r#"{"n":0.10000000000000000001}"#, r#"{"n":0.1}"#];
        assert_eq!(complaints(&[a, b, c].join("\n"), &[a, c]), [format!(":2: missing: {b}")]);
        assert_eq!(complaints(&[a, c].join("\n"), &[a, b, c]), [format!("not expected: {b}")]);
        assert_eq!(complaints(b, &[c]), [":1: n: expected 0.10000000000000000001, found 0.1"]);
        let (long, lead) = ("é".repeat(400), "é".repeat(LEAD / 2));
        let row = |end, rest| format!(r#"{{"after":{{"a":"{long}","b":"{long}{end}"{rest}}}}}"#);
        assert_eq!(
            complaints(&row(1, ""), &[&row(2, r#","c":null"#)]),
            [format!(":1: after.b: expected …{lead}1\", found …{lead}2\"\n    after.c: expected nothing, found null")]
        );
        assert_eq!(complaints(a, &[]), [format!(":1: missing: {a}")]);
    }
}
