//! The JSON topics as Debezium's JDBC sink reads them, with Kafka Connect's default converters.

use tailrace_tests::{Connect, Database, Jvm, Kafka, Pipeline, Route};

/// Each column's type, the type that the sink gives it, and two values.
const COLUMNS: &[(&str, &str, &str, &str)] = &[
    ("boolean", "boolean", "true", "false"),
    ("smallint", "smallint", "-32768", "32767"),
    ("integer", "integer", "-2147483648", "7"),
    ("bigint", "bigint", "-9223372036854775808", "9223372036854775807"),
    ("real", "real", "0.1", "-3.4e38"),
    ("double precision", "double precision", "0.30000000000000004", "1e-300"),
    ("numeric(5,4)", "numeric(5,4)", "0.1880", "-0.0128"),
    ("numeric(38,2)", "numeric(38,2)", "-999999999999999999999999999999999999.99", "0"),
    ("numeric", "text", "1.50", "NaN"),
    ("text", "text", "a \"b\" \\ \n\t\u{1} ü 😀", ""),
    ("bytea", "bytea", "\\x00ff10fb", ""),
    ("date", "date", "2024-02-29", "1969-12-31"),
    ("time", "time(6) without time zone", "23:59:59.999999", "00:00"),
    ("timestamp", "timestamp(6) without time zone", "2024-02-29 01:02:03.000004", "1969-12-31 23:59:59.5"),
    ("timestamptz", "timestamp(6) with time zone", "2024-02-29 01:02:03.000004+05:30", "infinity"),
    ("interval", "text", "1 year 2 mons -3 days 04:05:06.000007", "-00:00:00.5"),
    ("uuid", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000"),
    ("jsonb", "json", r#"{"a": [1, "x\"y", null]}"#, "null"),
    ("inet", "text", "192.0.2.1/24", "2001:db8::/32"),
    ("smallint[]", "smallint[]", "{-1,2}", "{}"),
    ("integer[]", "integer[]", "{1,NULL,-3}", "{}"),
    ("bigint[]", "bigint[]", "{9223372036854775807}", "{NULL}"),
    ("boolean[]", "boolean[]", "{t,f}", "{}"),
    ("real[]", "real[]", "{0.1}", "{}"),
    ("double precision[]", "double precision[]", "{0.1,NULL}", "{}"),
    ("text[]", "text[]", r#"{"a,b",NULL,"\""}"#, "{}"),
    ("jsonb[]", "json[]", r#"{1,"[true]"}"#, "{}"),
    ("uuid[]", "uuid[]", "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", "{}"),
];

fn each(text: impl Fn(usize, &(&str, &str, &str, &str)) -> String) -> String {
    COLUMNS.iter().enumerate().map(|(i, column)| text(i, column)).collect::<Vec<_>>().join(", ")
}

#[test]
#[ignore = "`make e2e` runs it"]
fn debeziums_jdbc_sink_builds_an_equal_table() {
    let source = Database::shared();
    let target = Database::on(source.server.clone());
    let (first, second) = (each(|_, it| format!("'{}'", it.2)), each(|_, it| format!("'{}'", it.3)));
    source.sql(&format!(
        "CREATE TABLE things (id int, part int, {}, PRIMARY KEY (id, part));
         INSERT INTO things VALUES (1, 1, {first}), (2, 1, {second}), (3, 1, {first}), (4, 1, {first});
         INSERT INTO things VALUES (5, 1)",
        each(|i, (ty, ..)| format!("c{i} {ty}"))
    ));
    let pipeline = Pipeline::new(&source, Route::Kafka).with("kafka = { format = 'json', partitions = 3 }");
    pipeline.run_once().succeeds();

    let connect = Connect::start(Kafka::shared(), Jvm::QuickStart);
    let settings = format!(
        "topics={}.public.things
         collection.name.format=${{source.table}}
         schema.evolution=basic
         insert.mode=upsert
         primary.key.mode=record_key
         delete.enabled=true
         use.reduction.buffer=true",
        source.name
    );
    connect.add_sink(&source.name, &target, &settings);
    let rows = format!("SELECT id, part, {} FROM things", each(|i, (ty, ..)| format!("c{i}::{ty}")));
    let await_equal = || {
        let expected = source.rows(&rows).lines;
        connect.until(|| target.try_sql(&rows).and_then(|()| target.rows(&rows).are(&expected)));
    };
    await_equal();
    let types = "SELECT string_agg(format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
                 WHERE attrelid = 'things'::regclass AND attname ~ '^c[0-9]'";
    assert_eq!(target.value(types), each(|_, (_, ty, ..)| ty.to_string()));

    let columns = each(|i, _| format!("c{i}"));
    source.sql(&format!(
        "INSERT INTO things VALUES (6, 2, {second}); UPDATE things SET ({columns}) = ({first}) WHERE id = 5;
         UPDATE things SET ({columns}) = ({}) WHERE id = 1; DELETE FROM things WHERE id = 3;
         UPDATE things SET id = 7, part = 300 WHERE id = 4;
         ALTER TABLE things REPLICA IDENTITY FULL; UPDATE things SET c1 = 0 WHERE id = 2; DELETE FROM things WHERE id = 6",
        each(|_, _| "NULL".into())
    ));
    pipeline.run_once().succeeds();
    await_equal();
}
