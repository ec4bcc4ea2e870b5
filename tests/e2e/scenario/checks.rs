//! Comparisons that take in many tables with one query, since each query is a process.

use rdkafka::Message;
use tailrace_tests::{Database, Kafka, Pipeline};

/// A query that shows the columns and rows of these tables of `public`, and means the same to Postgres and DuckDB.
pub fn contents(source: &Database, tables: &[String]) -> String {
    let literal = |table: &String| format!("'{}'", table.trim_matches('"').replace('\'', "''"));
    let listed = format!(
        "FROM information_schema.columns WHERE table_schema = 'public' AND table_name IN ({}) GROUP BY table_name",
        tables.iter().map(literal).collect::<Vec<_>>().join(", ")
    );
    let rows = source.rows(&format!(
        r#"SELECT format('SELECT %L, concat_ws('' | '', %s) FROM public."%s"', table_name, string_agg(
               format('coalesce("%s"::text, ''NULL'')', replace(column_name, '"', '""')), ', ' ORDER BY ordinal_position
           ), table_name) {listed}"#
    ));
    assert_eq!(rows.lines.len(), tables.len(), "the source lacks one of {tables:?}");
    format!(
        "SELECT table_name::text, 'has ' || string_agg(column_name::text, ', ' ORDER BY ordinal_position) AS line \
         {listed} UNION ALL {}",
        rows.lines.join(" UNION ALL ")
    )
}

/// The tables of the target, its bookkeeping and unfinished copies included, that have `word` in a row.
pub fn tables_with(word: &str, pipeline: &Pipeline) -> Result<Vec<String>, String> {
    let searches = pipeline.query(&format!(
        r#"SELECT 'SELECT ' || chr(39) || table_name || chr(39) || ' FROM "' || table_schema || '"."' || table_name
               || '" AS whole_row WHERE whole_row::text LIKE ' || $$'%{word}%'$$ AS search
           FROM information_schema.tables WHERE table_schema NOT IN ('pg_catalog', 'information_schema')"#
    ))?;
    Ok(pipeline.query(&searches.lines.join(" UNION "))?.lines)
}

/// The pipeline's topics that have `word` in a message, committed or not.
pub fn topics_with(word: &str, source: &Database) -> Vec<String> {
    let has_it = |bytes: &[u8]| bytes.windows(word.len()).any(|window| window == word.as_bytes());
    let mut topics = Kafka::shared().topics_of(&source.name);
    topics.retain(|topic| {
        let messages = Kafka::shared().messages(topic, "read_uncommitted");
        messages.iter().flat_map(|message| [message.key(), message.payload()]).flatten().any(has_it)
    });
    topics
}
