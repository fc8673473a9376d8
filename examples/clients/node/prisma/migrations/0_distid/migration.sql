-- For the portable edition, replace this file with distid-portable.sql. Name the schema distid at its
-- top, and add SELECT distid.distid_configure(1, 'js53'); at its end.
CREATE SCHEMA IF NOT EXISTS distid;
GRANT USAGE ON SCHEMA distid TO PUBLIC;
CREATE EXTENSION IF NOT EXISTS distid SCHEMA distid;
