import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Pattern;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMultiLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.retry.ExponentialBackoffRetry;

/** Curator's worker, with a thread for each caller. job.ts describes what it reads and writes. */
public final class CuratorWorker {
  private static final Pattern JSON_FIELD = Pattern.compile("\"(\\w+)\":\"?([^\",}]*)");
  private static final int HELD = 0;
  private static final int HELD_AS_READER = 1;
  private static final ExecutorService THREADS = Executors.newCachedThreadPool();

  /** Acquires, and returns what releases. */
  private interface Lock {
    AutoCloseable acquire(boolean isReader) throws Exception;
  }

  private final CuratorFramework client;
  private final Map<String, String> job = new HashMap<>();
  private final AtomicLong namesUsed = new AtomicLong();

  private CuratorWorker(CuratorFramework client, String json) {
    this.client = client;
    JSON_FIELD.matcher(json).results().forEach(field -> job.put(field.group(1), field.group(2)));
  }

  public static void main(String[] args) {
    try {
      serve(args[0], Integer.parseInt(args[1]));
      System.exit(0);
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private static void serve(String address, int sessionTimeout) throws Exception {
    CuratorFramework client =
        CuratorFrameworkFactory.builder()
            .connectString(address)
            // Stay with the server that the benchmark chose.
            .ensembleTracker(false)
            .sessionTimeoutMs(sessionTimeout)
            .retryPolicy(new ExponentialBackoffRetry(1000, 3))
            .build();
    client.start();
    client.blockUntilConnected();
    answer();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      new CuratorWorker(client, line).perform();
      answer();
    }
  }

  private void perform() throws Exception {
    if (flag("keepsLock")) {
      lockAt(path()).acquire(false);
      return;
    }
    List<Callable<double[]>> callers = new ArrayList<>();
    IntStream.range(0, (int) number("callers")).forEach(caller -> callers.add(() -> runCaller(caller)));
    List<double[]> logs = new ArrayList<>();
    for (Future<double[]> log : THREADS.invokeAll(callers)) logs.add(log.get());

    ByteBuffer bytes = ByteBuffer.allocate(Double.BYTES * logs.stream().mapToInt(log -> log.length).sum());
    logs.forEach(bytes.order(ByteOrder.nativeOrder()).asDoubleBuffer()::put);
    Files.write(Path.of(job.get("callsFile")), bytes.array());
  }

  private double[] runCaller(int caller) throws Exception {
    long section = (long) number("section");
    int callsPerWrite = (int) number("readsPerWrite") + 1;
    double endAt = number("endAt");
    boolean newNameEachTime = flag("newNameEachTime");
    Lock reused = lockAt(path());
    DoubleStream.Builder log = DoubleStream.builder();
    TimeUnit.MICROSECONDS.sleep((long) ((number("startAt") - now()) * 1000));

    int calls = caller;
    double askedAt = now();
    do {
      boolean isReader = calls++ % callsPerWrite != 0;
      Lock lock = newNameEachTime ? mutexAt(path() + "-" + namesUsed.getAndIncrement()) : reused;
      try (AutoCloseable held = lock.acquire(isReader)) {
        double enteredAt = now();
        if (section > 0) Thread.sleep(section);
        log.add(askedAt).add(enteredAt).add(now()).add(isReader ? HELD_AS_READER : HELD);
      }
      askedAt = now();
    } while (askedAt < endAt);
    return log.build().toArray();
  }

  private Lock lockAt(String path) {
    if (number("permits") > 1) {
      InterProcessSemaphoreV2 semaphore = new InterProcessSemaphoreV2(client, path, (int) number("permits"));
      return isReader -> {
        Lease lease = semaphore.acquire();
        return lease::close;
      };
    }
    if (number("readsPerWrite") > 0) {
      InterProcessReadWriteLock sides = new InterProcessReadWriteLock(client, path);
      return isReader -> hold(isReader ? sides.readLock() : sides.writeLock());
    }
    if (number("namesPerLock") > 1) {
      List<String> paths = IntStream.range(0, (int) number("namesPerLock")).mapToObj(i -> path + "-" + i).toList();
      InterProcessMultiLock all = new InterProcessMultiLock(client, paths);
      return isReader -> hold(all);
    }
    return mutexAt(path);
  }

  private Lock mutexAt(String path) {
    InterProcessMutex mutex = new InterProcessMutex(client, path);
    return isReader -> hold(mutex);
  }

  private static AutoCloseable hold(InterProcessLock lock) throws Exception {
    lock.acquire();
    return lock::release;
  }

  private String path() {
    return "/curator/" + job.get("name");
  }

  private double number(String field) {
    return Double.parseDouble(job.get(field));
  }

  private boolean flag(String field) {
    return Boolean.parseBoolean(job.get(field));
  }

  private static double now() {
    return System.nanoTime() / 1e6;
  }

  private static void answer() {
    System.out.println(now());
  }
}
