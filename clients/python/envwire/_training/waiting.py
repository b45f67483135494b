"""Lets a synchronous interface wait for a coroutine, even where an event loop is running."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

_T = TypeVar("_T")


def wait_for(coroutine: Coroutine[Any, Any, _T]) -> _T:
    future = asyncio.run_coroutine_threadsafe(coroutine, _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()  # Matters after Ctrl-C.


@cache
def _loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Give each process its own, as a forked one has no thread to run its parent's."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="envwire-loop", daemon=True).start()
    return loop
