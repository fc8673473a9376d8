-- Merging one database into another. Both began with serial keys, which collide, and went on with
-- snowflakes, which do not. The merged database's serial keys move up by 2^31: above every int, and
-- below every snowflake that was made after the first two seconds of the default layout.
--
-- Each server has its own distid.worker_id. Give a superuser's connection string for an empty
-- database on each:
--
--   psql -v kept='port=5432' -v merged='port=5433' -f merge.sql

\set ON_ERROR_STOP on

-- The past of both databases: three customers with serial keys, three with snowflakes, and their orders.
SELECT $script$
    CREATE EXTENSION distid;
    CREATE TABLE customers (id bigserial PRIMARY KEY, name text NOT NULL);
    CREATE TABLE orders (id bigserial PRIMARY KEY, customer_id bigint NOT NULL REFERENCES customers, item text);
    INSERT INTO customers (name) SELECT :'side' || ' ' || generate_series(1, 3);
    INSERT INTO orders (customer_id, item) SELECT id, 'for ' || name FROM customers WHERE id < 3;
    SELECT snowflake_migrate('customers', 'id'), snowflake_migrate('orders', 'id');
    INSERT INTO customers (name) SELECT :'side' || ' ' || generate_series(4, 6);
    INSERT INTO orders (customer_id, item) SELECT id, 'for ' || name FROM customers WHERE id >= 3
$script$ AS make_past \gset

\connect :merged
\set side merged
:make_past;

-- 1. Shut the application out of this database, as in cut_over.sql, and export its state.
SELECT distid_export() AS state \gset
SELECT :'HOST' AS host, :'PORT' AS port, :'DBNAME' AS dbname, :'USER' AS user \gset merged_

\connect :kept
\set side kept
:make_past;

BEGIN;
-- 2. Import the state. That fails if the two disagree, as on the layout.
SELECT * FROM distid_import(:'state');

CREATE EXTENSION postgres_fdw;
CREATE SERVER merged FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host :'merged_host', port :'merged_port', dbname :'merged_dbname');
-- Add a password option where that server asks for one.
CREATE USER MAPPING FOR CURRENT_USER SERVER merged OPTIONS (user :'merged_user');
CREATE SCHEMA merged;
IMPORT FOREIGN SCHEMA public LIMIT TO (customers, orders) FROM SERVER merged INTO merged;

-- 3. Copy the rows. Every key goes through this function, and so does every column that holds one.
CREATE FUNCTION merged_key(id bigint) RETURNS bigint IMMUTABLE
RETURN CASE WHEN id < 2147483648 THEN id + 2147483648 ELSE id END;

INSERT INTO customers (id, name) SELECT merged_key(id), name FROM merged.customers;
INSERT INTO orders (id, customer_id, item) SELECT merged_key(id), merged_key(customer_id), item FROM merged.orders;

DROP SERVER merged CASCADE;
DROP SCHEMA merged;
COMMIT;

-- The function also serves links that were published with the merged database's keys.
SELECT id, name FROM customers WHERE id = merged_key(1);
