import socket
from contextlib import ExitStack


def free_ports(count):
    """Find loopback ports for servers that must know each other's before they start."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]
