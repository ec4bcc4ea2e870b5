-- A few seconds of trade, a transaction at a time.

DO $$
BEGIN
    FOR turn IN 1..200 LOOP
        PERFORM place_order(pick('draft', 'paid'));
        -- One order enters the filter, one leaves it, and one is deleted.
        UPDATE orders SET status = 'paid' WHERE id = (SELECT min(id) FROM orders WHERE status = 'draft');
        UPDATE orders SET status = 'draft' WHERE id = 5000 + turn;
        DELETE FROM orders WHERE id = 6000 + turn;
        -- One gets a key that no document had before, and one loses an item.
        UPDATE orders SET doc = doc || jsonb_build_object('coupon', pick('SPRING', 'WELCOME')) WHERE id = 7000 + turn;
        UPDATE orders
        SET doc = doc #- '{items,1}',
            total = total - (doc #> '{items,1,quantity}')::int * (doc #> '{items,1,price}')::numeric
        WHERE id = 8000 + turn AND jsonb_array_length(doc -> 'items') > 1;
        UPDATE customers SET email = format('moved%s@example.org', id) WHERE id = turn;
        COMMIT;
        PERFORM pg_sleep(0.02);
    END LOOP;
END
$$;
