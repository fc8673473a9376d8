CREATE EXTENSION distid;
ALTER SYSTEM SET distid.worker_id = 1;
SELECT pg_reload_conf();

SELECT segment_create('order', start => 1000);

CREATE TABLE orders (
    id bigint PRIMARY KEY DEFAULT snowflake_next(),
    number bigint NOT NULL DEFAULT segment_next('order'),
    token uuid NOT NULL DEFAULT uuid_v4(),
    item text NOT NULL
);

INSERT INTO orders (item) VALUES ('tea'), ('rice'), ('salt') RETURNING *;

SELECT id, snowflake_to_text(id) AS as_text, created_at, worker_id, sequence
FROM orders, snowflake_decode(id)
ORDER BY id;
