-- Moving the logical shard 101 to another server while applications stay connected to both.
--
-- The old database has the schema shard_101 and distid.shard_ids = '100-101'. The new one has the
-- extension and distid.shard_ids = '102'. Give a superuser's connection string for each:
--
--   psql -v old='port=5432 dbname=shop' -v new='port=5433 dbname=shop' -f move_shard.sql

\set ON_ERROR_STOP on

-- 1. Take the shard ID from the old database, and give its open sessions a second to follow.
\connect :old
ALTER DATABASE :"DBNAME" SET distid.shard_ids = '100';
SELECT FROM pg_sleep(1);

-- 2. Wait for transactions that drew an ID in time and have yet to commit their rows.
BEGIN;
LOCK TABLE shard_101.orders IN SHARE MODE;
COMMIT;

-- 3. Read the mark, which no ID of the old database exceeds.
SELECT last_value AS mark FROM distid_state.mark \gset

-- 4. Copy the schema. The script goes on only if the copy has all the rows.
SELECT count(*) AS old_rows FROM shard_101.orders \gset
\setenv OLD :old
\setenv NEW :new
\! pg_dump --dbname="$OLD" --schema=shard_101 | psql -Xq1 -v ON_ERROR_STOP=1 -o /dev/null -f - "$NEW"
\connect :new
SELECT FROM shard_101.orders HAVING count(*) = :old_rows \gset

-- 5. Move the new database past the mark, and only then give it the shard ID.
SELECT FROM snowflake_advance(:mark);
ALTER DATABASE :"DBNAME" SET distid.shard_ids = '101-102';
