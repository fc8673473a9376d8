-- One table over three servers: a router holds a partitioned table, and its partitions are
-- postgres_fdw tables on two shards.
--
-- Each server has its own distid.worker_id. Give a superuser's connection string for an empty
-- database on each:
--
--   psql -v router='port=5432' -v shard_0='port=5433' -v shard_1='port=5434' -f foreign_partitions.sql

\set ON_ERROR_STOP on

-- A shard's default serves only inserts made on the shard itself.
SELECT 'CREATE EXTENSION distid;
        CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT snowflake_next(), customer_id int NOT NULL)'
    AS make_shard \gset

\connect :shard_0
:make_shard;
SELECT :'HOST' AS host, :'PORT' AS port, :'DBNAME' AS dbname, :'USER' AS user \gset shard_0_

\connect :shard_1
:make_shard;
SELECT :'HOST' AS host, :'PORT' AS port, :'DBNAME' AS dbname, :'USER' AS user \gset shard_1_

\connect :router
CREATE EXTENSION distid;
CREATE EXTENSION postgres_fdw;

CREATE SERVER shard_0 FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host :'shard_0_host', port :'shard_0_port', dbname :'shard_0_dbname');
CREATE SERVER shard_1 FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host :'shard_1_host', port :'shard_1_port', dbname :'shard_1_dbname');
-- Add a password option where the shards ask for one.
CREATE USER MAPPING FOR CURRENT_USER SERVER shard_0 OPTIONS (user :'shard_0_user');
CREATE USER MAPPING FOR CURRENT_USER SERVER shard_1 OPTIONS (user :'shard_1_user');

-- The router needs the default too. postgres_fdw sends every column, so without it a shard
-- would get NULL. These IDs carry the router's worker ID.
CREATE TABLE orders (id bigint NOT NULL DEFAULT snowflake_next(), customer_id int NOT NULL)
    PARTITION BY HASH (customer_id);
CREATE FOREIGN TABLE orders_0 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 0)
    SERVER shard_0 OPTIONS (table_name 'orders');
CREATE FOREIGN TABLE orders_1 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 1)
    SERVER shard_1 OPTIONS (table_name 'orders');

INSERT INTO orders (customer_id) SELECT generate_series(1, 100);

-- In a subquery, the router works a time bound out once and sends it to the shards as a
-- parameter. Without the subquery it would fetch every row and filter them itself.
EXPLAIN (VERBOSE, COSTS OFF)
SELECT * FROM orders WHERE id >= (SELECT snowflake_at(now() - interval '1 hour'));

-- A constant time with a named layout becomes a constant, which is sent too.
EXPLAIN (VERBOSE, COSTS OFF)
SELECT * FROM orders WHERE id >= snowflake_at('2025-01-01 00:00:01+00', 'default');
