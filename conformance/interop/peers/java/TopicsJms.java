import jakarta.jms.*;
import java.util.*;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Publishes four numbers to a topic with Qpid JMS, and prints what each kind of subscriber gets. */
public class TopicsJms {
  static List<Integer> drain(MessageConsumer... consumers) throws JMSException {
    var numbers = new ArrayList<Integer>();
    for (var consumer : consumers) {
      for (Message message; (message = consumer.receiveNoWait()) != null; ) numbers.add(message.getIntProperty("n"));
    }
    Collections.sort(numbers);
    return numbers;
  }

  public static void main(String[] args) throws Exception {
    try (var connection = new JmsConnectionFactory(args[0]).createConnection("guest", "guest")) {
      connection.start();
      var session = connection.createSession(Session.AUTO_ACKNOWLEDGE);
      for (var topic : List.of(session.createTopic("news"), session.createTemporaryTopic())) {
        var all = session.createConsumer(topic);
        var large = session.createConsumer(topic, "n > 1");
        var foreign = session.createConsumer(topic, null, true);
        var first = session.createSharedConsumer(topic, "desk");
        var second = session.createSharedConsumer(topic, "desk");
        var producer = session.createProducer(topic);
        for (int n = 0; n < 4; n++) {
          var message = session.createMessage();
          message.setIntProperty("n", n);
          producer.send(message);
        }
        System.out.println(drain(all) + " " + drain(large) + " " + drain(foreign) + " " + drain(first, second));
        first.close();
        second.close();
      }
      try {
        session.createSharedDurableConsumer(session.createTopic("news"), "kept");
      } catch (JMSException refusal) {
        System.out.println(refusal.getMessage());
      }
    }
  }
}
