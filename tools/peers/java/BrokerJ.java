import java.util.Map;
import org.apache.qpid.server.SystemLauncher;
import org.apache.qpid.server.SystemLauncherListener.DefaultSystemLauncherListener;

/** Runs Qpid Broker-J until a signal. Arguments: the URL of its first configuration, a folder for its data. */
public class BrokerJ {
  public static void main(String[] args) throws Exception {
    var launcher = new SystemLauncher(new DefaultSystemLauncherListener() {
      @Override
      public void errorOnStartup(RuntimeException error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
      }
    });
    launcher.startup(Map.of(
        "type", "JSON",
        "initialConfigurationLocation", args[0],
        "startupLoggedToSystemOut", false,
        "context", Map.of("qpid.work_dir", args[1], "broker.failStartupWithErroredChild", "true")));
    System.out.println("ready");
    Thread.currentThread().join();
  }
}
