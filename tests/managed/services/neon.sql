-- After Neon's page "Manage roles", and its dumps. Here admin stands for neondb_owner.
CREATE ROLE cloud_admin SUPERUSER;
CREATE ROLE neon_superuser CREATEDB CREATEROLE REPLICATION BYPASSRLS IN ROLE pg_read_all_data, pg_write_all_data;
CREATE ROLE admin LOGIN CREATEDB CREATEROLE IN ROLE neon_superuser;
CREATE DATABASE shop OWNER admin;
GRANT ALL ON DATABASE shop TO neon_superuser;
\connect shop
ALTER DEFAULT PRIVILEGES FOR ROLE cloud_admin IN SCHEMA public GRANT ALL ON TABLES TO neon_superuser WITH GRANT OPTION;
ALTER DEFAULT PRIVILEGES FOR ROLE cloud_admin IN SCHEMA public GRANT ALL ON SEQUENCES TO neon_superuser WITH GRANT OPTION;
