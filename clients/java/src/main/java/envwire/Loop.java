package envwire;

import java.time.Duration;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/**
 * The one thread that touches a client's streams and calls, so that they need no locks. It never
 * runs a user's code, and ends by itself when it has nothing to do.
 */
final class Loop implements Executor {
  private final ScheduledThreadPoolExecutor pool = new ScheduledThreadPoolExecutor(1, Loop::daemon);

  Loop() {
    pool.setRemoveOnCancelPolicy(true);
    pool.setKeepAliveTime(1, TimeUnit.SECONDS);
    pool.allowCoreThreadTimeOut(true);
  }

  @Override
  public void execute(Runnable work) {
    pool.execute(work);
  }

  Future<?> after(Duration pause, Runnable work) {
    return pool.schedule(work, TimeUnit.NANOSECONDS.convert(pause), TimeUnit.NANOSECONDS);
  }

  private static Thread daemon(Runnable work) {
    var thread = new Thread(work, "envwire-loop");
    thread.setDaemon(true);
    return thread;
  }
}
