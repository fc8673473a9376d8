-- After dumps of Azure's flexible server, where a group owns public in every database.
CREATE ROLE azuresu SUPERUSER;
CREATE ROLE azure_pg_admin;
CREATE ROLE admin LOGIN CREATEDB CREATEROLE IN ROLE azure_pg_admin;
CREATE DATABASE shop OWNER admin;
\connect shop
ALTER SCHEMA public OWNER TO azure_pg_admin;
