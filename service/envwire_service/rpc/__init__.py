"""Where gRPC meets the handlers: ports, health, unary calls and the stream."""
