//! `query --as-of`: puts a common table expression in the place of each history table, which needs no right to write.

mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use tailrace_core::{Result, TableName, fatal};

use self::tokens::{Token, tokens};
use crate::pipeline::Pipeline;

/// The words that may follow a table's name and are not its alias.
const CLAUSES: &str = "anti asof cross except fetch for from full group having inner intersect join left limit natural \
                       offset on order outer pivot positional qualify right select semi tablesample union unpivot \
                       using where window";
/// The words after which a table takes no alias.
const STATEMENTS: &str = "describe summarize table";

/// Microseconds since 1970. A time without a zone is in UTC.
pub fn parse_time(text: &str) -> Result<i64, &'static str> {
    let in_zone = |time: &str, zone| Some(time.parse::<DateTime>().ok()?.to_zoned_datetime(zone).ok()?.timestamp());
    let exact = |time: &str| time.parse::<Timestamp>().ok();
    let with_spaced_zone = |(time, zone): (&str, &str)| match TimeZone::get(zone) {
        Ok(zone) => exact(time).or_else(|| in_zone(time, zone)),
        Err(_) => exact(&format!("{time}{zone}")),
    };
    let text = text.trim();
    let time = (exact(text).or_else(|| Some(text.parse::<ZonedDateTime>().ok()?.timestamp())))
        .or_else(|| in_zone(text, TimeZone::UTC).filter(|_| !text.contains('[')))
        .or_else(|| text.rsplit_once(' ').and_then(with_spaced_zone));
    time.map(Timestamp::as_microsecond)
        .ok_or("expected a time such as 2026-03-01, \"2026-03-01 14:30\" (UTC) or 2026-03-01T14:30:00+01:00")
}

/// The query that asks `sql` of the history tables as the source had them at that time.
pub fn rewrite(pipeline: &Pipeline, sql: &str, micros: i64) -> Result<String> {
    let mut target = pipeline.inspector()?.ok_or_else(|| fatal!("there is no target yet; run the pipeline first"))?;
    let pasts = BTreeMap::from_iter(target.as_of(micros));
    if pasts.is_empty() {
        return Err(fatal!(
            "--as-of needs a history table; give one mode = \"history\" under [tables], and run the pipeline"
        ));
    }
    let tables = target.all_tables()?;
    let (sql, present) = Target { tables: &tables, pasts: &pasts }.rewrite(sql)?;
    present.iter().for_each(|table| log::warn!("{table} has no history, so it is read as it is now"));
    Ok(sql)
}

struct Target<'a> {
    tables: &'a [TableName],
    /// For each history table, the query of its rows at that time.
    pasts: &'a BTreeMap<TableName, String>,
}

