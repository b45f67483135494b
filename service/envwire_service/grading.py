"""The Grade request: the code environment's grader, with no session."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, runtime_checkable

from envwire._errors import Reason, error_for, invalid
from envwire.v1.code_pb2 import GradeRequest, GradeResponse
from envwire_envs import DataError, Unavailable
from envwire_service.catalogue import MAX_THREADS_PER_ENVIRONMENT, Catalogue
from envwire_service.faults import stopping
from envwire_service.replies import Reply, WholeReply
from envwire_service.scheduling.eventual import settle
from envwire_service.scheduling.promise import Promise

MAX_WAITING = 4096


@runtime_checkable
class _Grader(Protocol):
    def grade(self, request: GradeRequest) -> GradeResponse: ...


class Grading:
    """Has threads of its own, so that a backlog of grades does not hold up Resets."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.unfinished: set[Future[Reply]] = set()
        self._pool = ThreadPoolExecutor(MAX_THREADS_PER_ENVIRONMENT, "envwire-grade")

    def submit(self, request: GradeRequest) -> Promise[Reply]:
        grader = self._catalogue.find("code").environment
        if not isinstance(grader, _Grader):
            raise error_for(
                Reason.UNKNOWN_ENVIRONMENT, "this server's code environment cannot grade"
            )
        if len(self.unfinished) >= MAX_WAITING:
            raise error_for(Reason.SERVER_BUSY, f"{MAX_WAITING:,} grades are waiting")
        try:
            future = self._pool.submit(self._grade, grader, request)
        except RuntimeError:
            raise stopping() from None
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)
        promise: Promise[Reply] = Promise()
        promise.withdraw = future.cancel
        future.add_done_callback(lambda done: settle(promise, done.result))
        return promise

    def cancel_waiting(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._pool.shutdown()

    def _grade(self, grader: _Grader, request: GradeRequest) -> Reply:
        try:
            return WholeReply(grader.grade(request))
        except DataError as error:
            raise invalid(str(error)) from None
        except Unavailable as error:
            raise error_for(Reason.ENVIRONMENT_UNAVAILABLE, f"code: {error}") from None
