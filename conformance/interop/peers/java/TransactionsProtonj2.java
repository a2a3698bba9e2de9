import java.util.*;
import org.apache.qpid.protonj2.client.*;
import org.apache.qpid.protonj2.client.exceptions.*;

/** Moves messages in protonj2's transactions, and prints what the queues hold after each step. */
public class TransactionsProtonj2 {
  static Connection connection;

  static String drain(String address) throws Exception {
    var bodies = new StringJoiner(" ", address + " [", "]");
    try (var receiver = connection.openReceiver(address, new ReceiverOptions().creditWindow(0))) {
      receiver.openFuture().get();
      receiver.addCredit(100).drain().get();
      for (Delivery next; (next = receiver.tryReceive()) != null; ) bodies.add((String) next.message().body());
    }
    return bodies.toString();
  }

  static void report(String step) throws Exception {
    System.out.println(step + ": " + drain("left") + " " + drain("right"));
  }

  static void send(Session session, String address, Object body) throws Exception {
    try (var sender = session.openSender(address)) {
      sender.send(Message.create(body).durable(true)).awaitSettlement();
    }
  }

  public static void main(String[] args) throws Exception {
    var address = args[0].split(":");
    var login = new ConnectionOptions().user(args[1]).password(args[2]);
    try (var client = Client.create()) {
      connection = client.connect(address[0], Integer.parseInt(address[1]), login);
      var session = connection.openSession();
      for (var body : List.of("1", "2")) send(session, "source", body);

      for (var commit : List.of(false, true)) {
        try (var source = session.openReceiver("source")) {
          session.beginTransaction();
          for (int n = 0; n < 2; n++) {
            var body = source.receive().message().body();
            send(session, "left", body);
            send(session, "right", body);
          }
          report("open");
          if (commit) session.commitTransaction();
          else session.rollbackTransaction();
          report(commit ? "committed" : "rolled back");
        }
      }
      System.out.println(drain("source"));

      session.beginTransaction();
      for (var name : List.of("left", "small", "small")) send(session, name, "3");
      try {
        session.commitTransaction();
      } catch (ClientTransactionRolledBackException refused) {
        report(refused.getMessage().replaceAll(".*(amqp:[a-z:]+).*", "$1"));
      }
      connection.close();
    }
  }
}
