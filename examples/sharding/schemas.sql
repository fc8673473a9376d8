-- Four schemas as logical shards, two in each of two databases. Each shard stamps its own number
-- into its IDs, so an ID says where its row is.
--
-- Run it as a superuser. It creates the databases shards_a and shards_b:
--
--   psql -f schemas.sql

\set ON_ERROR_STOP on

CREATE DATABASE shards_a;
CREATE DATABASE shards_b;
ALTER DATABASE shards_a SET distid.shard_ids = '100-101';
ALTER DATABASE shards_b SET distid.shard_ids = '102-103';

-- Makes the shards numbered :first to :last in the current database.
SELECT $script$
    SELECT format('CREATE SCHEMA shard_%s', shard),
           format('CREATE TABLE shard_%1$s.orders (
                       id bigint PRIMARY KEY DEFAULT snowflake_next(%1$s),
                       customer text NOT NULL)', shard)
    FROM generate_series(:first, :last) shard
$script$ AS make_shards \gset

\connect shards_a
CREATE EXTENSION distid;
\set first 100
\set last 101
:make_shards \gexec
INSERT INTO shard_100.orders (customer) VALUES ('alice');

\connect shards_b
CREATE EXTENSION distid;
\set first 102
\set last 103
:make_shards \gexec
INSERT INTO shard_103.orders (customer) VALUES ('bob') RETURNING id \gset

-- Later, anywhere, with nothing but the ID. An application does the same with (id >> 12) & 1023.
\connect shards_a
SELECT CASE WHEN shard <= 101 THEN 'shards_a' ELSE 'shards_b' END AS database,
       'shard_' || shard AS schema
FROM snowflake_worker(:id) shard \gset

\connect :database
SELECT current_database(), :'schema' AS schema, customer FROM :"schema".orders WHERE id = :id;
