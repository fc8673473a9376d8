# frozen_string_literal: true

# Creates the extension, a tag and the table, in one transaction.
class CreateOrders < ActiveRecord::Migration[6.1]
  def up
    enable_extension 'distid'
    execute "SELECT segment_create('order', if_not_exists => true)"
    create_table :orders, id: :bigint, default: -> { 'snowflake_next()' } do |t|
      t.bigint :number, null: false, default: -> { "segment_next('order')" }
      t.text :customer, null: false
    end
  end

  def down
    drop_table :orders
    execute "SELECT segment_drop('order')"
  end
end
