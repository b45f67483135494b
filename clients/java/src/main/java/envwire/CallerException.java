package envwire;

import envwire.v1.Error;

/** The request was wrong, and changed nothing. */
public final class CallerException extends EnvwireException {
  private static final long serialVersionUID = 1;

  CallerException(Error error) {
    super(error);
  }
}
