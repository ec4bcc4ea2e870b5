-- Twelve columns, about 200 bytes a row.
CREATE TABLE events (
    id         bigint PRIMARY KEY,
    account_id int NOT NULL,
    quantity   smallint NOT NULL,
    amount     numeric(12, 2) NOT NULL,
    score      float8 NOT NULL,
    settled    boolean NOT NULL,
    due        date NOT NULL,
    updated_at timestamptz NOT NULL,
    reference  uuid NOT NULL,
    status     text NOT NULL,
    email      text NOT NULL,
    note       text
) WITH (autovacuum_enabled = false);

CREATE PROCEDURE add_events(first_id bigint, how_many bigint) LANGUAGE sql AS $$
    INSERT INTO events
    SELECT n, n % 100000, n % 50, n % 100000 / 100.0, n % 1000 + 0.5, n % 2 = 0, date '2025-01-01' + (n % 365)::int,
           clock_timestamp(), md5(n::text)::uuid, (ARRAY['new', 'paid', 'shipped'])[n % 3 + 1],
           'user' || n || '@example.com', md5((-n)::text) || md5(n || 'a') || left(md5(n || 'b'), 26)
    FROM generate_series(first_id, first_id + how_many - 1) n
$$;

-- Distinct even keys from all over the table.
CREATE FUNCTION scattered(first bigint, how_many int, table_rows bigint) RETURNS bigint[]
    RETURN ARRAY(SELECT n * 2147483647 % (table_rows / 2) * 2 FROM generate_series(first, first + how_many - 1) n);

-- Transactions of 100 changes. Updates take even keys and deletes odd ones, so that each finds its row.
CREATE PROCEDURE write_backlog(first bigint, transactions bigint, table_rows bigint) LANGUAGE plpgsql AS $$
DECLARE
    keys bigint[];
BEGIN
    FOR turn IN first..first + transactions - 1 LOOP
        keys := scattered(turn * 70, 70, table_rows);
        UPDATE events SET amount = amount + 1, status = 'changed', updated_at = clock_timestamp() WHERE id = ANY (keys);
        CALL add_events(table_rows + turn * 20, 20);
        keys := ARRAY(SELECT unnest(scattered(turn * 10, 10, table_rows)) + 1);
        DELETE FROM events WHERE id = ANY (keys);
        COMMIT;
    END LOOP;
END
$$;
