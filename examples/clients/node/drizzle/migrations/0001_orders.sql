CREATE TABLE "orders" (
	"id" bigint PRIMARY KEY DEFAULT snowflake_next() NOT NULL,
	"number" bigint DEFAULT segment_next('order'::text) NOT NULL,
	"customer" text NOT NULL
);
