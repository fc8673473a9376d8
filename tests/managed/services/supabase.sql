-- After migrations/db in supabase/postgres. Here admin stands for its role postgres.
CREATE ROLE admin LOGIN CREATEDB CREATEROLE REPLICATION BYPASSRLS IN ROLE pg_monitor, pg_read_all_data;
CREATE ROLE authenticator LOGIN NOINHERIT;
CREATE ROLE anon ROLE authenticator, admin;
CREATE ROLE authenticated ROLE authenticator, admin;
CREATE ROLE service_role BYPASSRLS ROLE authenticator, admin;
ALTER ROLE admin SET search_path = "$user", public, extensions;
CREATE DATABASE shop OWNER admin;
\connect shop
CREATE SCHEMA extensions AUTHORIZATION admin;
CREATE EXTENSION pgcrypto SCHEMA extensions;
GRANT USAGE ON SCHEMA public, extensions TO anon, authenticated, service_role;
ALTER DEFAULT PRIVILEGES FOR ROLE admin, postgres IN SCHEMA public GRANT ALL ON TABLES TO admin, anon, authenticated, service_role;
ALTER DEFAULT PRIVILEGES FOR ROLE admin, postgres IN SCHEMA public GRANT ALL ON FUNCTIONS TO admin, anon, authenticated, service_role;
ALTER DEFAULT PRIVILEGES FOR ROLE admin, postgres IN SCHEMA public GRANT ALL ON SEQUENCES TO admin, anon, authenticated, service_role;
