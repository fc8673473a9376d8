SET TimeZone = 'UTC';
SET DateStyle = ISO;

-- Without a layout argument, readers take the server's, and after the first ID the database's.
SELECT * FROM snowflake_decode(4194332672);
SELECT snowflake_worker(snowflake_next());
SELECT snowflake_time(4194332672), snowflake_worker(4194332672), snowflake_at('2025-01-01 00:00:01');
SELECT layout FROM snowflake_layout();
SELECT try('snowflake_decode(-1)') AS decode, try('snowflake_time(-1)') AS time, try('snowflake_worker(-1)') AS worker;

-- A time range uses the primary key, and prunes partitions when the query starts.
CREATE TEMP TABLE orders (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TEMP TABLE january PARTITION OF orders
    FOR VALUES FROM (snowflake_at('2026-01-01')) TO (snowflake_at('2026-02-01'));
CREATE TEMP TABLE february PARTITION OF orders
    FOR VALUES FROM (snowflake_at('2026-02-01')) TO (snowflake_at('2026-03-01'));
INSERT INTO orders
SELECT snowflake_at(moment) FROM generate_series(timestamptz '2026-01-01', '2026-02-28', '5 min') moment;
ANALYZE orders;
\set range 'FROM orders WHERE id >= snowflake_at(''2026-01-10 08:00'') AND id < snowflake_at(''2026-01-10 09:00'')'
SELECT count(*) :range;
SELECT scanned('SELECT * ' || :'range');
