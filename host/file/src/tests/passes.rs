use tailrace_core::Next;

use super::{lines, sample};

#[test]
fn a_later_pass_sees_the_surveyed_bytes_or_fails() {
    let file = sample("t.csv", "a\n1\n");
    let files = file.open().unwrap();
    file.write("t.csv", "a\n1\nappended\n");
    assert_eq!(lines(|visit| files.changes(visit)).unwrap().len(), 1);
    for rewritten in ["a\n2\n", "a\nx\n", "b\n1\n", "a\n"] {
        file.write("t.csv", rewritten);
        assert_eq!(lines(|visit| files.changes(visit)).unwrap_err().next, Next::Retry, "{rewritten}");
    }
}

#[test]
fn batches_are_bounded() {
    let file = sample("t.csv", format!("a\n{}", format!("{}\n", "x".repeat(100_000)).repeat(50)));
    let mut sizes = Vec::new();
    let mut note = |changes: tailrace_core::Changes| {
        sizes.push(changes.len());
        Ok(())
    };
    file.open().unwrap().changes(&mut note).unwrap();
    assert_eq!(sizes, [21, 21, 8]);
}
