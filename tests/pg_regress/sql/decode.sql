SET TimeZone = 'UTC';
SET DateStyle = ISO;

-- Published IDs, and one of the default layout.
SELECT layout, id, d.*,
       snowflake_time(id, layout) = created_at AND snowflake_worker(id, layout) = worker_id AS agree
FROM (VALUES ('default', 4194332672),
             ('twitter', 1050118621198921728),
             ('discord', 175928847299117063),
             ('baidu epoch=1474300800000 time=29 worker=21', 180363646902239241),
             ('mastodon', 103254962155278888),
             ('instagram', 11637205501278089)) v (layout, id),
     snowflake_decode(id, layout) d;

-- Sonyflake puts the worker last: tick 100, sequence 5, worker 258.
SELECT * FROM snowflake_decode((100::bigint << 24) + (5 << 16) + 258, 'sonyflake2');

-- NULL is no row, not the epoch.
SELECT * FROM snowflake_decode(NULL, 'default');
SELECT * FROM snowflake_decode(1, NULL);
SELECT * FROM snowflake_decode(NULL);
SELECT snowflake_time(NULL) IS NULL AS time, snowflake_worker(NULL) IS NULL AS worker;

-- The ends of the range, and beyond them.
SELECT id, try('snowflake_decode(%L, ''default'')', id) AS decoded,
       try('snowflake_time(%L, ''js53'')', id) AS js53_time,
       try('snowflake_worker(%L, ''js53'')', id) AS js53_worker
FROM unnest(ARRAY['0', '9007199254740991', '9007199254740992', '9223372036854775807',
                  '-1', '-9223372036854775808']) id;

-- A time that no timestamp can hold.
SELECT try($$snowflake_time(9223372036854775807, 'tick=1s time=63 worker=0 sequence=0')$$);

-- A decoder serves in a generated column and in an index.
CREATE TEMP TABLE tweets (
    id bigint,
    made timestamptz GENERATED ALWAYS AS (snowflake_time(id, 'twitter')) STORED,
    code text GENERATED ALWAYS AS (snowflake_to_text(id)) STORED
);
CREATE INDEX tweets_worker ON tweets (snowflake_worker(id, 'twitter'));
INSERT INTO tweets VALUES (1050118621198921728);
SELECT made, snowflake_from_text(code) = id AS round_trip FROM tweets;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT scanned($$SELECT * FROM tweets WHERE snowflake_worker(id, 'twitter') = 347$$);

-- The form that depends on the database's layout does not.
\set VERBOSITY sqlstate
CREATE INDEX ON tweets (snowflake_time(id));

-- A layout that changes from row to row, or from one execution to the next, is read again.
SELECT layout, snowflake_time(0, layout) FROM unnest(ARRAY['twitter', 'discord', 'twitter']) layout;
DO $$
DECLARE
    layout text;
BEGIN
    FOREACH layout IN ARRAY ARRAY['twitter', 'discord', 'mastodon'] LOOP
        IF snowflake_time(0, layout) <> (SELECT epoch FROM snowflake_layout(layout)) THEN
            RAISE 'stale layout';
        END IF;
    END LOOP;
END $$;
