"""The threads that blocking environments run on.

A ThreadPoolExecutor will not do: it cannot give up on a thread, and waits for them all at exit.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue

MAX_SPARE_THREADS = 1024


class WrittenOff(BaseException):
    """Unwinds a thread whose call passed its deadline. Others have taken over all that it held."""


class Threads:
    """Starts threads as work needs them, up to `limit`."""

    __slots__ = ("_alive", "_limit", "_lock", "_name", "_queue", "_unfinished")

    def __init__(self, name: str, limit: int) -> None:
        self._name = f"envwire-{name}"
        self._limit = limit
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._alive = 0
        self._unfinished = 0

    @property
    def waiting(self) -> int:
        return self._queue.qsize()

    def run(self, work: Callable[[], None]) -> None:
        with self._lock:
            if self._alive <= self._unfinished and self._alive < self._limit:
                self._start()
            self._unfinished += 1
            self._queue.put(work)

    def write_off(self) -> None:
        """Stop counting a thread that is stuck in its work, and will end with WrittenOff."""
        with self._lock:
            self._alive -= 1
            self._unfinished -= 1
            if self._alive < self._unfinished:
                self._start()

    def retire(self) -> None:
        """Let the threads end once there is no work. More work starts new ones."""
        self._queue.put(None)

    def _start(self) -> None:
        threading.Thread(target=self._serve, name=self._name, daemon=True).start()
        self._alive += 1

    def _serve(self) -> None:
        while True:
            work = self._queue.get()
            if work is None:
                with self._lock:
                    if self._queue.empty():
                        self._alive -= 1
                        if self._alive:
                            self._queue.put(None)
                        return
                    self._queue.put(None)
                continue
            try:
                work()
            except WrittenOff:
                return
            del work
            with self._lock:
                self._unfinished -= 1


class Spares:
    """Lends single threads to episodes that need one to themselves, since starting one is dear."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._idle: list[Threads] = []
        self._limit = MAX_SPARE_THREADS

    def lend(self) -> Threads:
        try:
            return self._idle.pop()
        except IndexError:
            return Threads(self._name, 1)

    def take_back(self, thread: Threads) -> None:
        if len(self._idle) < self._limit:
            self._idle.append(thread)
        else:
            thread.retire()

    def close(self) -> None:
        self._limit = 0
        while self._idle:
            self._idle.pop().retire()
