-- A reset drops only the schema public, so these may exist already.
SELECT distid.segment_create('order', if_not_exists => true);
SELECT distid.public_id_create('ord', if_not_exists => true);
CREATE EXTENSION IF NOT EXISTS pgcrypto;  -- for the portable edition's public IDs

-- In public, Prisma's next migration would drop the counter's table.
CREATE SCHEMA IF NOT EXISTS counters;
SELECT distid.counter_create('counters.invoice', 'INV-{0000}', if_not_exists => true);

CREATE TABLE "orders" (
    "id" BIGINT NOT NULL DEFAULT distid.snowflake_next(),
    "number" BIGINT NOT NULL DEFAULT distid.segment_next('order'::text),
    "invoice" TEXT NOT NULL DEFAULT distid.counter_next_text('counters.invoice'::regclass),
    "customer" TEXT NOT NULL,

    CONSTRAINT "orders_pkey" PRIMARY KEY ("id")
);

CREATE UNIQUE INDEX "orders_number_key" ON "orders" ("number");
CREATE UNIQUE INDEX "orders_invoice_key" ON "orders" ("invoice");
