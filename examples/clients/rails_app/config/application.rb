# frozen_string_literal: true

require 'rails'
require 'active_record/railtie'

module Shop
  # Rails with Active Record alone.
  class Application < Rails::Application
    config.load_defaults 6.1
    config.root = File.expand_path('..', __dir__)
    config.eager_load = false
  end
end
