-- Two servers that both take writes and exchange them by logical replication. Worker IDs keep
-- their snowflakes apart, and start and stride keep their ticket numbers apart.
--
-- Both servers have wal_level = logical. Give a superuser's connection string for an empty
-- database on each, which the other server can use too:
--
--   psql -v east='port=5432' -v west='port=5433' -f two_writers.sql

\set ON_ERROR_STOP on

-- Sets up the current database as writer :n of 2. Marks and tags are sequences, so each server
-- keeps its own. FOR ALL TABLES publishes nothing of distid's, unless the database has public IDs:
-- then it publishes their secret keys.
--
-- Before PostgreSQL 16 a server sends back the rows that it received. There, each publishes only
-- the rows that carry its own worker ID, and so a row must be changed where it was made.
SELECT $script$
    CREATE EXTENSION distid;
    ALTER DATABASE :"DBNAME" SET distid.worker_id = :n;
    SELECT segment_create('ticket', start => :n, stride => 2);
    CREATE TABLE orders (
        id bigint PRIMARY KEY DEFAULT snowflake_next(),
        ticket bigint NOT NULL UNIQUE DEFAULT segment_next('ticket'),
        taken_by text NOT NULL
    );
    CREATE PUBLICATION writes :published
$script$ AS make_writer \gset

\connect :east
SELECT :SERVER_VERSION_NUM >= 160000 AS has_origins \gset
\if :has_origins
    \set published 'FOR ALL TABLES'
    \set options 'copy_data = false, origin = none'
\else
    \set published 'FOR TABLE orders WHERE ((id >> 12) & 1023 = :n)'
    \set options 'copy_data = false'
\endif
\set n 1
:make_writer;

\connect :west
\set n 2
:make_writer;
CREATE SUBSCRIPTION from_east CONNECTION :'east' PUBLICATION writes WITH (:options);

\connect :east
CREATE SUBSCRIPTION from_west CONNECTION :'west' PUBLICATION writes WITH (:options);
INSERT INTO orders (taken_by) SELECT 'east' FROM generate_series(1, 100);

\connect :west
INSERT INTO orders (taken_by) SELECT 'west' FROM generate_series(1, 100);

SET statement_timeout = '1min';
DO $$ BEGIN
    WHILE NOT EXISTS (SELECT FROM orders WHERE taken_by = 'east') LOOP PERFORM pg_sleep(0.05); END LOOP;
END $$;

SELECT taken_by, snowflake_worker(id) AS worker_id, count(*), min(ticket), max(ticket)
FROM orders GROUP BY 1, 2 ORDER BY 1;
