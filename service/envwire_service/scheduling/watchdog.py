"""The deadline of a call into an environment."""

import ctypes
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from envwire_service.scheduling.threads import WrittenOff

MAX_STUCK_THREADS = 1024

_K = TypeVar("_K")
_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class Watchdog(Generic[_K]):
    """Whoever removes a call's entry, its own thread or `overdue`, decides how it ends."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._running: dict[_K, tuple[float, threading.Thread]] = {}
        self._stuck: list[threading.Thread] = []

    @property
    def is_swamped(self) -> bool:
        return len(self._stuck) >= MAX_STUCK_THREADS

    def call(self, key: _K, function: Callable[..., _T], *arguments: Any) -> _T:
        """Raises WrittenOff, whatever the function did, if it was found overdue."""
        self._running[key] = time.monotonic() + self.timeout, threading.current_thread()
        try:
            return function(*arguments)
        finally:
            if self._running.pop(key, None) is None:
                raise WrittenOff

    def overdue(self) -> Iterator[_K]:
        self._stuck = [thread for thread in self._stuck if thread.is_alive()]
        now = time.monotonic()
        for key, (deadline, _) in self._running.copy().items():
            if deadline < now and (entry := self._running.pop(key, None)):
                self._stop(entry[1])
                yield key

    def _stop(self, thread: threading.Thread) -> None:
        """End a loop in Python, which would go on taking the GIL. A wait in C cannot be ended."""
        assert thread.ident is not None
        frame = sys._current_frames().get(thread.ident)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident), ctypes.py_object(WrittenOff)
        )
        stack = "".join(traceback.format_stack(frame, limit=8)) if frame else ""
        self._stuck.append(thread)
        _log.error("a call passed its deadline of %g s in:\n%s", self.timeout, stack.rstrip())
