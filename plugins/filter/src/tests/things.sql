-- The table that `things()` mirrors. Each line of answers.txt is what Postgres gives on it for
--     SELECT string_agg(CASE (<condition>) WHEN true THEN 'T' WHEN false THEN 'F' ELSE '-' END, '' ORDER BY id)
-- or `error` where that fails on a row.
SET timezone = 'UTC';
CREATE TABLE things (
    id int PRIMARY KEY, live boolean, small smallint, big bigint, f4 real, f8 double precision, price decimal(10, 2),
    huge decimal(38, 0), n numeric, name text COLLATE pg_c_utf8, "Label" text COLLATE pg_c_utf8, raw bytea, date date,
    clock time, ts timestamp, tz timestamptz, span interval, u uuid, doc json, tags text[]
);
INSERT INTO things VALUES
    (1, true, 0, 9007199254740993, 0.1, 0.1, 10, 1, '10.000', 'draft', 'draft', '', '2020-01-01', '00:00',
     '2020-01-01', '2020-01-01', '1 month', '00000000-0000-0000-0000-000000000001', 'null', '{NULL}'),
    (2, false, 32767, 9223372036854775807, 'NaN', 'NaN', 9.99, 1e38 - 1, 'NaN', 'Éclair', 'it''s', '\x00ff', 'infinity',
     '24:00', 'infinity', '2019-12-31 23:00', '30 days', 'ffffffff-ffff-ffff-ffff-ffffffffffff', '{}', '{}'),
    (3, true, -32768, -9223372036854775808, '-Infinity', '-0', -0.05, 1 - 1e38, '-0.05', '', 'a', 'a', '-infinity',
     '12:30:00.5', '-infinity', '-infinity', '-1 hour', '80000000-0000-0000-0000-000000000000', '1', '{}'),
    (4, false, 7, -7, 1.5, 9007199254740992, 0, 0, '1e40', '50%_a\b', 'Z', 'ab', '1969-12-31', '00:00:00.000001',
     '1969-12-31 23:59:59.999999', 'epoch', '1 year -2 days', '7fffffff-ffff-ffff-ffff-ffffffffffff', '[]', '{}');
INSERT INTO things (id) VALUES (5);
