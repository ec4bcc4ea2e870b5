-- The types $types, and all that they are made of.
WITH RECURSIVE used (oid) AS (
    SELECT unnest($types::oid[])
    UNION
    SELECT part FROM used JOIN pg_type t USING (oid), LATERAL (
        SELECT unnest(ARRAY[typbasetype, typelem])
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
        UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
    ) AS parts (part)
)
SELECT
    t.oid::int8,
    t.typname AS name,
    t.typtype AS kind,
    t.typbasetype::int8 AS base,
    t.typtypmod AS modifier,
    t.typndims AS dimensions,
    CASE WHEN t.typsend = 'array_send'::regproc THEN t.typelem::int8 END AS element,
    t.typsend <> 0 AS has_binary,
    CASE WHEN t.oid = 'money'::regtype THEN scale(0::money::numeric) END AS money_scale,
    ARRAY(
        SELECT atttypid::int8 FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT rngsubtype::int8 FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
    ) AS members,
    coalesce(
        (SELECT md5(string_agg(e.oid || ' ' || e.xmin, ',' ORDER BY e.oid)) FROM pg_enum e WHERE enumtypid = t.oid),
        (
            SELECT md5(string_agg(attnum || ' ' || atttypid, ',' ORDER BY attnum))
            FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
        )
    ) AS version
FROM used JOIN pg_type t USING (oid)
