package envwire;

import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;

/** Where a call's future is completed, and how a blocking method waits for it. */
final class Delivery {
  /** For a future that no user sees, and that so has no callback that could block the loop. */
  static final Executor DIRECT = Runnable::run;

  /** For a future that a user is given. The common pool has one thread on a small machine. */
  static final Executor POOLED = new ForkJoinPool();

  private Delivery() {}

  static <T> T await(CompletableFuture<T> future) {
    try {
      return future.get();
    } catch (ExecutionException failure) {
      throw ((EnvwireException) failure.getCause()).here();
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
      if (future.cancel(false)) {
        throw new CancellationException("interrupted while waiting for the server");
      }
      return await(future);
    }
  }
}
