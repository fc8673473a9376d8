CREATE EXTENSION IF NOT EXISTS distid;
--> statement-breakpoint
SELECT segment_create('order', if_not_exists => true);
