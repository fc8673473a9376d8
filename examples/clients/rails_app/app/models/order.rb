# frozen_string_literal: true

# The database gives an order its id and its number.
class Order < ActiveRecord::Base
end
