-- Moving to another server by logical replication. Replication carries rows but not distid's
-- marks, so the new server is told where the old one stopped before it takes a write.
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
CREATE PUBLICATION everything FOR ALL TABLES;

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
    last_write pg_lsn := pg_current_wal_lsn();
BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_replication
                      WHERE application_name = 'moving' AND replay_lsn >= last_write) LOOP
        PERFORM pg_sleep(0.05), pg_stat_clear_snapshot();
    END LOOP;
END $$;

-- 3. Read the marks. Unlike max(id), they cover deleted rows too.
SELECT last_value AS last_id FROM distid_state.mark \gset
SELECT coalesce(jsonb_object_agg(tag, reserved_to), '{}') AS tags
FROM segment_status WHERE reserved_to IS NOT NULL \gset

-- 4. Move the new server past them, and send the application there.
\connect :new
DROP SUBSCRIPTION moving;
SELECT snowflake_advance(:last_id);
SELECT segment_advance(key, value::bigint) FROM jsonb_each_text(:'tags');

INSERT INTO orders DEFAULT VALUES RETURNING id > :last_id AS above_the_old_server;
