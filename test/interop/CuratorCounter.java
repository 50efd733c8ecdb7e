import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;

/** Appends its mark to a file, by read-modify-write under the lock. Arguments: connect string, lock path, file, count. */
public class CuratorCounter {
  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(5, 50))) {
      client.start();
      InterProcessMutex mutex = new InterProcessMutex(client, args[1]);
      Path file = Path.of(args[2]);
      for (int round = 0; round < Integer.parseInt(args[3]); round++) {
        mutex.acquire();
        String marks = Files.readString(file);
        Thread.sleep(1);
        Files.writeString(file, marks + "P");
        mutex.release();
      }
    }
  }
}
