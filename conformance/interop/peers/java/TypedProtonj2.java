import java.net.URI;
import java.util.*;
import org.apache.qpid.protonj2.client.*;
import org.apache.qpid.protonj2.types.*;

/** Sends typed messages to "in" with protonj2, then prints the Java types and values of what comes from "out". */
public class TypedProtonj2 {
  static final UUID ID = UUID.fromString("f81d4fae-7dec-11d0-a765-00a0c91e6bf6");

  static Map<String, Object> values() {
    var values = new LinkedHashMap<String, Object>();
    values.put("boolean", true);
    values.put("ubyte", UnsignedByte.valueOf((byte) -1));
    values.put("ushort", UnsignedShort.valueOf((short) -1));
    values.put("uint", UnsignedInteger.valueOf(-1));
    values.put("ulong", UnsignedLong.valueOf(-1L));
    values.put("byte", Byte.MIN_VALUE);
    values.put("short", Short.MIN_VALUE);
    values.put("int", Integer.MIN_VALUE);
    values.put("long", Long.MIN_VALUE);
    values.put("float", 1.5f);
    values.put("double", 10.0);
    values.put("decimal64", new Decimal64(0x318000000000006EL));
    values.put("char", 'é');
    values.put("timestamp", new Date(1311704463521L));
    values.put("uuid", ID);
    values.put("binary", new Binary(new byte[] {0, -1}));
    values.put("string", "héllo 😀");
    values.put("symbol", Symbol.valueOf("a:b"));
    values.put("list", Arrays.asList(1, "two"));
    values.put("map", Map.of("n", (short) 1));
    values.put("array", new int[] {1, 2});
    return values;
  }

  static String describe(Object value) {
    if (value instanceof List) return "List " + ((List<?>) value).stream().map(TypedProtonj2::describe).toList();
    if (value instanceof Map<?, ?> map) return "Map n=" + describe(map.get("n"));
    Object text = value;
    if (value instanceof Decimal64 decimal) text = Long.toHexString(decimal.getBits());
    if (value instanceof Binary binary) text = Arrays.toString(binary.asByteArray());
    if (value instanceof int[] numbers) text = Arrays.toString(numbers);
    return value.getClass().getSimpleName() + " " + text;
  }

  public static void main(String[] args) throws Exception {
    var url = URI.create(args[0]);
    var options = new ConnectionOptions().user("guest").password("guest");
    try (var client = Client.create(); var connection = client.connect(url.getHost(), url.getPort(), options)) {
      try (var sender = connection.openSender("in")) {
        for (var entry : values().entrySet()) {
          var message = Message.create(entry.getValue()).subject(entry.getKey()).messageId(ID).property("n", (short) 7);
          sender.send(message).awaitAccepted();
        }
      }
      try (var receiver = connection.openReceiver("out")) {
        for (int left = values().size(); left > 0; left--) {
          var message = receiver.receive().message();
          System.out.println(String.join("\t", message.subject(), describe(message.body()),
              describe(message.messageId()), describe(message.property("n"))));
        }
      }
    }
  }
}
