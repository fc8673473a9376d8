-- The worker ID that a value of the setting stamps.
SELECT to_json(value) AS value,
       try($$SELECT snowflake_worker(snowflake_next()) FROM set_config('distid.worker_id', %L, true)$$, value)
FROM unnest(ARRAY['0', '1023', ' 7 ', E'7\r\n', '010', '+7', '3:7', ' 3 : 7 ', '31:31',
                  '1024', '-1', '99999999999999999999', '32:0', '0:32', '3:', '1:2:3',
                  '7.0', '1,000', '0x10', 'seven', 'env:', '', 'auto']) value;

-- The worker IDs, out of a few, that a list of shards lets this server stamp beside its own 7.
SELECT to_json(list) AS list,
       try($$SELECT array_agg(id) FROM set_config('distid.shard_ids', %L, true) owned,
                                       unnest('{6,7,99,100,163,164,200}'::int[]) id
             WHERE try('snowflake_next(%%L)', id::text || left(owned, 0)) NOT LIKE 'ERROR%%'$$, list)
FROM unnest(ARRAY['', '100-163,200', ' 100 - 163 , 200, ', '200,100-163,150-160', '0-1023',
                  '163-100', '100-', '-5', '100;200', '100 200', '100..163', '1000-1024']) list;

-- Each schema of a sharded database stamps its own number.
BEGIN;
SET LOCAL distid.shard_ids = '100-101';
CREATE SCHEMA shard_100 CREATE TABLE photos (id bigint DEFAULT snowflake_next(100));
CREATE SCHEMA shard_101 CREATE TABLE photos (id bigint DEFAULT snowflake_next(101));
INSERT INTO shard_100.photos DEFAULT VALUES RETURNING snowflake_worker(id);
INSERT INTO shard_101.photos DEFAULT VALUES RETURNING snowflake_worker(id);
SELECT id, try('snowflake_next(%L)', id) FROM unnest(ARRAY['102', '1024', '-1', '4294967396', NULL]) id;

-- A shard that has moved away is refused at once.
SET LOCAL distid.shard_ids = '101';
SELECT try('snowflake_next(100)');
ROLLBACK;
