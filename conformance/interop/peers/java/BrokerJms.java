import jakarta.jms.*;
import java.util.*;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Uses a broker's queues, topics, selectors, subscriptions and transactions with Qpid JMS, and prints what it receives. */
public class BrokerJms {
  static final String SELECTOR = "n > 2";

  static Connection connect(String[] args) throws JMSException {
    var connection = new JmsConnectionFactory("amqp://" + args[0]).createConnection(args[1], args[2]);
    try {
      connection.setClientID("jms");
    } catch (JMSException refusal) {
      connection.close();
      throw refusal;
    }
    connection.start();
    return connection;
  }

  static void send(Session session, Destination destination) throws JMSException {
    try (var producer = session.createProducer(null)) {
      for (int n = 1; n <= 4; n++) {
        var message = session.createTextMessage("" + n);
        message.setIntProperty("n", n);
        producer.send(destination, message);
      }
    }
  }

  static void report(String step, MessageConsumer consumer, int count) throws JMSException {
    var messages = new ArrayList<Message>();
    while (count-- > 0) messages.add(consumer.receive());
    print(step, messages);
    consumer.close();
  }

  static void print(String step, List<?> messages) throws JMSException {
    var line = new StringBuilder(step + ":");
    for (var message : messages) line.append(" ").append(((TextMessage) message).getText());
    System.out.println(line + (((Message) messages.get(0)).getJMSRedelivered() ? ", redelivered" : ""));
  }

  public static void main(String[] args) throws Exception {
    try (var connection = connect(args)) {
      var session = connection.createSession();
      var jobs = session.createQueue("jobs");
      send(session, jobs);
      report("selector", session.createConsumer(jobs, SELECTOR), 2);
      report("queue", session.createConsumer(jobs), 2);

      var news = session.createTopic("news");
      var everything = session.createConsumer(news);
      var chosen = session.createConsumer(news, SELECTOR);
      send(session, news);
      report("topic", everything, 4);
      report("topic with selector", chosen, 2);

      session.createDurableConsumer(session.createTopic("orders"), "audit", SELECTOR, false).close();
    }

    try (var connection = connect(args)) {
      var session = connection.createSession();
      var orders = session.createTopic("orders");
      send(session, orders);
      report("subscription", session.createDurableConsumer(orders, "audit", SELECTOR, false), 2);

      try (var second = connect(args)) {
        System.out.println("second connection: open");
      } catch (JMSException refusal) {
        System.out.println("second connection: " + refusal.getClass().getSimpleName());
      }

      send(session, orders);
      session.unsubscribe("audit");
      try (var consumer = session.createDurableConsumer(orders, "audit", SELECTOR, false)) {
        System.out.println("after unsubscribing: " + consumer.receiveNoWait());
      }

      var first = session.createSharedDurableConsumer(orders, "workers");
      session.createSharedDurableConsumer(orders, "workers").close();
      send(session, orders);
      report("shared", first, 4);

      var invoices = session.createQueue("invoices");
      send(session, invoices);
      try (var browser = session.createBrowser(invoices)) {
        print("browser", Collections.list((Enumeration<?>) browser.getEnumeration()));
      }
      var transacted = connection.createSession(Session.SESSION_TRANSACTED);
      report("rolled back", transacted.createConsumer(invoices), 4);
      transacted.rollback();
      report("committed", transacted.createConsumer(invoices), 4);
      transacted.commit();

      var temporary = session.createTemporaryQueue();
      send(session, temporary);
      report("temporary queue", session.createConsumer(temporary), 4);
      temporary.delete();
    }
  }
}
