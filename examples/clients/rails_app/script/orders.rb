# frozen_string_literal: true

# Inserts 100 orders, and prints the keys that Rails got back.
#
# bin/rails db:migrate && bin/rails runner script/orders.rb

100.times do |n|
  # Rails 6.1 reads back only the key. The other defaults take a reload.
  order = Order.create!(customer: "order #{n}").reload
  puts [order.id, order.number, order.customer].join('|')
end
