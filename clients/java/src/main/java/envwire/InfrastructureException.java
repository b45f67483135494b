package envwire;

import envwire.v1.Error;

/** The server, the network or the environment failed. Never score this as a zero. */
public final class InfrastructureException extends EnvwireException {
  private static final long serialVersionUID = 1;

  InfrastructureException(Error error) {
    super(error);
  }
}
