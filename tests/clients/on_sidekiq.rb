# frozen_string_literal: true

# For `sidekiq --require`: a job, and a thread that submits it.
require 'sidekiq'

$stdout.sync = true
QUEUE = ENV.fetch('PREFIX')
address = { host: ENV.fetch('HOST'), port: Integer(ENV.fetch('PORT')) }
login = { username: ENV.fetch('USERNAME'), password: ENV.fetch('PASSWORD') }
if ENV.fetch('WAY') == 'sentinel'
  address = { name: 'redismaster', sentinels: [address], sentinel_username: login[:username],
              sentinel_password: login[:password] }
end
address[:reconnect_attempts] = 0 if ENV.fetch('WAY') == 'gateway'

# Reports that it has run.
class Job
  include Sidekiq::Job
  sidekiq_options queue: QUEUE

  def perform
    puts 'done'
  end
end

Sidekiq.configure_server do |config|
  config.redis = address.merge(login)
  config.logger.level = :warn
  config.on(:startup) do
    Thread.new do
      loop do
        sleep 0.5
        next unless File.exist?(ENV.fetch('SWITCH'))

        puts 'submitted'
        Job.perform_async
      rescue StandardError => e
        puts "error: #{e.inspect}"
      end
    end
  end
end
