import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import type { Client as Stub } from "@connectrpc/connect";
import { EnvwireError } from "./errors.js";
import {
  type EnvironmentService,
  type StreamResponse_Item as Reply,
  type StreamRequest,
  StreamRequestSchema,
} from "./generated/envwire/v1/environment_pb.js";

// Small enough that several messages are in flight, so that both ends work at once.
const MAX_MERGED_CALLS = 96;
// Leaves room for the framing of the items.
export const MAX_BATCH_BYTES = (4 << 20) - 1024;
// The header with which the server accepts a stream.
const VERSION_HEADER = "envwire-version";

export interface StreamSettings {
  stub: Stub<typeof EnvironmentService>;
  connectTimeoutMs: number;
  /** Is given the replies whose callers have left. */
  unclaimed(reply: Reply): void;
}

/** Merges calls into the messages of one gRPC stream, until that breaks. */
export class Stream {
  accepted = false;
  readonly #unsent = new Map<bigint, Uint8Array>();
  readonly #waiting = new Map<bigint, (outcome: Reply | EnvwireError) => void>();
  readonly #life = new AbortController();
  #wakeSender?: () => void;

  /** Sends a serialised item. Gives its reply, or the error that broke the stream. */
  exchange(id: bigint, item: Uint8Array): Promise<Reply | EnvwireError> {
    this.#unsent.set(id, item);
    this.#wakeSender?.();
    return new Promise((resolve) => this.#waiting.set(id, resolve));
  }

  /** Stops waiting for a call's reply. */
  withdraw(id: bigint): void {
    this.#unsent.delete(id);
    this.#waiting.delete(id);
  }

  /** Opens the stream after a pause, and gives the error that ends it. */
  async run(settings: StreamSettings, pauseMs: number): Promise<EnvwireError> {
    const { signal } = this.#life;
    const patience = setTimeout(
      () => this.#life.abort(new Error(`no answer in ${settings.connectTimeoutMs} ms`)),
      pauseMs + settings.connectTimeoutMs,
    );
    const onHeader = (header: Headers) => {
      this.accepted = header.has(VERSION_HEADER);
      if (this.accepted) clearTimeout(patience);
    };
    try {
      await sleep(pauseMs, undefined, { signal });
      for await (const { items } of settings.stub.stream(this.#batches(), { signal, onHeader })) {
        for (const reply of items) {
          (this.#waiting.get(reply.id) ?? settings.unclaimed)(reply);
          this.#waiting.delete(reply.id);
        }
      }
      return EnvwireError.from("it ended the stream");
    } catch (thrown) {
      return EnvwireError.from(signal.reason instanceof Error ? signal.reason : thrown);
    } finally {
      clearTimeout(patience);
    }
  }

  /** Ends the stream, and gives the error to every waiting call. */
  fail(error: EnvwireError): void {
    this.#life.abort();
    this.#wakeSender?.();
    for (const resolve of this.#waiting.values()) resolve(error);
    this.#waiting.clear();
  }

  async *#batches(): AsyncIterable<StreamRequest> {
    while (!this.#life.signal.aborted) {
      if (this.#unsent.size) {
        yield this.#merge();
      } else {
        await new Promise<void>((resolve) => {
          this.#wakeSender = resolve;
        });
        // Callers that were answered together make their next calls in this turn of the event loop.
        await setImmediate();
      }
    }
  }

  #merge(): StreamRequest {
    // As unknown fields, the items go out as they were serialised, so a resend is the same bytes.
    const batch = create(StreamRequestSchema);
    batch.$unknown = [];
    let size = 0;
    for (const [id, item] of this.#unsent) {
      size += item.length;
      if (batch.$unknown.length === MAX_MERGED_CALLS || size > MAX_BATCH_BYTES) break;
      batch.$unknown.push({
        no: StreamRequestSchema.field.items.number,
        wireType: WireType.LengthDelimited,
        data: new BinaryWriter().bytes(item).finish(),
      });
      this.#unsent.delete(id);
    }
    return batch;
  }
}
