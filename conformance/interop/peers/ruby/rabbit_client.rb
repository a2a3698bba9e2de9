# Bunny takes the steps of rabbit-clients.test.ts.
require "bunny"

Encoding.default_external = Encoding::UTF_8
connection = Bunny.new(ARGV[0]).start
channel = connection.create_channel
channel.confirm_select
direct = channel.default_exchange

consume = lambda do |queue, manual_ack|
  arrivals = Queue.new
  consumer = Bunny::Consumer.new(channel, queue, channel.generate_consumer_tag, !manual_ack)
  consumer.on_delivery { |*message| arrivals << message }
  consumer.on_cancellation { arrivals << :cancelled }
  channel.basic_consume_with(consumer)
  arrivals
end

_, properties, body = channel.basic_get("inbox", manual_ack: false)
puts "from 1.0: #{body.force_encoding("UTF-8")} #{properties[:correlation_id]} #{properties[:headers]["n"]}"
direct.publish(body * 50_000, routing_key: "outbox", **properties.slice(:correlation_id, :headers))

events = channel.topic("events")
dead = channel.queue("", exclusive: true)
arguments = { "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => dead.name }
queue = channel.queue("work", durable: true, arguments: arguments).bind(events, routing_key: "eu.*")
returns = Queue.new
events.on_return { |info, _, content| returns << "#{content} #{info.reply_code}" }
%w[eu.a us.a eu.b].each.with_index(1) { |key, n| events.publish(n.to_s, routing_key: key, mandatory: true) }
raise "nacked" unless channel.wait_for_confirms
puts "returned: #{returns.pop}"

channel.prefetch(1)
work = consume.call("work", true)
info, _, body = work.pop
puts "prefetch: #{body}, #{queue.message_count} waiting"
channel.nack(info.delivery_tag, false, true)
info, _, body = work.pop
puts "requeued: #{body} #{info.redelivered?}"
channel.ack(info.delivery_tag)
channel.reject(work.pop[0].delivery_tag, false)
_, properties, body = consume.call(dead.name, false).pop
puts "dead letter: #{body} #{properties.headers["x-death"][0].values_at("reason", "count").join(" ")}"

replies = consume.call("amq.rabbitmq.reply-to", false)
direct.publish("ping", routing_key: "work", reply_to: "amq.rabbitmq.reply-to")
info, properties, = work.pop
direct.publish("pong", routing_key: properties.reply_to)
channel.ack(info.delivery_tag)
puts "reply: #{replies.pop[2]}"

queue.delete
puts work.pop

begin
  channel.queue_declare("work", passive: true)
rescue Bunny::NotFound => e
  puts "error: #{e.channel_close.reply_code}"
end

channel = connection.create_channel
ledger = channel.queue("ledger", durable: true)
channel.tx_select
ledger.publish("undone")
channel.tx_rollback
ledger.publish("done")
channel.tx_commit
puts "committed: #{ledger.pop[2]}"
connection.close
