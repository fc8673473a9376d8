-- Moving to another server by logical replication. Replication carries rows but not distid's
-- state, so the new server imports that before it takes a write.
--
-- Each server has its own distid.worker_id; the old one has wal_level = logical.
-- Give a superuser's connection string for an empty database on each:
--
--   psql -v old='port=5432' -v new='port=5433' -f cut_over.sql

\set ON_ERROR_STOP on

-- For a real database, pg_dump --schema-only carries all of this, tags included.
SELECT $script$
    CREATE EXTENSION distid;
    SELECT segment_create('ticket');
    CREATE TABLE orders (
        id bigint PRIMARY KEY DEFAULT snowflake_next(),
        ticket bigint NOT NULL UNIQUE DEFAULT segment_next('ticket')
    )
$script$ AS make_schema \gset

\connect :old
:make_schema;
INSERT INTO orders SELECT FROM generate_series(1, 100);
SELECT public_id_create('order');
CREATE PUBLICATION everything FOR TABLES IN SCHEMA public;

\connect :new
:make_schema;
CREATE SUBSCRIPTION moving CONNECTION :'old' PUBLICATION everything;
SET statement_timeout = '1min';
DO $$ BEGIN
    WHILE EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r') LOOP
        PERFORM pg_sleep(0.05);
    END LOOP;
END $$;

\connect :old
INSERT INTO orders SELECT FROM generate_series(1, 100);

-- 1. Shut the application out, and end the sessions that it has open. A setting such as
-- default_transaction_read_only would reach only new ones. Superusers can still connect.
ALTER DATABASE :"DBNAME" CONNECTION LIMIT 0;
SELECT count(pg_terminate_backend(pid, 60000)) AS ended FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid() \gset

-- 2. Wait until the subscriber has every row.
SET statement_timeout = '1min';
DO $$ DECLARE
    last_write pg_lsn := pg_current_wal_insert_lsn();  -- with asynchronous commits
BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_replication
                      WHERE application_name = 'moving' AND replay_lsn >= last_write) LOOP
        PERFORM pg_sleep(0.05), pg_stat_clear_snapshot();
    END LOOP;
END $$;

-- 3. Export the state. Unlike max(id), its marks cover deleted rows too.
SELECT distid_export() AS state \gset
SELECT max(id) AS last_id, public_id('order', max(id)) AS last_public_id FROM orders \gset

-- 4. Import it on the new server, and send the application there.
\connect :new
DROP SUBSCRIPTION moving;
SELECT * FROM distid_import(:'state');

INSERT INTO orders DEFAULT VALUES
RETURNING id > :last_id AS is_above, public_id('order', :last_id) = :'last_public_id' AS has_the_key;
