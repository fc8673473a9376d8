-- Monthly range partitions on the ID itself, so the primary key needs no date column.
--
-- Run it as a superuser in an empty database, on a server that preloads distid and has a
-- distid.worker_id:
--
--   psql -f monthly_partitions.sql

\set ON_ERROR_STOP on

CREATE EXTENSION distid;

CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_next(), what text NOT NULL)
    PARTITION BY RANGE (id);

-- Call it from a scheduler, for a month that is still to come.
CREATE PROCEDURE add_month(moment timestamptz) LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    month timestamptz := date_trunc('month', moment);
BEGIN
    EXECUTE format(
        'CREATE TABLE IF NOT EXISTS %I PARTITION OF events FOR VALUES FROM (%s) TO (%s)',
        'events_' || to_char(month, 'YYYY_MM'),
        snowflake_at(month), snowflake_at(month + interval '1 month'));
END
$$;

SET timezone = 'UTC';
CALL add_month(now() - interval '1 month');
CALL add_month(now());
CALL add_month(now() + interval '1 month');

INSERT INTO events (what) VALUES ('signed up') RETURNING tableoid::regclass, snowflake_time(id);

-- Bounds on the ID read one partition. A condition on snowflake_time(id) would read them all.
EXPLAIN (COSTS OFF)
SELECT * FROM events
WHERE id >= snowflake_at(date_trunc('month', now()))
  AND id < snowflake_at(date_trunc('month', now()) + interval '1 month');
