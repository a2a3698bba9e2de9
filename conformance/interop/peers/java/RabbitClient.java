import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.*;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.*;

/** RabbitMQ's Java client takes the steps of rabbit-clients.test.ts. */
public class RabbitClient {
  static final String REPLY_TO = "amq.rabbitmq.reply-to";
  static final BlockingQueue<String> notices = new LinkedBlockingQueue<>();

  static BlockingQueue<Delivery> consume(Channel channel, String queue, boolean autoAck) throws IOException {
    var arrivals = new LinkedBlockingQueue<Delivery>();
    channel.basicConsume(queue, autoAck, (tag, message) -> arrivals.add(message), tag -> notices.add("cancelled"));
    return arrivals;
  }

  static String text(byte[] body) {
    return new String(body, UTF_8);
  }

  static long tag(Delivery message) {
    return message.getEnvelope().getDeliveryTag();
  }

  public static void main(String[] args) throws Exception {
    var out = new java.io.PrintStream(System.out, true, UTF_8);
    var factory = new ConnectionFactory();
    factory.setUri(args[0]);
    try (var connection = factory.newConnection()) {
      var channel = connection.createChannel();
      channel.confirmSelect();

      var in = channel.basicGet("inbox", true);
      var properties = in.getProps();
      out.printf("from 1.0: %s %s %s%n", text(in.getBody()), properties.getCorrelationId(), properties.getHeaders().get("n"));
      channel.basicPublish("", "outbox", properties, text(in.getBody()).repeat(50_000).getBytes(UTF_8));

      channel.exchangeDeclare("events", BuiltinExchangeType.TOPIC);
      var dead = channel.queueDeclare().getQueue();
      channel.queueDeclare("work", true, false, false, Map.of("x-dead-letter-exchange", "", "x-dead-letter-routing-key", dead));
      channel.queueBind("work", "events", "eu.*");
      channel.addReturnListener(back -> notices.add("returned: " + text(back.getBody()) + " " + back.getReplyCode()));
      int n = 0;
      for (var key : List.of("eu.a", "us.a", "eu.b")) {
        channel.basicPublish("events", key, true, MessageProperties.PERSISTENT_TEXT_PLAIN, ("" + ++n).getBytes());
      }
      channel.waitForConfirmsOrDie();
      out.println(notices.take());

      channel.basicQos(1);
      var work = consume(channel, "work", false);
      var first = work.take();
      out.printf("prefetch: %s, %d waiting%n", text(first.getBody()), channel.messageCount("work"));
      channel.basicNack(tag(first), false, true);
      var again = work.take();
      out.printf("requeued: %s %b%n", text(again.getBody()), again.getEnvelope().isRedeliver());
      channel.basicAck(tag(again), false);
      channel.basicReject(tag(work.take()), false);
      var letter = consume(channel, dead, true).take();
      var death = (Map<?, ?>) ((List<?>) letter.getProperties().getHeaders().get("x-death")).get(0);
      out.printf("dead letter: %s %s %d%n", text(letter.getBody()), death.get("reason"), (Long) death.get("count"));

      var replies = consume(channel, REPLY_TO, true);
      channel.basicPublish("", "work", new AMQP.BasicProperties.Builder().replyTo(REPLY_TO).build(), "ping".getBytes());
      var request = work.take();
      channel.basicPublish("", request.getProperties().getReplyTo(), null, "pong".getBytes());
      channel.basicAck(tag(request), false);
      out.println("reply: " + text(replies.take().getBody()));

      channel.queueDelete("work");
      out.println(notices.take());

      try {
        channel.queueDeclarePassive("work");
      } catch (IOException error) {
        out.println("error: " + ((AMQP.Channel.Close) ((ShutdownSignalException) error.getCause()).getReason()).getReplyCode());
      }

      channel = connection.createChannel();
      channel.queueDeclare("ledger", true, false, false, null);
      channel.txSelect();
      channel.basicPublish("", "ledger", null, "undone".getBytes());
      channel.txRollback();
      channel.basicPublish("", "ledger", null, "done".getBytes());
      channel.txCommit();
      out.println("committed: " + text(channel.basicGet("ledger", true).getBody()));
    }
  }
}
