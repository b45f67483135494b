package envwire;

import com.google.protobuf.Message;
import envwire.v1.CodeAction;
import envwire.v1.ForkRequest;
import envwire.v1.GitAction;
import envwire.v1.Group;
import envwire.v1.Observation;
import envwire.v1.Reason;
import envwire.v1.ResetResponse;
import envwire.v1.StateRequest;
import envwire.v1.StateResponse;
import envwire.v1.StepRequest;
import envwire.v1.StepResponse;
import envwire.v1.StreamRequest;
import envwire.v1.StreamResponse;
import envwire.v1.TriageAction;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.List;
import java.util.OptionalLong;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/**
 * One episode, kept alive until it ends, is closed or is garbage collected. It is thread-safe, but
 * takes one step at a time.
 */
public final class Episode implements AutoCloseable {
  private static final Cleaner ORPHANS = Cleaner.create();

  private record Progress(
      Observation observation, int stepCount, double totalReward, boolean over) {
    Progress after(StepResponse step) {
      return new Progress(
          step.getObservation(), stepCount + 1, totalReward + step.getReward(), isLast(step));
    }
  }

  private final Sessions sessions;
  private final ResetResponse first;
  private Progress progress;
  private CompletableFuture<StepResponse> stepping;
  private volatile StepResponse lastReply;
  private volatile boolean closed;

  Episode(Sessions sessions, ResetResponse first) {
    this(sessions, first, new Progress(first.getObservation(), 0, 0, false));
  }

  private Episode(Sessions sessions, ResetResponse first, Progress progress) {
    this.sessions = sessions;
    this.first = first;
    this.progress = progress;
    ORPHANS.register(this, () -> sessions.abandon(first.getSessionId()));
  }

  /** The episode's name in logs and records. */
  public String id() {
    return first.getEpisodeId();
  }

  /** For the generated stubs. Keep it secret: whoever has it can play the episode. */
  public String sessionId() {
    return first.getSessionId();
  }

  public String task() {
    return first.getTask();
  }

  /** Reproduces the episode, so hide it from policies. Only trainers are shown it. */
  public OptionalLong seed() {
    return first.hasSeed() ? OptionalLong.of(first.getSeed()) : OptionalLong.empty();
  }

  public String environmentVersion() {
    return first.getEnvironmentVersion();
  }

  public int maxSteps() {
    return first.getMaxSteps();
  }

  /** The latest one. */
  public Observation observation() {
    return progress().observation;
  }

  public int stepCount() {
    return progress().stepCount;
  }

  /** The sum of the rewards so far. */
  public double totalReward() {
    return progress().totalReward;
  }

  /** Whether the episode has terminated, been truncated or been closed. */
  public boolean done() {
    return closed || progress().over;
  }

  /**
   * Applies a JSON action exactly once. A model's output can be passed as it is.
   *
   * <p>After a retryable error or a cancellation, repeat the same action: if it was applied, you
   * get its result.
   */
  public StepResponse step(String action) {
    return Delivery.await(step(StepRequest.newBuilder().setJson(action), Delivery.DIRECT));
  }

  /** Like {@link #step(String)}, with a TriageAction, a GitAction or a CodeAction. */
  public StepResponse step(Message action) {
    return Delivery.await(step(typed(action), Delivery.DIRECT));
  }

  /** Like {@link #step(String)}, without blocking. */
  public CompletableFuture<StepResponse> stepAsync(String action) {
    return step(StepRequest.newBuilder().setJson(action), Delivery.POOLED);
  }

  /** Like {@link #step(Message)}, without blocking. */
  public CompletableFuture<StepResponse> stepAsync(Message action) {
    return step(typed(action), Delivery.POOLED);
  }

  /** Asks the server for the episode's progress. */
  public StateResponse state() {
    var request =
        StreamRequest.Item.newBuilder()
            .setState(StateRequest.newBuilder().setSessionId(sessionId()));
    try {
      return Delivery.await(
          sessions.link.call(request, Delivery.DIRECT, StreamResponse.Item::getState));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Makes independent copies of the episode at its current step. */
  public List<Episode> fork(int count) {
    return fork(ForkRequest.newBuilder().setCount(count));
  }

  /** Like {@link #fork(int)}, with a group for the copies to join. */
  public List<Episode> fork(int count, Group group) {
    return fork(ForkRequest.newBuilder().setCount(count).setGroup(group));
  }

  /** Ends the episode early, and waits at most two seconds for the server to free its slot. */
  @Override
  public void close() {
    closed = true;
    sessions.close(sessionId());
  }

  private synchronized CompletableFuture<StepResponse> step(
      StepRequest.Builder step, Executor delivery) {
    step.setSessionId(sessionId()).setIndex(stepCount());
    if (stepping != null) {
      String problem = "this episode is in a step; wait for its result";
      return CompletableFuture.failedFuture(
          EnvwireException.of(Reason.REASON_CONFLICT, problem, false));
    }
    stepping =
        sessions.link.call(StreamRequest.Item.newBuilder().setStep(step), delivery, this::onStep);
    return stepping;
  }

  private StepResponse onStep(StreamResponse.Item reply) {
    if (isLast(reply.getStep())) {
      sessions.drop(sessionId());
    }
    lastReply = reply.getStep();
    return reply.getStep();
  }

  /**
   * A step counts only if its future gave the caller the reply. Were it counted on arrival, a
   * caller who cancelled at that moment and repeated the action would apply it twice.
   */
  private synchronized Progress progress() {
    if (stepping != null && stepping.isDone()) {
      if (!stepping.isCompletedExceptionally()
          && lastReply != null
          && stepping.join() == lastReply) {
        progress = progress.after(lastReply);
      }
      stepping = null;
      lastReply = null;
    }
    return progress;
  }

  private List<Episode> fork(ForkRequest.Builder fork) {
    Progress start = progress();
    fork.setSessionId(sessionId())
        .setIndex(start.stepCount)
        .setRequestId(UUID.randomUUID().toString());
    var request = StreamRequest.Item.newBuilder().setFork(fork);
    return Delivery.await(sessions.open(request, Delivery.DIRECT, StreamResponse.Item::getFork))
        .getCopiesList()
        .stream()
        .map(
            copy ->
                first.toBuilder()
                    .setSessionId(copy.getSessionId())
                    .setEpisodeId(copy.getEpisodeId()))
        .map(copy -> new Episode(sessions, copy.build(), start))
        .toList();
  }

  private static boolean isLast(StepResponse step) {
    return step.getTerminated() || step.getTruncated();
  }

  private static StepRequest.Builder typed(Message action) {
    var step = StepRequest.newBuilder();
    if (action instanceof TriageAction triage) {
      return step.setTriage(triage);
    } else if (action instanceof GitAction git) {
      return step.setGit(git);
    } else if (action instanceof CodeAction code) {
      return step.setCode(code);
    }
    throw EnvwireException.invalid(
        "a typed action is a TriageAction, a GitAction or a CodeAction, not a "
            + action.getClass().getName());
  }
}
