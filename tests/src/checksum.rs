use crate::Target;

/// A select list of the count of rows and the sum of their hashes, which come out the same in both engines.
pub fn checksum(engine: Target, cells: &[String]) -> String {
    // Postgres trims a char(n) when it casts it, and passes a function at most 100 arguments.
    let texts: Vec<_> = cells.iter().map(|cell| format!("coalesce(rtrim({cell}::text), 'NULL')")).collect();
    let groups: Vec<_> = texts.chunks(90).map(|group| format!("concat_ws('|', {})", group.join(", "))).collect();
    let hash = format!("left(md5({}), 15)", groups.join(" || '|' || "));
    match engine {
        Target::Duckdb => format!("count(*), sum(('0x' || {hash})::bigint) AS checksum"),
        Target::Postgres => format!("count(*), sum(('x' || {hash})::bit(60)::bigint) AS checksum"),
    }
}
