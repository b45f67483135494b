package envwire;

import envwire.v1.EnvironmentServiceGrpc;
import envwire.v1.StreamRequest;
import envwire.v1.StreamResponse;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.function.Consumer;

/** Merges calls into the messages of one gRPC stream, until that breaks. Confined to the loop. */
final class Stream extends ClientCall.Listener<StreamResponse> {
  // Leaves room for the framing of the items.
  static final int MAX_BATCH_BYTES = (4 << 20) - 1024;
  // Small enough that several messages are in flight, so that both ends work at once.
  private static final int MAX_MERGED_CALLS = 96;
  // While this many calls keep the server busy, a message lingers to fill up. Threads would
  // otherwise split batches ever smaller, and the server pays by the message.
  private static final int BUSY_CALLS = 16;
  private static final Duration LINGER = Duration.ofMillis(1);
  // The header with which the server accepts a stream.
  private static final Metadata.Key<String> VERSION_HEADER =
      Metadata.Key.of("envwire-version", Metadata.ASCII_STRING_MARSHALLER);

  private final Loop loop;
  private final Consumer<StreamResponse.Item> onReply;
  private final Consumer<EnvwireException> onBroken;
  private final Map<Long, StreamRequest.Item> unsent = new LinkedHashMap<>();
  private ClientCall<StreamRequest, StreamResponse> call;
  private Future<?> patience;
  private Future<?> flush;
  private int unanswered;
  private boolean accepted;

  Stream(Loop loop, Consumer<StreamResponse.Item> onReply, Consumer<EnvwireException> onBroken) {
    this.loop = loop;
    this.onReply = onReply;
    this.onBroken = onBroken;
  }

  void open(Channel channel, Duration connectTimeout) {
    call =
        channel.newCall(
            EnvironmentServiceGrpc.getStreamMethod(), CallOptions.DEFAULT.withExecutor(loop));
    call.start(this, new Metadata());
    call.request(1);
    String problem = "no answer in " + connectTimeout.toMillis() + " ms";
    patience = loop.after(connectTimeout, () -> call.cancel(problem, null));
  }

  boolean isAccepted() {
    return accepted;
  }

  void send(StreamRequest.Item item) {
    unsent.put(item.getId(), item);
    if (unsent.size() >= MAX_MERGED_CALLS) {
      onReady();
    } else if (flush == null) {
      // Even with no pause, this runs behind the calls that are already waiting for the loop.
      flush = loop.after(unanswered < BUSY_CALLS ? Duration.ZERO : LINGER, this::onReady);
    }
  }

  void withdraw(long id) {
    unsent.remove(id);
  }

  @Override
  public void onReady() {
    if (flush != null) {
      flush.cancel(false);
      flush = null;
    }
    while (!unsent.isEmpty() && call != null && call.isReady()) {
      StreamRequest batch = merge();
      unanswered += batch.getItemsCount();
      call.sendMessage(batch);
    }
  }

  private StreamRequest merge() {
    var batch = StreamRequest.newBuilder();
    int size = 0;
    for (var items = unsent.values().iterator(); items.hasNext(); items.remove()) {
      var item = items.next();
      size += item.getSerializedSize();
      if (batch.getItemsCount() == MAX_MERGED_CALLS || size > MAX_BATCH_BYTES) {
        break;
      }
      batch.addItems(item);
    }
    return batch.build();
  }

  @Override
  public void onHeaders(Metadata headers) {
    accepted = headers.containsKey(VERSION_HEADER) && patience.cancel(false);
  }

  @Override
  public void onMessage(StreamResponse response) {
    call.request(1);
    unanswered -= response.getItemsCount();
    response.getItemsList().forEach(onReply);
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    patience.cancel(false);
    unsent.clear();
    Status cause =
        status.isOk() ? Status.UNAVAILABLE.withDescription("it ended the stream") : status;
    onBroken.accept(EnvwireException.from(cause.asException(trailers)));
  }
}
