//! A table with all that makes a row hard to follow: large values that updates leave out, a filter, an excluded column
//! and a child table.

use tailrace_tests::{Database, Pipeline};

/// The ids are 10 to 10000 in tens. Each `class` is spread over all of them, and has rows with and without large values.
pub const TABLE: &str = "
    CREATE TABLE docs (id int PRIMARY KEY, class int, n int, note text, ssn text, body text, j jsonb);
    ALTER TABLE docs ALTER body SET STORAGE EXTERNAL, ALTER j SET STORAGE EXTERNAL;
    INSERT INTO docs
    SELECT 10 * i, i % 50, 0, 'note', 'secret-' || i, pad, jsonb_build_object('xs', ARRAY[i, -i], 'pad', reverse(pad))
    FROM generate_series(1, 1000) i, repeat(md5(i::text), CASE i / 50 % 4 WHEN 0 THEN 70 ELSE 1 END) pad;";

/// Part of every value of the excluded column.
pub const SECRET: &str = "secret-";

/// With the exclusion at `place`.
pub fn transforms(place: &str) -> String {
    format!(
        "transforms = [
             {{ plugin = 'filter', tables = ['public.docs'], config.where = 'n >= 0' }},
             {{ plugin = 'json-split', tables = ['public.docs'], config.column = 'j' }},
             {{ plugin = 'exclude-columns', tables = ['public.docs'], config.columns = ['ssn'], at = '{place}' }},
         ]"
    )
}

/// Whether the target has what the transforms should make of the source, as Postgres works it out.
pub fn have_arrived(source: &Database, pipeline: &Pipeline) -> Result<(), String> {
    let parents = source.rows("SELECT id, class, n, note, md5(body), md5(j ->> 'pad') FROM docs WHERE n >= 0");
    pipeline.query("SELECT id, class, n, note, md5(body), md5(j_pad) FROM public.docs")?.are(&parents.lines)?;
    let children = source.rows(
        "SELECT id, place - 1, x FROM docs, jsonb_array_elements_text(j -> 'xs') WITH ORDINALITY AS xs (x, place)
         WHERE n >= 0",
    );
    pipeline.query("SELECT _parent_id, _index, value FROM public.docs_j_xs")?.are(&children.lines)
}
