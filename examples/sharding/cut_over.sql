-- Moving to another server by logical replication. Replication carries rows but not distid's
-- marks, so the new server is told where the old one stopped before it takes a write.
--
-- Both servers preload distid and have a distid.worker_id; the old one has wal_level = logical.
-- Give a superuser's connection string for an empty database on each:
--
--   psql -v old='port=5432' -v new='port=5433' -f cut_over.sql

\set ON_ERROR_STOP on

-- For a real database, pg_dump --schema-only carries all of this, tags included.
SELECT $script$
    CREATE EXTENSION distid;
    SELECT segment_create('invoice');
    CREATE TABLE orders (
        id bigint PRIMARY KEY DEFAULT snowflake_next(),
        invoice bigint NOT NULL UNIQUE DEFAULT segment_next('invoice')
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

-- 1. Stop the application's writes here, and wait until the subscriber has them all.
SET statement_timeout = '1min';
DO $$ DECLARE
    last_write pg_lsn := pg_current_wal_lsn();
BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_replication
                      WHERE application_name = 'moving' AND replay_lsn >= last_write) LOOP
        PERFORM pg_sleep(0.05), pg_stat_clear_snapshot();
    END LOOP;
END $$;

-- 2. Note where the old server stopped. Unlike max(id), this covers deleted rows too.
SELECT snowflake_next() AS last_id, coalesce(jsonb_object_agg(tag, reserved_to), '{}') AS tags
FROM segment_status WHERE reserved_to IS NOT NULL \gset

-- 3. Move the new server past that, and send the application there.
\connect :new
DROP SUBSCRIPTION moving;
SELECT snowflake_advance(:last_id);
SELECT segment_advance(key, value::bigint) FROM jsonb_each_text(:'tags');

INSERT INTO orders DEFAULT VALUES RETURNING id > :last_id AS above_the_old_server;
