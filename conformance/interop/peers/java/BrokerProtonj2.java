import java.util.*;
import org.apache.qpid.protonj2.client.*;
import org.apache.qpid.protonj2.types.*;

/** Uses a broker's queues, topics, selectors and subscriptions with protonj2, and prints what it receives. */
public class BrokerProtonj2 {
  record Selector(String getDescribed) implements DescribedType {
    public Object getDescriptor() {
      return Symbol.valueOf("apache.org:selector-filter:string");
    }
  }

  static ReceiverOptions from(String kind, boolean selective) {
    var options = new ReceiverOptions();
    options.sourceOptions().capabilities(kind);
    if (selective) options.sourceOptions().filters(Map.of("selector", new Selector("n > 2")));
    return options;
  }

  static void send(Connection connection, String kind, String address) throws Exception {
    var options = new SenderOptions();
    options.targetOptions().capabilities(kind);
    try (var sender = connection.openSender(address, options)) {
      for (int n = 1; n <= 4; n++) sender.send(Message.create("" + n).property("n", n).durable(true)).awaitAccepted();
    }
  }

  static void report(String step, Receiver receiver, int count) throws Exception {
    var line = new StringBuilder(step + ":");
    while (count-- > 0) line.append(" ").append(receiver.receive().message().body());
    System.out.println(line);
    receiver.close();
  }

  public static void main(String[] args) throws Exception {
    var address = args[0].split(":");
    var port = Integer.parseInt(address[1]);
    var login = new ConnectionOptions().user(args[1]).password(args[2]);
    try (var client = Client.create(new ClientOptions().id("protonj2"))) {
      try (var connection = client.connect(address[0], port, login)) {
        send(connection, "queue", "jobs");
        report("selector", connection.openReceiver("jobs", from("queue", true)), 2);
        report("queue", connection.openReceiver("jobs", from("queue", false)), 2);

        var everything = connection.openReceiver("news", from("topic", false)).openFuture().get();
        var chosen = connection.openReceiver("news", from("topic", true)).openFuture().get();
        send(connection, "topic", "news");
        report("topic", everything, 4);
        report("topic with selector", chosen, 2);

        connection.openDurableReceiver("orders", "audit", from("topic", true)).openFuture().get().detach();
      }
      try (var connection = client.connect(address[0], port, login)) {
        send(connection, "topic", "orders");
        report("subscription", connection.openDurableReceiver("orders", "audit", from("topic", true)), 2);
      }
    }
  }
}
