import jakarta.jms.*;
import java.util.*;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Sends each kind of JMS message to "in" with Qpid JMS, then prints the Java types and values of what comes from "out". */
public class TypedJms {
  static final Map<String, Object> PROPERTIES = Map.of(
      "boolean", true, "byte", Byte.MIN_VALUE, "short", Short.MIN_VALUE, "int", Integer.MIN_VALUE,
      "long", Long.MIN_VALUE, "float", 1.5f, "double", 10.0, "string", "héllo 😀");

  static String describe(Object value) {
    return value.getClass().getSimpleName() + " " + value;
  }

  static String describeBody(Message message) throws JMSException {
    if (message instanceof TextMessage text) return "TextMessage " + text.getText();
    if (message instanceof BytesMessage) return "BytesMessage " + Arrays.toString(message.getBody(byte[].class));
    if (message instanceof MapMessage map) return "MapMessage n=" + describe(map.getObject("n"));
    var stream = (StreamMessage) message;
    return "StreamMessage " + describe(stream.readObject()) + ", " + describe(stream.readObject());
  }

  public static void main(String[] args) throws Exception {
    try (var connection = new JmsConnectionFactory(args[0]).createConnection("guest", "guest")) {
      connection.start();
      var session = connection.createSession(Session.AUTO_ACKNOWLEDGE);

      var text = session.createTextMessage("héllo 😀");
      for (var entry : PROPERTIES.entrySet()) text.setObjectProperty(entry.getKey(), entry.getValue());
      var bytes = session.createBytesMessage();
      bytes.writeBytes(new byte[] {0, -1});
      var map = session.createMapMessage();
      map.setShort("n", (short) 1);
      var stream = session.createStreamMessage();
      stream.writeInt(1);
      stream.writeChar('é');
      var messages = List.of(text, bytes, map, stream);
      try (var producer = session.createProducer(session.createQueue("in"))) {
        for (var message : messages) producer.send(message);
      }

      try (var consumer = session.createConsumer(session.createQueue("out"))) {
        for (int left = messages.size(); left > 0; left--) {
          var message = consumer.receive();
          System.out.println(describeBody(message));
          for (var name : new TreeSet<>(PROPERTIES.keySet())) {
            if (message.propertyExists(name)) System.out.println(describe(message.getObjectProperty(name)));
          }
        }
        // This drains the link, and returns only when the listener has answered.
        System.out.println("then " + consumer.receiveNoWait());
      }
    }
  }
}
