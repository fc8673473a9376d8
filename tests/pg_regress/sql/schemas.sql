-- The extension works from any schema, under any search_path, beside uuid-ossp.
SET client_min_messages = warning;
BEGIN;
DROP EXTENSION distid CASCADE;
CREATE SCHEMA "Odd; name";
CREATE EXTENSION "uuid-ossp" SCHEMA "Odd; name";
CREATE EXTENSION distid SCHEMA "Odd; name";

-- Decoys, which come before the real things.
CREATE SCHEMA decoy;
CREATE FUNCTION decoy.setval(regclass, bigint) RETURNS bigint RETURN 1 / (random() * 0)::int;
CREATE FUNCTION decoy.setval(regclass, bigint, boolean) RETURNS bigint RETURN 1 / (random() * 0)::int;
CREATE TEMP SEQUENCE mark;
SET LOCAL search_path = decoy, pg_catalog;

SELECT worker_id FROM "Odd; name".snowflake_decode("Odd; name".snowflake_next());
SELECT "Odd; name".snowflake_advance("Odd; name".snowflake_last());
SELECT worker_id, layout FROM "Odd; name".snowflake_status;
SELECT last_id = "Odd; name".snowflake_last() AS mine FROM "Odd; name".snowflake_backends WHERE pid = pg_backend_pid();
SELECT is_called AS decoy_used FROM pg_temp.mark;

SET LOCAL search_path = '';
SELECT "Odd; name".segment_create('order');
SELECT "Odd; name".segment_next('order');
SELECT tag FROM "Odd; name".segment_status;
SELECT version FROM "Odd; name".uuid_decode("Odd; name".uuid_generate_v1());
SELECT version FROM "Odd; name".uuid_decode("Odd; name".uuid_v1());
ROLLBACK;
