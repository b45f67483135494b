"""One open stream.

The call's own thread reads items, runs the cheap ones and sends their replies, with no hand-over.
Replies that have to wait are sent by a second thread, so that a client that stops reading holds
up none of the threads that other clients need.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import Any

import grpc

from envwire._errors import Reason, error_for, invalid
from envwire._wire import MAX_ITEM_BYTES
from envwire.v1 import environment_pb2 as pb
from envwire_service.faults import for_caller, stopping
from envwire_service.host import Handlers
from envwire_service.replies import Reply, WholeReply
from envwire_service.rpc.batches import Item, read_batch
from envwire_service.runs import runs
from envwire_service.scheduling.eventual import then
from envwire_service.scheduling.promise import Promise

# With this much waiting to be answered or sent, further items that would wait are refused.
MAX_DEFERRED_ITEMS = 4096
MAX_DEFERRED_BYTES = 64 << 20

# A message costs as much as several steps, so with many replies to come, the first waits for more.
_CROWD = 16
_GATHERING_SECONDS = 0.002

_Answer = tuple[int, str, Reply]


class Stream:
    """`send` blocks until gRPC has taken a message, and does nothing once the call is over.

    `end` ends the call, with an error or none.
    """

    def __init__(
        self,
        handlers: Handlers,
        may_block: Callable[[Any], bool],
        send: Callable[[bytes], None],
        end: Callable[[Exception | None], None],
    ) -> None:
        self._handlers = handlers
        self._may_block = may_block
        self._send = send
        self._end = end
        self._ending = threading.Lock()
        self._reading = threading.Lock()
        self._is_stopping = False
        self._sending = threading.Lock()
        self._finished: SimpleQueue[tuple[_Answer, Promise[Reply]] | None] = SimpleQueue()
        self._sender: threading.Thread | None = None
        self._counting = threading.Lock()
        self._drained = threading.Condition(self._counting)
        self._deferred: dict[Promise[Reply], int] = {}
        """The bytes held for each item that has not been answered."""
        self._deferred_bytes = 0

    def serve(self, requests: Iterable[bytes], authorise: Callable[[], None]) -> None:
        """Answer every item, then end the call. Steps finish whatever becomes of the stream."""
        try:
            self._read(requests, authorise)
        except grpc.RpcError:
            return
        except Exception as error:
            self._end_once(error)
        else:
            self._end_once(stopping() if self._is_stopping else None)

    def end_if_idle(self) -> None:
        """Take no more items, and end the call if those that were taken have been answered."""
        self._is_stopping = True
        if self._reading.acquire(blocking=False):
            if not self._deferred:
                self._end_once(stopping())
            self._reading.release()

    def _end_once(self, error: Exception | None) -> None:
        if self._ending.acquire(blocking=False):
            self._end(error)

    def _read(self, requests: Iterable[bytes], authorise: Callable[[], None]) -> None:
        try:
            for message in requests:
                authorise()
                items = read_batch(message)
                with self._reading:
                    if self._is_stopping:
                        return
                    self._write(self._dispatch(items))
        except Exception as error:
            if getattr(error, "reason", None) is Reason.UNAUTHENTICATED:
                self._end_once(error)
            for promise in self._deferred.copy():
                if withdraw := promise.withdraw:
                    withdraw()
            raise
        finally:
            if self._sender:
                with self._drained:
                    self._drained.wait_for(lambda: not self._deferred)
                self._finished.put(None)
                self._sender.join()

    def _dispatch(self, items: list[Item]) -> Iterator[_Answer]:
        handlers = self._handlers
        for item_id, field, request in items:
            try:
                if field is None:
                    raise invalid("the item holds no known request")
                if self._deferred and self._is_full() and self._may_block(request):
                    raise error_for(Reason.SERVER_BUSY, "too much is waiting on this stream")
                reply = handlers[field](request)
            except Exception as error:
                field, reply = "error", _error_reply(error)
            if isinstance(reply, Promise):
                self._defer(item_id, field, request.ByteSize(), reply)
            else:
                yield item_id, field, reply

    def _write(self, answers: Iterable[_Answer]) -> None:
        """Send answers in as few messages as a client's default limit allows."""
        for run in runs(answers, lambda answer: answer[2].size, MAX_ITEM_BYTES):
            response = pb.StreamResponse()
            add = response.items.add
            for item_id, field, reply in run:
                item = add()
                item.id = item_id
                reply.write(getattr(item, field))
            with self._sending:
                self._send(response.SerializeToString())

    def _defer(self, item_id: int, field: str, request_size: int, promise: Promise[Reply]) -> None:
        def finish(_: object) -> None:
            try:
                answer = item_id, field, promise.result()
            except Exception as error:
                answer = item_id, "error", _error_reply(error)
            self._hold(promise, answer[2].size)
            self._finished.put((answer, promise))

        if promise in self._deferred:
            # A resend can be given the same promise, and each item needs an entry of its own.
            promise = then(promise, promise.result)
        if not self._sender:
            self._sender = threading.Thread(target=self._send_finished, name="envwire-sender")
            self._sender.start()
        self._hold(promise, request_size)
        promise.add_done_callback(finish)

    def _hold(self, promise: Promise[Reply], size: int) -> None:
        with self._counting:
            self._deferred[promise] = self._deferred.get(promise, 0) + size
            self._deferred_bytes += size

    def _is_full(self) -> bool:
        return (
            len(self._deferred) >= MAX_DEFERRED_ITEMS or self._deferred_bytes >= MAX_DEFERRED_BYTES
        )

    def _send_finished(self) -> None:
        while first := self._finished.get():
            batch = [first]
            if len(self._deferred) >= _CROWD:
                time.sleep(_GATHERING_SECONDS)
            while not self._finished.empty() and (more := self._finished.get()):
                batch.append(more)
            try:
                self._write(answer for answer, _ in batch)
            finally:
                with self._drained:
                    self._deferred_bytes -= sum(self._deferred.pop(promise) for _, promise in batch)
                    self._drained.notify()


def _error_reply(error: Exception) -> Reply:
    return WholeReply(for_caller(error))
