# frozen_string_literal: true

# schema.rb has no tags, so a database that was loaded from it gets them here.
Order.connection.execute "SELECT segment_create('order', if_not_exists => true)"
