-- The tables of a shape, and what changes them. Names in braces are the shape's settings.
CREATE SCHEMA bench;
{before}
-- Has a row for each mark, and so gives capture a topic with nothing else on it.
CREATE TABLE bench.marks (id int PRIMARY KEY);
CREATE FUNCTION bench.key(n bigint) RETURNS {key_type} IMMUTABLE RETURN {key};

-- The `n`th of a table's even row numbers, in an order that jumps all over it.
CREATE FUNCTION bench.scattered(n bigint) RETURNS bigint IMMUTABLE RETURN n * 2147483647 % ({table_rows} / 2) * 2;

-- Updates take even rows. Deletes take odd ones, and then those that were inserted. So each finds its row.
CREATE FUNCTION bench.doomed(n bigint) RETURNS bigint IMMUTABLE
    RETURN CASE WHEN n < {table_rows} / 2 THEN bench.scattered(n) + 1 ELSE n + {table_rows} / 2 END;

SELECT replace($each$
    CREATE TABLE {table} (id {key_type} NOT NULL, {columns});

    CREATE FUNCTION bench.add_to_{table}(first bigint, how_many bigint) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO {table} SELECT bench.key(n), {values} FROM generate_series(first, first + how_many - 1) n;
    END $$;

    -- One transaction of `size` changes, after `done` changes to this table.
    CREATE FUNCTION bench.change_{table}(done bigint, size int) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        keys {key_type}[];
    BEGIN
        IF {updates} > 0 THEN
            keys := ARRAY(SELECT bench.key(bench.scattered(done * {updates} / 100 + i))
                          FROM generate_series(0, size * {updates} / 100 - 1) i);
            {update};
        END IF;
        IF {inserts} > 0 THEN
            PERFORM bench.add_to_{table}({table_rows} + done * {inserts} / 100, size * {inserts} / 100);
        END IF;
        IF {deletes} > 0 THEN
            keys := ARRAY(SELECT bench.key(bench.doomed(done * {deletes} / 100 + i))
                          FROM generate_series(0, size * {deletes} / 100 - 1) i);
            DELETE FROM {table} WHERE id = ANY (keys);
        END IF;
    END $$;

    SELECT bench.add_to_{table}(0, {table_rows});
    ALTER TABLE {table} {identity};
$each$, '{table}', 't' || i) FROM generate_series(0, {tables} - 1) i \gexec

-- Goes round the tables, after `done` changes to them all. With a `rate`, makes that many changes a second.
CREATE PROCEDURE bench.write(done bigint, changes bigint, size int, rate float8) LANGUAGE plpgsql AS $$
DECLARE
    started timestamptz := clock_timestamp();
BEGIN
    FOR turn IN 0..changes / size - 1 LOOP
        IF rate IS NOT NULL THEN
            PERFORM pg_sleep(turn * size / rate - extract(epoch FROM clock_timestamp() - started));
        END IF;
        EXECUTE 'SELECT bench.change_t' || turn % {tables} || '($1, $2)'
            USING done / {tables} + turn / {tables} * size, size;
        COMMIT;
    END LOOP;
END $$;
