-- After the RDS page "Understanding the rds_superuser role". Here admin stands for the master user.
CREATE ROLE rdsadmin SUPERUSER;
CREATE ROLE rds_superuser;
CREATE ROLE admin LOGIN CREATEDB CREATEROLE IN ROLE rds_superuser;
CREATE DATABASE shop OWNER admin;
