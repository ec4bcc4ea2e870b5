-- A small shop: 1,000 customers and 10,000 orders.

CREATE TABLE customers (
    id    int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  text NOT NULL,
    email text NOT NULL,
    ssn   text NOT NULL
);

CREATE TABLE orders (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id int NOT NULL REFERENCES customers,
    status      text NOT NULL,
    total       numeric(10, 2) NOT NULL,
    placed_at   timestamptz NOT NULL DEFAULT now(),
    doc         jsonb NOT NULL
);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + floor(random() * cardinality(choices))];

CREATE FUNCTION place_order(status text) RETURNS void LANGUAGE sql AS $$
    INSERT INTO orders (customer_id, status, total, doc)
    SELECT 1 + floor(random() * 1000), status, sum(quantity * price), jsonb_build_object(
        'shipping', jsonb_build_object('city', pick('Accra', 'Lima', 'Osaka', 'Oslo'), 'express', random() < 0.3),
        'items', jsonb_agg(item)
    )
    FROM (
        SELECT pick('kettle', 'mug', 'teapot', 'tray') AS sku,
               1 + floor(random() * 3)::int AS quantity,
               round(5 + random()::numeric * 40, 2) AS price
        FROM generate_series(0, floor(random() * 3)::int)
    ) item
$$;

INSERT INTO customers (name, email, ssn)
SELECT pick('Ada', 'Bo', 'Chen', 'Dara', 'Emeka') || ' ' || pick('Ito', 'Jones', 'Khan', 'Lund'),
       format('customer%s@example.com', n),
       to_char(n, 'FM"000-00-"0000')
FROM generate_series(1, 1000) n;

SELECT count(place_order(pick('draft', 'paid', 'paid', 'shipped'))) FROM generate_series(1, 10000);
