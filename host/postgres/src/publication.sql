-- One publication, which need not exist. Columns that older servers lack are read through JSON.
-- Not from pg_publication_tables: that view locks each table, and so waits behind the application's DDL.
WITH RECURSIVE
    p AS (SELECT oid, xmin, to_jsonb(p) AS settings FROM pg_publication p WHERE pubname = $name),
    schemas (oid, namespace) AS ($schemas),
    members (oid, entry) AS (
        SELECT prrelid, to_jsonb(r) FROM pg_publication_rel r JOIN p ON prpubid = p.oid
        UNION
        SELECT c.oid, NULL FROM pg_class c, p
        WHERE relkind IN ('r', 'p')
            AND ((settings -> 'puballtables')::bool OR relnamespace IN (SELECT namespace FROM schemas))
        UNION
        SELECT inhrelid, NULL FROM members JOIN pg_inherits ON inhparent = members.oid
        JOIN pg_class child ON child.oid = inhrelid AND relispartition
    ),
    tables AS (
        SELECT oid, bool_or(
            entry ->> 'prqual' IS NOT NULL OR entry ->> 'prattrs' IS NOT NULL AND EXISTS (
                SELECT FROM pg_attribute
                WHERE attrelid = members.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
                    AND attnum::text NOT IN (SELECT jsonb_array_elements_text(entry -> 'prattrs'))
            )
        ) AS narrowed
        FROM members GROUP BY oid
    )
SELECT
    $name AS name,
    current_database() AS database,
    current_user AS role,
    pg_is_in_recovery() AS on_standby,
    p.oid || ' ' || p.xmin || ' ' || ARRAY(SELECT oid FROM schemas ORDER BY 1)::text AS version,
    p.oid IS NULL OR obj_description(p.oid, 'pg_publication') IS NOT DISTINCT FROM $mark AS ours,
    coalesce(settings @> '{"pubinsert": true, "pubupdate": true, "pubdelete": true, "pubtruncate": true}', true)
        AS all_operations,
    coalesce((settings -> 'pubviaroot')::bool, false) AS via_root,
    knows_generated,
    knows_generated AND coalesce(settings ->> 'pubgencols' = 's', true) AS has_generated,
    (
        SELECT coalesce(json_object_agg(c.oid, json_build_object(
            'name', json_build_object('schema', nspname, 'name', relname), 'narrowed', narrowed)), '{}')
        FROM tables JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
    ) AS tables
FROM (SELECT current_setting('server_version_num')::int >= 180000 AS knows_generated) AS server
LEFT JOIN p ON true
