"""Keeps one kind of call from taking the threads that another needs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any


def on_pool(behaviour: Callable[..., Any], pool: ThreadPoolExecutor) -> Any:
    """Have gRPC run a handler on `pool`, and not on the one that unary calls need."""
    handler: Any = partial(behaviour)
    handler.experimental_thread_pool = pool
    return handler