impl<'a> Target<'a> {
    /// The tables that go by this name. Postgres tells names apart by case, and DuckDB does not.
    fn find(&self, schema: Option<&str>, name: &str) -> Vec<&'a TableName> {
        let matching = |is_same: fn(&str, &str) -> bool| {
            let is_it =
                |it: &&TableName| is_same(&it.name, name) && schema.is_none_or(|schema| is_same(&it.schema, schema));
            Vec::from_iter(self.tables.iter().filter(is_it))
        };
        let exact = matching(|a, b| a == b);
        let found = if exact.is_empty() { matching(str::eq_ignore_ascii_case) } else { exact };
        let usual = ["main", "public"].iter().find_map(|schema| found.iter().find(|table| table.schema == *schema));
        usual.map_or(found.clone(), |&table| vec![table])
    }

    /// Also returns the tables without history that it names.
    fn rewrite(&self, sql: &str) -> Result<(String, BTreeSet<&'a TableName>)> {
        let mut tokens = tokens(sql);
        while tokens.pop_if(|token| token.is(';')).is_some() {}
        // By their names. Those that stand for a qualified name cannot be hidden by one of the user's.
        let (mut expressions, mut present) = (BTreeMap::new(), BTreeSet::new());
        let mut namesakes = BTreeMap::<_, (BTreeSet<_>, bool)>::new();
        let (mut body, mut copied, mut next) = (String::new(), 0, 0);
        while next < tokens.len() {
            let (start, parts) = (next, dotted_name(&tokens[next..]));
            next += (parts.len() * 2).saturating_sub(1).max(1);
            let (before, after) = (start.checked_sub(1).map(|i| &tokens[i]), tokens.get(next));
            if after.is_some_and(|token| token.is('(')) {
                continue;
            }
            if let [name] = parts[..] {
                let is_read = before.is_some_and(|token| token.is_any("from join table") || token.is(','));
                match self.find(None, name)[..] {
                    [table] => match self.pasts.get(table) {
                        Some(past) => _ = expressions.insert(table.name.clone(), past),
                        None => present.extend(is_read.then_some(table)),
                    },
                    ref tables if is_read && tables.iter().any(|table| self.pasts.contains_key(table)) => {
                        return Err(fatal!("several schemas have a table {name}; write its schema too"));
                    }
                    _ => {}
                }
                continue;
            }
            // The database's name may come first, and a column's last.
            let found = |(i, pair): (usize, &[&str])| Some((i + 1, *self.find(Some(pair[0]), pair[1]).first()?));
            let Some((last, table)) = parts.windows(2).take(2).enumerate().find_map(found) else { continue };
            let (schemas, qualifies_column) = namesakes.entry(&table.name).or_default();
            schemas.insert(&table.schema);
            *qualifies_column |= last + 1 < parts.len() || after.is_some_and(|token| token.is('.'));
            // A stand-in has no schema to be told apart by.
            if *qualifies_column && schemas.len() > 1 {
                return Err(fatal!(
                    "with --as-of, give the tables named {} aliases, and use those for their columns",
                    table.name
                ));
            }
            let Some(place) = self.pasts.keys().position(|other| other == table) else {
                present.insert(table);
                continue;
            };
            body += &sql[copied..tokens[start].span.start];
            copied = tokens[start + 2 * last].span.end;
            if last + 1 == parts.len() && !after.is_some_and(|token| token.is('.')) {
                let stand_in = format!("_tailrace_as_of_{place}");
                body += &format!(" {}", TableName::quote(&stand_in));
                expressions.insert(stand_in, &self.pasts[table]);
                let has_alias = after.is_some_and(|token| token.name().is_some() && !token.is_any(CLAUSES));
                if has_alias || before.is_some_and(|token| token.is_any(STATEMENTS)) {
                    continue;
                }
                body += " AS";
            }
            body += &format!(" {}", TableName::quote(&table.name));
        }
        if expressions.is_empty() {
            return Ok((sql.into(), present));
        }
        body += &sql[copied..tokens.last().map_or(copied, |token| token.span.end)];
        // A query has only one WITH.
        if tokens.first().is_some_and(|first| !first.is_any("select from")) {
            body = format!("SELECT * FROM ({body}) AS answer");
        }
        let define = |(name, past): (&String, _)| format!("{} AS NOT MATERIALIZED ({past})", TableName::quote(name));
        Ok((format!("WITH {} {body}", Vec::from_iter(expressions.iter().map(define)).join(", ")), present))
    }
}

/// The parts of the name that `tokens` begin with, if any.
fn dotted_name(tokens: &[Token]) -> Vec<&str> {
    let further = tokens[1..].chunks_exact(2).map_while(|pair| pair[1].name().filter(|_| pair[0].is('.')));
    tokens[0].name().map(|first| [first].into_iter().chain(further).collect()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        for text in [
            "2026-03-01",
            "2026-03-01 00:00",
            "2026-03-01T00:00:00.000Z",
            "2026-03-01 00:00:00 UTC",
            "2026-03-01 01:00:00+01",
            "2026-02-28 19:00 -0500",
            "2026-03-01 01:00 Europe/Oslo",
            "2026-03-01T01:00[Europe/Oslo]",
        ] {
            assert_eq!(parse_time(text), Ok(1_772_323_200_000_000), "{text}");
        }
        for text in ["", "yesterday", "2026-02-30", "01/03/2026", "2026-03-01 01:00 Oslo", "2026-03-01T01:00[Oslo]"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_names_of_history_tables_are_replaced() {
        let tables =
            [("a", "t"), ("a", "u"), ("a", "v"), ("b", "v")].map(|(schema, name)| TableName::new(schema, name));
        let pasts = [0, 2].map(|i| (tables[i].clone(), "PAST".to_string())).into();
        let target = Target { tables: &tables, pasts: &pasts };
        let untouched = r#"SELECT 'a.t''s', E'\' a.t', $x$ $$ a.t $x$, "a.t", u /* /* */ a.t */ -- a.t"#;
        let (sql, present) =
            target.rewrite(&format!("{untouched}\n, A.t.* FROM db.a.\"t\" JOIN a.t x, b.v; -- end")).unwrap();
        let stand_in = r#""_tailrace_as_of_0""#;
        let rest = format!(r#",  "t".* FROM  {stand_in} AS "t" JOIN  {stand_in} x, b.v"#);
        assert_eq!(sql, format!("WITH {stand_in} AS NOT MATERIALIZED (PAST) {untouched}\n{rest}"));
        assert!(present.contains(&tables[3]));
        assert!(target.rewrite("SELECT * FROM v").is_err());
        assert!(target.rewrite("SELECT * FROM a.v WHERE EXISTS (FROM b.v WHERE a.v.id = b.v.id)").is_err());
        for open in ["", "t '", "t \"", "t \"é", "t /* é", "t $a$", "t E'\\", "a.", "a.t."] {
            target.rewrite(open).unwrap();
        }
    }
}
