"""Ordered work for one session of a blocking environment."""

import threading
from collections.abc import Callable

from envwire._errors import Reason, error_for
from envwire_service.replies import Reply
from envwire_service.scheduling.eventual import Eventual, settle
from envwire_service.scheduling.promise import Promise
from envwire_service.scheduling.threads import Spares, Threads

MAX_WAITING = 32


class Lane:
    """Runs work one piece at a time, in order. Waiting work holds no thread.

    With `spares`, it all runs on one thread of the lane's own, until `give_back`.
    """

    __slots__ = ("_lock", "_shared", "_spares", "_threads", "_waiting")

    def __init__(self, shared: Threads, spares: Spares | None) -> None:
        self._threads = self._shared = shared
        self._spares = spares
        self._lock = threading.Lock()
        self._waiting: list[tuple[Callable[[], Eventual], Promise[Reply]]] = []

    def submit(self, work: Callable[[], Eventual]) -> Promise[Reply]:
        promise: Promise[Reply] = Promise()
        with self._lock:
            if len(self._waiting) >= MAX_WAITING:
                raise error_for(
                    Reason.SERVER_BUSY, f"{MAX_WAITING} requests are waiting for this session"
                )
            if not self._waiting:
                self._start()
            self._waiting.append((work, promise))
        return promise

    def take_over(self, substitute: Callable[[], Eventual]) -> None:
        """Write off the thread of the running work, and answer that work by other means."""
        with self._lock:
            self._waiting[0] = substitute, self._waiting[0][1]
            self._threads.write_off()
            self._start()

    def give_back(self) -> None:
        if self._spares:
            with self._lock:
                self._spares.take_back(self._threads)
                self._threads, self._spares = self._shared, None

    def _start(self) -> None:
        if self._spares and self._threads is self._shared:
            self._threads = self._spares.lend()
        try:
            self._threads.run(self._drain)
        except RuntimeError:
            raise error_for(Reason.SERVER_BUSY, "the system allows no more threads") from None

    def _drain(self) -> None:
        # Work stays listed while it runs, so the list is empty only when no thread is here.
        with self._lock:
            work, promise = self._waiting[0]
        while True:
            settle(promise, work)
            with self._lock:
                del self._waiting[0]
                if not self._waiting:
                    return
                work, promise = self._waiting[0]
