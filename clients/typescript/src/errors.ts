import { Code, ConnectError, decodeBinaryHeader } from "@connectrpc/connect";
import { ErrorSchema, Reason, type Error as WireError } from "./generated/envwire/v1/errors_pb.js";

const ERROR_TRAILER = "envwire-error-bin";

const CALLER_REASONS = new Set([
  Reason.INVALID_REQUEST,
  Reason.TOO_LARGE,
  Reason.UNKNOWN_ENVIRONMENT,
  Reason.UNKNOWN_TASK,
  Reason.UNKNOWN_SESSION,
  Reason.SESSION_EXPIRED,
  Reason.SESSION_CLOSED,
  Reason.SESSION_FINISHED,
  Reason.CONFLICT,
  Reason.WRONG_INDEX,
  Reason.UNAUTHENTICATED,
  Reason.PERMISSION_DENIED,
  Reason.UNKNOWN_EPISODE,
  Reason.DIVERGED,
]);

/** A request failed, and earned no reward. */
export abstract class EnvwireError extends Error {
  constructor(
    /** What to decide on; the message is for people. */
    readonly reason: Reason,
    message: string,
    /** Whether the same request is safe to repeat, and may then succeed. */
    readonly retryable = false,
    /** With `Reason.WRONG_INDEX`, the step index that the session expects. */
    readonly nextIndex?: number,
  ) {
    super(message);
    this.name = new.target.name;
  }

  /** Explains what a call through `client.stub` threw. */
  static from(thrown: unknown): EnvwireError {
    if (thrown instanceof EnvwireError) return thrown;
    const { code, metadata, rawMessage } = ConnectError.from(thrown);
    const sent = metadata.get(ERROR_TRAILER);
    if (sent) return fromWire(decodeBinaryHeader(sent, ErrorSchema));
    if (code === Code.DeadlineExceeded) {
      return new InfrastructureError(Reason.DEADLINE_EXCEEDED, rawMessage, true);
    }
    const problem =
      code === Code.Unimplemented
        ? "the server is not an envwire server, or is too old"
        : "cannot reach the server";
    return new InfrastructureError(Reason.UNREACHABLE, `${problem}: ${rawMessage}`, true);
  }
}

/** The request was wrong, and changed nothing. */
export class CallerError extends EnvwireError {}

/** The server, the network or the environment failed. Never score this as a zero. */
export class InfrastructureError extends EnvwireError {}

export function fromWire(error: WireError): EnvwireError {
  const reason = error.reason in Reason ? error.reason : Reason.UNSPECIFIED;
  const Kind = CALLER_REASONS.has(reason) ? CallerError : InfrastructureError;
  return new Kind(reason, error.message, error.retryable, error.nextIndex);
}

export function invalid(problem: string): CallerError {
  return new CallerError(Reason.INVALID_REQUEST, problem);
}

export function closed(): CallerError {
  return invalid("the client is closed");
}
