use super::{lines, sample};

/// From lines of `op before after`, in which `?` is the placeholder.
fn events(text: &str) -> String {
    let event = |line: &str| {
        let [op, before, after] = line.split_whitespace().collect::<Vec<_>>()[..] else { return line.to_string() };
        format!(r#"{{"op":"{op}","source":{{"db":"public","table":"t","lsn":7}},"before":{before},"after":{after}}}"#)
    };
    text.lines().map(event).collect::<Vec<_>>().join("\n").replace('?', "\"__debezium_unavailable_value\"")
}

#[test]
fn events_are_changes_in_the_order_of_the_file() {
    let text = events(
        r#"r null {"id":1,"a":"x"}
           u null {"id":1,"a":?}
           u {"id":1,"a":"x"} {"id":2,"a":?}
           {"op":"c","source":{"schema":"s","db":"d","table":"other"},"after":{"n":1}}
           d {"id":2,"a":""} null
           null
           {"schema":null,"payload":null}
           {"ts_ms":1}
           t null null"#,
    );
    let file = sample("log.jsonl", text).key(&["id"]);
    assert_eq!(
        lines(|visit| file.open()?.changes(visit)).unwrap(),
        [
            r#"{"table":"public.t","op":"read","after":{"id":1,"a":"x"}}"#,
            r#"{"table":"public.t","op":"update","after":{"id":1}}"#,
            r#"{"table":"public.t","op":"update","before":{"id":1,"a":"x"},"after":{"id":2,"a":"x"}}"#,
            r#"{"table":"s.other","op":"insert","after":{"n":1}}"#,
            r#"{"table":"public.t","op":"delete","before":{"id":2}}"#,
            r#"{"table":"public.t","op":"truncate"}"#,
        ]
    );
}

#[test]
fn events_converge_on_whole_rows_from_wherever_they_are_replayed() {
    let text = events(
        r#"c null {"id":9,"a":"gone","b":0}
           t null null
           c null {"id":1,"a":"one","b":0}
           c null {"id":2,"a":"two","b":0}
           c null {"id":3,"a":"three","b":0}
           u null {"id":1,"a":?,"b":1}
           u null {"id":1,"b":2}
           u {"id":2} {"id":4,"a":?,"b":4}
           u null {"id":3,"a":?,"b":3}
           d {"id":3} null"#,
    );
    let all: Vec<_> = text.lines().collect();
    for start in 0..all.len() {
        let file = sample("log-9.jsonl", &text).key(&["id"]);
        file.write("log-10.jsonl", all[start..].join("\n"));
        assert_eq!(file.rows(), [r#"{"id":1,"a":"one","b":2}"#, r#"{"id":4,"a":"two","b":4}"#], "{start}");
    }
    let moved = events("c null {\"id\":1,\"a\":\"x\"}\nd {\"id\":1} null\nnull\nc null {\"id\":2,\"a\":?}");
    assert_eq!(sample("t.jsonl", moved).key(&["id"]).rows(), [r#"{"id":2,"a":"x"}"#]);
}

#[test]
fn rows_without_a_key_are_counted() {
    let text = events("c null {\"a\":1}\nc null {\"a\":1}\nc null {\"a\":1}\nu {\"a\":1} {\"a\":2}");
    assert_eq!(sample("t.jsonl", &text).key(&[]).rows(), [r#"{"a":1}"#, r#"{"a":1}"#, r#"{"a":2}"#]);
    sample("t.jsonl", &text).fails("t.jsonl:4: the event updates or deletes a row of public.t, so");
    assert_eq!(sample("t.jsonl", events("c null {\"a\":1}\nt null null\nc null {\"a\":2}")).rows(), [r#"{"a":2}"#]);
}

#[test]
fn events_that_leave_a_row_unknown_are_refused() {
    for (key, text, message) in [
        (&["id"][..], r#"u null {"id":1,"a":?}"#, "t.jsonl:1: the event leaves out column a, and no earlier one"),
        (&["id"], "c null {\"id\":1}\nd null null", "t.jsonl:2: the delete has no `before`"),
        (&["id"], "c null {\"id\":1}\n{\"id\":2}", "t.jsonl:2: in a file of change events, each line needs an `op`"),
        (&[], r#"u null {"id":1}"#, "t.jsonl:1: the event lacks its old image"),
        (&[], "c null {\"id\":1,\"a\":1}\nd {\"id\":1} null", "t.jsonl:2: no earlier event has the row"),
    ] {
        sample("t.jsonl", events(text)).key(key).fails(message);
    }
}

/// An event whose column `a` has this schema, after the `type`, and this value.
fn wrapped(op: &str, schema: &str, value: &str) -> String {
    let row = format!(r#"{{"field":"a","type":{schema}}},{{"field":"id","type":"int32"}}"#);
    let schema = format!(r#"{{"type":"struct","fields":[{{"field":"after","type":"struct","fields":[{row}]}}]}}"#);
    format!("{{\"schema\":{schema},\"payload\":{{\"op\":\"{op}\",\"after\":{{\"a\":{value},\"id\":1}}}}}}\n")
}

#[test]
fn logical_types_become_ours() {
    let named = |kind: &str, name: &str| format!(r#""{kind}","name":"io.debezium.{name}""#);
    let decimal = |precision: u8| {
        let parameters = format!(r#"{{"scale":"4","connect.decimal.precision":"{precision}"}}"#);
        format!(r#""bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{parameters}"#)
    };
    let array = |items: &str| format!(r#""array","items":{{"type":{items}}}"#);
    for (schema, value, ty, read) in [
        (decimal(10), r#""B1g=""#, "decimal(10,4)", "0.1880"),
        (decimal(10), "1.5", "decimal(10,4)", "1.5000"),
        (decimal(60), r#""gAAAAAAAAAAAAAAAAAAAAAA=""#, "numeric", "-4355614296588012332331194975126633106.6368"),
        (named("struct", "data.VariableScaleDecimal"), r#"{"scale":-2,"value":"/w=="}"#, "numeric", "-100"),
        (named("int32", "time.Date"), "-1", "date", r#""1969-12-31""#),
        (named("int32", "time.Time"), "1500", "time", r#""00:00:01.5""#),
        (named("int64", "time.MicroTime"), "86400000000", "time", r#""24:00:00""#),
        (named("int64", "time.Timestamp"), "-1", "timestamp", r#""1969-12-31T23:59:59.999""#),
        (named("int64", "time.MicroTimestamp"), "9223372036825200000", "timestamp", r#""infinity""#),
        (named("int64", "time.NanoTimestamp"), "1000", "timestamp", r#""1970-01-01T00:00:00.000001""#),
        (
            named("string", "time.ZonedTimestamp"),
            r#""2020-01-01T01:00:00+01:00""#,
            "timestamptz",
            r#""2020-01-01T00:00:00Z""#,
        ),
        (named("int64", "time.MicroDuration"), "-1", "interval", r#""P0M0DT-0.000001S""#),
        (named("string", "time.Interval"), r#""P1Y2M3DT4H5M6.78S""#, "interval", r#""P14M3DT14706.78S""#),
        (named("string", "data.Json"), r#""{\"a\": 1}""#, "json", r#"{"a": 1}"#),
        (named("string", "data.Enum"), r#""1""#, "text", r#""1""#),
        (array(&named("int32", "time.Date")), "[0,null]", "date[]", r#"["1970-01-01",null]"#),
        (r#""double""#.into(), "0.1", "float64", "0.1"),
    ] {
        let file = sample("t.jsonl", wrapped("c", &schema, value));
        assert_eq!((file.types(), file.rows()), (format!("{ty} int32"), vec![format!(r#"{{"a":{read},"id":1}}"#)]));
    }

    let nanos = sample("t.jsonl", wrapped("c", &named("int64", "time.NanoTimestamp"), "1"));
    nanos.fails("t.jsonl:1: the value in column a does not fit timestamp");
    assert_eq!(nanos.typed("a", "text").rows(), [r#"{"a":"1970-01-01T00:00:00.000000001","id":1}"#]);
    assert_eq!(
        sample("t.jsonl", wrapped("c", "\"int16\"", "1") + &wrapped("c", "\"int64\"", "1")).types(),
        "int64 int32"
    );
    sample("t.jsonl", wrapped("c", "\"double\"", "1") + &wrapped("c", "\"boolean\"", "true"))
        .fails("t.jsonl:2: column a was float64 and is now boolean");

    for (schema, value, placeholder) in [
        ("\"bytes\"".into(), "\"AA==\"", "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\"".into()),
        (array("\"string\""), "[\"x\"]", "[\"__debezium_unavailable_value\"]".into()),
        (array("\"double\""), "[1.0]", format!("{:?}", b"__debezium_unavailable_value".map(f64::from))),
    ] {
        let file = sample("t.jsonl", wrapped("c", &schema, value) + &wrapped("u", &schema, &placeholder)).key(&["id"]);
        assert_eq!(file.rows(), [format!(r#"{{"a":{value},"id":1}}"#)]);
    }
}

#[test]
fn the_first_line_that_is_no_aside_says_what_a_file_holds() {
    let event = events(r#"c null {"id":1}"#);
    for aside in [
        r#"{"ts_ms":1}"#,
        r#"{"payload":{"ts_ms":1}}"#,
        r#"{"status":"BEGIN","id":"5:7","event_count":null,"data_collections":null}"#,
        r#"{"source":{"db":"d"},"databaseName":"d","ddl":"DROP TABLE u"}"#,
        r#"{"op":"m","source":{},"message":{}}"#,
    ] {
        let mut file = sample("log.jsonl", format!("{aside}\n{aside}\n{event}"));
        assert_eq!(file.rows(), [r#"{"id":1}"#], "{aside}");
        file.config.tables = vec!["public.t".to_string()].into();
        assert_eq!(file.rows(), [r#"{"id":1}"#], "{aside}");
    }
    assert_eq!(sample("t.jsonl", "{\"ts_ms\":1}\n{\"a\":2}").rows().len(), 2);
    assert_eq!(sample("t.jsonl", r#"{"ddl":"x","event_count":1}"#).rows().len(), 1);
    sample("t.jsonl", format!("{{\"a\":1}}\n{event}")).fails("t.jsonl:2: this is a change event among plain rows");
}
