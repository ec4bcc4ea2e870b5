-- The types $types, and those that they are domains or arrays of.
WITH RECURSIVE used (oid) AS (
    SELECT unnest($types::oid[])
    UNION
    SELECT unnest(ARRAY[typbasetype, typelem]) FROM used JOIN pg_type USING (oid)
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
    ARRAY(SELECT e.oid || ' ' || e.enumlabel FROM pg_enum e WHERE e.enumtypid = t.oid) AS labels
FROM used JOIN pg_type t USING (oid)
