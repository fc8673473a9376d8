CREATE EXTENSION distid;

SELECT segment_create('invoice', start => 1000);

CREATE TABLE orders (
    id bigint PRIMARY KEY DEFAULT snowflake_next(),
    invoice bigint NOT NULL DEFAULT segment_next('invoice'),
    token uuid NOT NULL DEFAULT uuid_v1(),
    item text NOT NULL
);

INSERT INTO orders (item) VALUES ('tea'), ('rice'), ('salt') RETURNING *;

SELECT id, snowflake_to_text(id) AS as_text, created_at, worker_id, sequence
FROM orders, snowflake_decode(id)
ORDER BY id;
