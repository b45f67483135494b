import socket
from contextlib import ExitStack, suppress


def free_ports(count):
    """Find loopback ports for servers that must know each other's before they start."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def free_run_of_ports(count):
    """Find the first of some consecutive ports."""
    while True:
        (first,) = free_ports(1)
        with suppress(OSError, OverflowError):
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
