-- Shards that share tables. Each customer is given a shard, and every row below that customer takes
-- the same one from its parent's ID. So any ID says which database has its row.
--
-- Run it as a superuser. It creates the databases tenants_a and tenants_b:
--
--   psql -f shared_tables.sql

\set ON_ERROR_STOP on

CREATE DATABASE tenants_a;
CREATE DATABASE tenants_b;
ALTER DATABASE tenants_a SET distid.shard_ids = '100-101';
ALTER DATABASE tenants_b SET distid.shard_ids = '102-103';

-- A default cannot read another column, so a trigger makes each child's ID. Its argument names the
-- column that holds the parent's. The checks catch an ID that the application supplies.
SELECT $script$
    CREATE EXTENSION distid;
    CREATE FUNCTION follow_parent() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        NEW.id := coalesce(NEW.id, snowflake_next(snowflake_worker((to_jsonb(NEW) ->> TG_ARGV[0])::bigint)));
        RETURN NEW;
    END $$;

    CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL);

    CREATE TABLE orders (
        id bigint PRIMARY KEY,
        customer_id bigint NOT NULL REFERENCES customers,
        CHECK (snowflake_worker(id, 'default') = snowflake_worker(customer_id, 'default')));
    CREATE TRIGGER shard BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION follow_parent('customer_id');

    CREATE TABLE items (
        id bigint PRIMARY KEY,
        order_id bigint NOT NULL REFERENCES orders,
        name text NOT NULL,
        CHECK (snowflake_worker(id, 'default') = snowflake_worker(order_id, 'default')));
    CREATE TRIGGER shard BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION follow_parent('order_id')
$script$ AS make_tables \gset

\connect tenants_a
:make_tables;
CREATE TABLE shard_homes (shards int4range NOT NULL, home name NOT NULL, EXCLUDE USING gist (shards WITH &&));
INSERT INTO shard_homes VALUES ('[100,101]', 'tenants_a'), ('[102,103]', 'tenants_b');

-- The application picks a shard only for a new customer.
\connect tenants_b
:make_tables;
INSERT INTO customers VALUES (snowflake_next(103), 'bob') RETURNING id AS customer_id \gset
INSERT INTO orders (customer_id) VALUES (:customer_id) RETURNING id AS order_id \gset
INSERT INTO items (order_id, name) VALUES (:order_id, 'tea') RETURNING id AS item_id \gset

-- Later, with nothing but the item's ID. All that it joins to is in the same database.
\connect tenants_a
SELECT home FROM shard_homes WHERE shards @> snowflake_worker(:item_id) \gset

\connect :home
SELECT current_database(), snowflake_worker(items.id) AS shard, customers.name AS customer, items.name AS item
FROM items JOIN orders ON orders.id = items.order_id JOIN customers ON customers.id = orders.customer_id
WHERE items.id = :item_id;
