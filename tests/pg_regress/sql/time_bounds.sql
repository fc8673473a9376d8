SET TimeZone = 'UTC';
SET DateStyle = ISO;

-- The lowest ID at or after a moment; 0 before the epoch, the largest bigint after the end.
SELECT moment, snowflake_at(moment, 'default') AS by_default, snowflake_at(moment, 'sonyflake2') AS by_10ms
FROM unnest(ARRAY['-infinity', '4713-01-01 BC', '2024-12-31', '2025-01-01',
                  '2025-01-01 00:00:00.000001', '2025-01-01 00:00:00.001', '2025-01-01 00:00:01',
                  '2094-09-07 15:47:35.551', '2094-09-07 15:47:35.551001', '294276-12-31',
                  'infinity', NULL]::timestamptz[]) moment;

-- The bound is exact.
SELECT layout, bool_and(snowflake_time(id, layout) >= moment AND snowflake_time(id - 1, layout) < moment) AS exact
FROM unnest(ARRAY['default', 'js53', 'sonyflake', 'baidu time=30 worker=20', 'mastodon']) layout,
     generate_series(timestamptz '2026-01-01', '2026-01-01 00:00:03', '3.7 ms') moment,
     snowflake_at(moment, layout) id
GROUP BY layout ORDER BY layout;

-- It makes partition bounds, and prunes by them.
CREATE TEMP TABLE events (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TEMP TABLE january PARTITION OF events
    FOR VALUES FROM (snowflake_at('2026-01-01', 'default')) TO (snowflake_at('2026-02-01', 'default'));
CREATE TEMP TABLE february PARTITION OF events
    FOR VALUES FROM (snowflake_at('2026-02-01', 'default')) TO (snowflake_at('2026-03-01', 'default'));
INSERT INTO events VALUES (snowflake_at('2026-02-01', 'default') - 1), (snowflake_at('2026-02-01', 'default'));
SELECT tableoid::regclass, snowflake_time(id, 'default') FROM events ORDER BY id;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT scanned($$SELECT * FROM events WHERE id >= snowflake_at('2026-02-03', 'default')
                                        AND id < snowflake_at('2026-02-04', 'default')$$);
