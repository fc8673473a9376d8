-- After Cloud SQL's page "About PostgreSQL users and roles". A group owns each database that the console makes.
CREATE ROLE cloudsqladmin SUPERUSER;
CREATE ROLE cloudsqlsuperuser CREATEDB CREATEROLE;
CREATE ROLE admin LOGIN CREATEDB CREATEROLE IN ROLE cloudsqlsuperuser;
CREATE ROLE colleague LOGIN CREATEDB CREATEROLE IN ROLE cloudsqlsuperuser;
CREATE DATABASE shop OWNER cloudsqlsuperuser;
