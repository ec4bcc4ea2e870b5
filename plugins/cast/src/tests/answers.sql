-- Makes answers.txt: psql -XAtqf answers.sql > answers.txt
-- Each line is a type, a value, another type, and what Postgres makes of the cast. It is "stops" where that is an
-- error, or where a cast to anything but a float does not keep the value.
SET TimeZone = 'UTC';
CREATE FUNCTION pg_temp.answer(source text, value text, target text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    typed text := format('%L::%s', value, source);
    result text;
    is_exact boolean := true;
BEGIN
    EXECUTE format('SELECT %s::%s::text', typed, target) INTO result;
    IF source <> 'text' AND target NOT IN ('text', 'text[]', 'real', 'float8') THEN
        EXECUTE format('SELECT %1$s::%2$s::%3$s = %1$s', typed, target, source) INTO is_exact;
    END IF;
    RETURN CASE WHEN is_exact THEN result ELSE 'stops' END;
EXCEPTION WHEN data_exception OR feature_not_supported THEN
    RETURN 'stops';
END $$;

SELECT concat_ws(' | ', source, value, target, pg_temp.answer(source, value, target))
FROM (VALUES
    ('bigint', '{-32768,32768,9007199254740993}'::text[], '{smallint,text,float8,"decimal(7,2)"}'::text[]),
    ('integer', '{0,1,2,16777217}', '{boolean,real}'),
    ('boolean', '{t,f}', '{integer,text}'),
    ('decimal(6,3)', '{-0.05,12,999.999}', '{integer,"decimal(4,2)",numeric,text,real}'),
    ('numeric', '{NaN,-Infinity,1e39,7.0000000000000000000000000000000000000000}', '{bigint,real,text}'),
    ('real', '{0.1,100000,1e6,-0,NaN}', '{float8,integer,text}'),
    ('float8', '{1.5,4611686018427387904,1.0000000596046448,1e-50,1e300,-Infinity}', '{bigint,real,text}'),
    ('float8', '{0.1,0.0001,1.5e-5,1e14,1e15}', '{text,numeric}'),
    ('text', '{" 12 ",-0,x,"",2147483648}', '{integer,float8,"decimal(3,1)"}'),
    ('text', '{.0,1e3,inf,1e-400}', '{numeric,float8}'),
    ('text', '{YES," off",2}', '{boolean}'),
    ('text', ARRAY['\x00FF', 'é', '\x0'], '{bytea}'),
    ('text', ARRAY['{"a": 1.0}', '{'], '{json}'),
    ('text', '{023E4567e89b12d3a456026614174000,023e}', '{uuid}'),
    ('text', '{24:00,25:00}', '{time}'),
    ('text', '{"14 months -3 days 04:05:06.5","-1 mons","soon"}', '{interval}'),
    ('text', '{2020-01-31T23:00:00-05:30,2020-02-30}', '{timestamptz}'),
    ('date', '{"0044-03-15 BC",infinity,5874897-12-31}', '{timestamp,timestamptz}'),
    ('timestamptz', '{"0044-03-15 BC","2020-01-31 00:00:00.5",-infinity}', '{date,timestamp,text}')
) AS cases (source, "values", targets), unnest("values") AS value, unnest(targets) AS target;
