-- The tables $roots and their leaf partitions, as the publication $publication carries them.
SELECT
    c.oid::int8,
    roots.oid::int8 AS root,
    json_build_object('schema', n.nspname, 'name', c.relname) AS name,
    c.relkind AS kind,
    c.relpersistence = 'p' AS logged,
    c.relfilenode::int8 AS file,
    c.relreplident AS replica_identity,
    c.reltoastrelid <> 0 AS has_toast,
    greatest(c.reltuples, 0)::int8 AS estimated_rows,
    -- These see the present, and give NULL for a table that was dropped after the query's snapshot.
    pg_has_role(c.relowner, 'USAGE') IS NOT FALSE AS owned,
    (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')) IS NOT FALSE AS readable,
    row_security_active(c.oid) IS TRUE AS row_security,
    ARRAY(
        SELECT json_build_object(
            'number', attnum, 'name', attname, 'type_oid', atttypid::int8, 'modifier', atttypmod,
            'dimensions', attndims, 'generated', attgenerated, 'nullable', NOT attnotnull,
            'is_backfilled', atthasmissing)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    ) AS columns,
    (
        SELECT coalesce(md5(string_agg(xmin::text, ',' ORDER BY attnum)), '')
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
    ) AS columns_version,
    c.relnatts AS last_number,
    ARRAY(
        SELECT attname FROM unnest(key.numbers) WITH ORDINALITY AS k (attnum, place) JOIN pg_attribute USING (attnum)
        WHERE attrelid = c.oid ORDER BY place
    ) AS key,
    key.oid::int8 AS key_oid,
    listing.oid::int8 AS listing,
    CASE WHEN listing.oid IS NULL THEN (
        SELECT md5(string_agg(concat_ws(' ', i.xmin, d.xmin, r.oid), ',' ORDER BY step))
        FROM unnest(tree.path) AS step
        LEFT JOIN pg_inherits i ON inhrelid = step AND step <> roots.oid
        LEFT JOIN pg_depend d ON classid = 'pg_class'::regclass AND objid = step AND refclassid = 'pg_namespace'::regclass
        LEFT JOIN pg_publication_rel r ON (r.prrelid, r.prpubid) = (step, p.oid)
    ) END AS membership
FROM unnest($roots::oid[]) AS roots (oid)
CROSS JOIN LATERAL (
    WITH RECURSIVE tree (oid, path) AS (
        SELECT roots.oid, ARRAY[roots.oid]
        UNION ALL
        SELECT inhrelid, path || inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid
        JOIN pg_class child ON child.oid = inhrelid AND child.relispartition
    )
    SELECT oid, path FROM tree
) AS tree
JOIN pg_class c ON c.oid = tree.oid AND (c.oid = roots.oid OR c.relkind <> 'p')
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_publication p ON p.pubname = $publication
LEFT JOIN pg_publication_rel listing ON (listing.prrelid, listing.prpubid) = (c.oid, p.oid)
LEFT JOIN LATERAL (
    -- A constraint keeps its number through REINDEX CONCURRENTLY, and an index does not.
    SELECT coalesce(k.oid, indexrelid) AS oid, numbers
    FROM pg_index i
    CROSS JOIN LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1] AS numbers) AS columns
    LEFT JOIN pg_constraint k ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u')
    WHERE indrelid = c.oid AND indimmediate AND indisvalid AND CASE
        WHEN c.relreplident = 'i' THEN indisreplident
        WHEN indisprimary THEN true
        -- Only for a table by itself, whose old images are whole.
        ELSE c.relreplident = 'f' AND c.relkind = 'r' AND NOT c.relispartition
            AND indisunique AND indpred IS NULL AND indexprs IS NULL AND NOT EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (numbers) AND (
                    attgenerated <> '' OR NOT attnotnull AND NOT to_jsonb(i) @> '{"indnullsnotdistinct": true}'
                )
            )
    END
    ORDER BY indisprimary DESC, 1 LIMIT 1
) AS key ON true
ORDER BY c.oid
