use super::sample;

#[test]
fn a_csv_reads_the_same_however_it_was_saved() {
    let clean = "id,name,ok\n1,\"Bo \"\"B\"\"\",true\n2,,false\n3,\"\",\n";
    let rows = [
        r#"{"id":1,"name":"Bo \"B\"","ok":true}"#,
        r#"{"id":2,"name":null,"ok":false}"#,
        r#"{"id":3,"name":"","ok":null}"#,
    ];
    for saved in [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("\n{}", clean.replace('\n', "\n \n")),
        clean.trim_end().into(),
        clean.replace(',', ";"),
        clean.replace(',', "\t"),
        clean.replace(',', ", "),
        format!("sep=:\r\n{}", clean.replace(',', ":")),
        format!(",,,,\n{},,,,\n", clean.replace('\n', ",,\n").replace("true", "TRUE")),
    ] {
        assert_eq!(sample("t.csv", &saved).key(&["id"]).rows(), rows, "{saved:?}");
    }
    assert_eq!(sample("t.csv", "\"a\nb\";c\n\"x\r\n;y\";5\" nail\n").rows(), [r#"{"a\nb":"x\r\n;y","c":"5\" nail"}"#]);
    assert_eq!(sample("t.csv", "a\n1\n\n").rows(), [r#"{"a":1}"#, r#"{"a":null}"#]);
    assert_eq!(sample("t.csv", "a,b,c;d\n1,2,x;y\n3,4,z").types(), "int64 int64 text");
    assert_eq!(sample("t.csv", "sep=;\na;b, c, d\n1;x, y, z").types(), "int64 text");
    assert_eq!(sample("t.csv", "a,b\n\"\",\"1\"\n\"2\",\"\"").rows(), [r#"{"a":null,"b":1}"#, r#"{"a":2,"b":null}"#]);
    let json = "\u{feff}{\"a\":1}\r\n\r\n {\"b\":\"\\u00e9\", \"a\":null}";
    assert_eq!(sample("t.ndjson", json).rows(), [r#"{"a":1,"b":null}"#, r#"{"a":null,"b":"é"}"#]);
}

#[test]
fn inference_changes_no_value() {
    let huge = "9".repeat(40);
    for (values, ty, last) in [
        ("1|-9223372036854775808", "int64", "-9223372036854775808"),
        ("1|9223372036854775808", "decimal(38,0)", "9223372036854775808"),
        ("12|-0.10", "decimal(18,2)", "-0.10"),
        (&format!("0.5|{huge}"), "numeric", &huge),
        ("1|007", "text", "\"007\""),
        ("1|+1", "text", "\"+1\""),
        ("1|1E5", "text", "\"1E5\""),
        ("2024-02-29", "date", "\"2024-02-29\""),
        ("2023-02-29", "text", "\"2023-02-29\""),
        ("01/02/2024", "text", "\"01/02/2024\""),
        ("2024-01-01 10:00:00.5", "timestamp", "\"2024-01-01T10:00:00.5\""),
        ("2024-01-01 10:00:00.1234567", "text", "\"2024-01-01 10:00:00.1234567\""),
        ("2024-01-01 10:00:00+05:30", "timestamptz", "\"2024-01-01T04:30:00Z\""),
        ("[1]", "json", "[1]"),
    ] {
        let file = sample("t.csv", format!("a\n{}", values.replace('|', "\n")));
        assert_eq!((&*file.types(), file.rows().pop().unwrap()), (ty, format!("{{\"a\":{last}}}")));
    }
    let file =
        sample("t.jsonl", "{\"a\":1e-20,\"b\":\"1\",\"c\":[1.10],\"d\":1}\n{\"a\":0.1,\"c\":\"x\",\"d\":\"02\"}");
    assert_eq!(file.types(), "decimal(38,20) text json text");
    assert_eq!(file.rows()[0], r#"{"a":0.00000000000000000001,"b":"1","c":[1.10],"d":"1"}"#);
    assert_eq!(file.rows()[1], r#"{"a":0.10000000000000000000,"b":null,"c":"x","d":"02"}"#);
    let totals = sample("t.csv", "a,b\n1,2\nTotal,2\n,\n").open().unwrap();
    assert!(
        totals.warnings()[0].contains("t.csv:3: column a is text")
            && totals.warnings()[1].contains("t.csv:4: an empty row")
    );
}

#[test]
fn each_type_is_rendered_as_it_is_read() {
    for (ty, values) in [
        ("bool", "true false"),
        ("smallint", "-32768"),
        ("int", "2147483647"),
        ("real", "0.1 \"-Infinity\""),
        ("double precision", "1e300 -0.0 \"NaN\""),
        ("decimal(38, 38)", "-0.99999999999999999999999999999999999999"),
        ("NUMERIC(5)", "0 -256"),
        ("numeric", "1.500 \"NaN\""),
        ("text", "\"\" \"\\n\""),
        ("bytea", "\"AP8=\""),
        ("date", "\"-0001-01-01\" \"+10000-12-31\" \"-infinity\""),
        ("time", "\"24:00:00\" \"00:00:00.000001\""),
        ("timestamp", "\"1969-12-31T23:59:59.999999\" \"infinity\""),
        ("timestamptz", "\"2001-02-03T04:05:06Z\""),
        ("interval", "\"P-14M3DT-0.5S\""),
        ("uuid", "\"00112233-4455-6677-8899-aabbccddeeff\""),
        ("jsonb", "{\"a\":[1.0]} \"text\" 1"),
    ] {
        let cells: Vec<_> = values.split(' ').chain(["null"]).collect();
        let mut rows: Vec<_> =
            cells.iter().map(|cell| format!("{{\"a\":{cell},\"b\":[{}]}}", cells.join(","))).collect();
        rows.extend([r#"{"a":null,"b":null}"#.into(), r#"{"a":null,"b":[]}"#.into()]);
        assert_eq!(sample("t.jsonl", rows.join("\n")).typed("a", ty).typed("b", &format!("{ty}[]")).rows(), rows);
    }
}

#[test]
fn a_value_that_would_change_does_not_fit() {
    for (ty, value) in [
        ("int", "hunter2"),
        ("int", "1.5"),
        ("smallint", "32768"),
        ("decimal(4,2)", "1.005"),
        ("decimal(4,2)", "100"),
        ("numeric", "1e999999"),
        ("real", "1e39"),
        ("real", "1e-60"),
        ("date", "2024-13-01"),
        ("time", "24:00:01"),
        ("timestamp", "2024-01-01T00:00:00Z"),
        ("timestamptz", "2024-01-01T00:00:00"),
        ("bytea", "\\xdeadbeef"),
        ("json", "hunter2"),
    ] {
        sample("t.csv", format!("a,b\n,1\n{value},2"))
            .typed("a", ty)
            .fails("t.csv:3: the value in column a does not fit");
    }
}

#[test]
fn each_fault_has_its_line_and_cause() {
    let utf16: Vec<_> = "id\n1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (deep, wide) =
        (format!("{{\"id\":{}{}}}", "[".repeat(600), "]".repeat(600)), "id".to_string() + &",".repeat(5000));
    for (content, message) in [
        (&b"id,a\n1,x\n2,caf\xe9"[..], "t.csv:3: this is not UTF-8"),
        (&utf16, "t.csv:1: this is not UTF-8"),
        (b"id;a\n1;2\n2;1.234,5", "t.csv:3: column a has a number with a comma"),
        (b"id,a\n1,\"x\ny\"\n2,hunter2,z", "t.csv:4: the row has 3 fields and the header 2"),
        (b"id,a\n1,\"hunter2\n2,x\n", "t.csv:2: a quote is not closed"),
        (b"id,a\n1,\"x\"hunter2", "t.csv:2: column 2 has a quote out of place"),
        (b"Title,\nid,a", "t.csv:2: column 2 has a value but no name"),
        (b"id,a\n1,x\nid,a", "t.csv:3: the header comes again"),
        (b"id,id", "t.csv:1: column 2 has the name of an earlier one"),
        (b"id,a;b", "t.csv:1: the header leaves open"),
        (b"id;Address, street, no\nA;Main St, x, 5", "t.csv:1: either ',' or ';' may part the columns"),
        (b"id;Address, street, no\nA;Main St", "t.csv:1: either ',' or ';' may part the columns"),
        (b"", "t.csv:1: the file is empty"),
        (wide.as_bytes(), "t.csv:1: the line has over 4096 columns"),
        (b"id\n1.0\n2\n1.00", "t.csv:4: the row has the same key as line 2"),
        (b"id,a\n,x", "t.csv:2: column id is in the `key` and has no value"),
        (b"ID\n1", "`key` names id, which is not a column of public.t; did you mean ID?"),
        (b"[{\"id\":1}]", "t.jsonl:1: this is a JSON array"),
        (b"{\n\"id\":1}", "t.jsonl:1: the object does not end on its line"),
        (b"{\"id\":1}\n{\"id\":hunter2}", "t.jsonl:2: this is not one JSON object"),
        (b"{\"id\":1,\"id\":2}", "t.jsonl:1: the row has column id twice"),
        (deep.as_bytes(), "t.jsonl:1: column id is nested over 512 deep"),
    ] {
        let name = if message.starts_with("t.jsonl") { "t.jsonl" } else { "t.csv" };
        sample(name, content).key(&["id"]).fails(message);
    }
    sample("t.csv", "a\n1").typed("b", "int").fails("`types` names b, which is not a column");
    sample("u.csv", "a\n1").key(&["a"]).fails("[tables.\"public.t\"] is not a captured table");
    sample("t.csv", vec![b'a'; crate::LONGEST_LINE + 1]).fails("t.csv:1: the line is over 64 MB");
}

#[test]
fn a_folder_gives_a_table_for_each_selected_file() {
    let mut folder = sample("sales.orders.CSV", "a\n1");
    for name in ["notes.txt", ".t.csv", "t.expected.jsonl", "old.csv"] {
        folder.write(name, b"\xff");
    }
    folder.config.exclude = vec!["public.old".to_string()].into();
    let names: Vec<_> = folder.open().unwrap().tables().iter().map(|table| table.name.to_string()).collect();
    assert_eq!(names, ["sales.orders"]);
    folder.write("sales.orders.jsonl", "{\"a\":1}");
    folder.fails("sales.orders.jsonl:1: sales.orders.CSV has the table sales.orders too");
}

#[test]
fn a_batch_is_bounded_by_its_decoded_size() {
    let (file, mut sizes) = (sample("t.jsonl", "{\"a\":1e16000}\n".repeat(200)), Vec::new());
    let mut note = |batch: tailrace_core::Changes| {
        sizes.push(batch.len());
        Ok(())
    };
    file.open().unwrap().changes(&mut note).unwrap();
    assert_eq!(sizes, [131, 69]);
}
