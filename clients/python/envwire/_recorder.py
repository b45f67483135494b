"""The recorder's calls."""

from collections.abc import Awaitable, Callable
from typing import Any

from envwire._calls import Call
from envwire._link import Link


class Recorder:
    def __init__(self, link: Link, ask: Callable[[Link, Call], Any]) -> None:
        self._link = link
        self._ask = ask


class AsyncRecorder:
    def __init__(self, link: Link, ask: Callable[[Link, Call], Awaitable[Any]]) -> None:
        self._link = link
        self._ask = ask
