# The server and the role come from PGHOST and PGUSER. The role needs CREATEDB for the test database.
development:
  adapter: postgresql
  database: shop

test:
  adapter: postgresql
  database: shop_test
