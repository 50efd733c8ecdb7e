import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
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

/** Curator's worker, with a thread for each caller or open-loop call. job.ts describes what it reads and writes. */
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
  private final long section;
  private final AtomicLong nextSection;

  private CuratorWorker(CuratorFramework client, String json) {
    this.client = client;
    JSON_FIELD.matcher(json).results().forEach(field -> job.put(field.group(1), field.group(2)));
    section = (long) number("section");
    nextSection = new AtomicLong(number("firstSection") > 0 ? (long) number("firstSection") : section);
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
    sleepUntil(number("startAt"));
    List<double[]> logs = new ArrayList<>();
    for (Future<double[]> log : job.get("arrivalGaps").isEmpty() ? startClosedLoops() : runOpenLoop()) {
      logs.add(log.get());
    }

    ByteBuffer bytes = ByteBuffer.allocate(Double.BYTES * logs.stream().mapToInt(log -> log.length).sum());
    logs.forEach(bytes.order(ByteOrder.nativeOrder()).asDoubleBuffer()::put);
    Files.write(Path.of(job.get("callsFile")), bytes.array());
  }

  private List<Future<double[]>> startClosedLoops() {
    return IntStream.range(0, (int) number("callers"))
        .mapToObj(caller -> THREADS.submit(() -> runClosedLoop(caller)))
        .toList();
  }

  private double[] runClosedLoop(int caller) throws Exception {
    int callsPerWrite = (int) number("readsPerWrite") + 1;
    int leastCalls = (int) number("leastCalls");
    double endAt = number("endAt");
    double[] pauses = numbers("pauses");
    boolean newNameEachTime = flag("newNameEachTime");
    Lock reused = lockAt(path());
    DoubleStream.Builder log = DoubleStream.builder();

    for (int calls = 0; ; calls++) {
      if (pauses.length > 0) sleepUntil(Math.min(now() + pauses[calls % pauses.length], endAt));
      double askedAt = now();
      if (askedAt >= endAt && calls >= leastCalls) return log.build().toArray();
      Lock lock = newNameEachTime ? mutexAt(path() + "-" + namesUsed.getAndIncrement()) : reused;
      for (double field : call(lock, askedAt, (caller + calls + 1) % callsPerWrite != 0)) log.add(field);
    }
  }

  private List<Future<double[]>> runOpenLoop() {
    List<Future<double[]>> calls = new ArrayList<>();
    double dueAt = number("startAt");
    for (double gap : numbers("arrivalGaps")) {
      dueAt += gap;
      if (dueAt >= number("endAt")) break;
      sleepUntil(dueAt);
      double askedAt = dueAt;
      calls.add(THREADS.submit(() -> call(lockAt(path()), askedAt, false)));
    }
    return calls;
  }

  private double[] call(Lock lock, double askedAt, boolean isReader) throws Exception {
    try (AutoCloseable held = lock.acquire(isReader)) {
      double enteredAt = now();
      long duration = nextSection.getAndSet(section);
      if (duration > 0) sleepUntil(enteredAt + duration);
      return new double[] {askedAt, enteredAt, now(), isReader ? HELD_AS_READER : HELD};
    }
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

  private double[] numbers(String field) {
    String text = job.get(field);
    return text.isEmpty() ? new double[0] : Arrays.stream(text.split(" ")).mapToDouble(Double::parseDouble).toArray();
  }

  private boolean flag(String field) {
    return Boolean.parseBoolean(job.get(field));
  }

  private static void sleepUntil(double time) {
    while (now() < time) LockSupport.parkNanos((long) ((time - now()) * 1e6));
  }

  private static double now() {
    return System.nanoTime() / 1e6;
  }

  private static void answer() {
    System.out.println(now());
  }
}
