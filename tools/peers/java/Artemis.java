import org.apache.activemq.artemis.core.config.impl.SecurityConfiguration;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.spi.core.security.ActiveMQJAASSecurityManager;
import org.apache.activemq.artemis.spi.core.security.jaas.InVMLoginModule;

/** Runs Artemis until a signal. Arguments: the URL of a broker.xml, a user, a password. */
public class Artemis {
  public static void main(String[] args) throws Exception {
    var users = new SecurityConfiguration();
    users.addUser(args[1], args[2]);
    users.addRole(args[1], "users");

    var broker = new EmbeddedActiveMQ();
    broker.setConfigResourcePath(args[0]);
    broker.setSecurityManager(new ActiveMQJAASSecurityManager(InVMLoginModule.class.getName(), users));
    broker.start();
    // Artemis logs a failure to start, and returns as if all were well.
    if (!broker.getActiveMQServer().isActive()) System.exit(1);

    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      try {
        broker.stop();
      } catch (Exception error) {
        error.printStackTrace();
      }
    }));
    System.out.println("ready");
    Thread.currentThread().join();
  }
}
