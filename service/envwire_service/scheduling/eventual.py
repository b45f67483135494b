"""Chains work onto replies that may not be ready, with no thread waiting for any of them."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeAlias

from envwire._errors import EnvwireError
from envwire_service.replies import Reply

Eventual: TypeAlias = Reply | Future[Reply]
"""A reply, which is a future if it waits for a thread, the recorder or another replica."""


def promise() -> Future[Any]:
    """Make a future that cannot be cancelled: its work finishes whatever becomes of its caller."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def settle(future: Future[Reply], work: Callable[[], Eventual]) -> None:
    """Give `future` whatever `work` returns or raises."""
    try:
        reply = work()
    except Exception as error:
        future.set_exception(error)
        return
    if isinstance(reply, Future):
        reply.add_done_callback(lambda done: settle(future, done.result))
    else:
        future.set_result(reply)


def attempt(work: Callable[..., Eventual], *arguments: Any) -> Future[Reply]:
    future = promise()
    settle(future, partial(work, *arguments))
    return future


def then(first: Future[Any], work: Callable[[], Eventual]) -> Future[Reply]:
    """Run `work` once `first` is done, whether or not it failed."""
    future = promise()
    first.add_done_callback(lambda _: settle(future, work))
    return future


def or_else(first: Future[Reply], on_error: Callable[[EnvwireError], Eventual]) -> Future[Reply]:
    def outcome() -> Eventual:
        error = first.exception()
        return on_error(error) if isinstance(error, EnvwireError) else first.result()

    return then(first, outcome)


def then_all(firsts: Sequence[Future[Any]], work: Callable[[], Eventual]) -> Future[Reply]:
    """Run `work` once each of one or more futures is done."""
    future = promise()
    others = threading.Semaphore(len(firsts) - 1)

    def count(_: object) -> None:
        if not others.acquire(blocking=False):
            settle(future, work)

    for first in firsts:
        first.add_done_callback(count)
    return future


def first_error(futures: Sequence[Future[Any]]) -> BaseException | None:
    return next(filter(None, (future.exception() for future in futures)), None)
