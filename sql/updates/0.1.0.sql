-- What an update from 0.1.0 runs first. The whole install script follows, and replaces the rest.
SET LOCAL search_path = pg_catalog, pg_temp;
