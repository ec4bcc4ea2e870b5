//! The types that a column may have, each with its odd values.

use fastrand::Rng;

use super::pick;

pub struct Type {
    pub name: &'static str,
    values: &'static [&'static str],
    /// An expression of the column `@` that gives the same text in Postgres and in DuckDB.
    shown: &'static str,
}

const fn plain(name: &'static str, values: &'static [&'static str]) -> Type {
    Type { name, values, shown: "@::text" }
}

/// The long values are stored out of line, and so are left out of updates that do not touch them.
pub const TEXT: Type =
    Type { name: "text", values: &["'a'", "'b'", "repeat('a', 3000)", "repeat('b', 3000)"], shown: "md5(@)" };
pub const INT: Type = plain("int", &["0", "1", "2", "4", "5", "7", "9"]);
pub const DOCUMENT: Type = Type {
    name: "json",
    values: &[
        r#"'{"v": 2, "xs": []}'"#,
        r#"'{"v": 3, "xs": [3]}'"#,
        r#"'{"xs": [4, 5]}'"#,
        r#"('{"v": 6, "xs": [6, 6]' || repeat(' ', 3000) || '}')"#,
        r#"('{"v": 7' || repeat(' ', 3000) || '}')"#,
    ],
    shown: "md5(@::text)",
};
pub const TYPES: [&Type; 17] = [
    &TEXT,
    &INT,
    &DOCUMENT,
    &plain("boolean", &["true", "false"]),
    &plain("smallint", &["-32768", "0", "32767"]),
    &plain("bigint", &["-9223372036854775808", "9007199254740993"]),
    &plain("float8", &["0.5", "-1.25", "0.30000000000000004", "1e100"]),
    &plain("numeric(8, 2)", &["0", "-999999.99", "1.5"]),
    &plain("numeric", &["'NaN'", "1.0", "1.00", "1e45"]),
    &plain("varchar(9)", &["''", "'ü😀'", "'a,\"b\"'"]),
    &plain("date", &["'infinity'", "'1500-02-10'", "'2024-02-29'"]),
    &plain("timestamp", &["'-infinity'", "'1969-12-31 23:59:59.999999'"]),
    &plain("timestamptz", &["'infinity'", "'2024-02-29 12:00:00.000001+05:30'"]),
    &plain("uuid", &["'00112233-4455-6677-8899-aabbccddeeff'", "'ffffffff-ffff-ffff-ffff-ffffffffffff'"]),
    &plain("mood", &["'low'", "'so so'"]),
    &Type { name: "bytea", values: &["''", r"'\x00ff5c'", "repeat('z', 3000)"], shown: "md5(@)" },
    &Type { name: "int[]", values: &["'{}'", "'{1,NULL}'", "'{-7}'"], shown: "translate(@::text, '{}[] ', '')" },
];

impl Type {
    pub fn value(&self, random: &mut Rng) -> String {
        let value = if random.u8(..8) == 0 { "NULL" } else { pick(random, self.values) };
        format!("({value})::{}", self.name)
    }

    pub fn show(&self, column: &str) -> String {
        format!("coalesce({}, 'NULL')", self.shown.replace('@', column))
    }
}
