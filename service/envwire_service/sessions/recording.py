"""Writes down episodes as they are played, and sees each one into the recorder."""

import logging
import threading
import time
from typing import Protocol

import grpc

from envwire._errors import EnvwireError, Reason, error_for
from envwire.v1 import environment_pb2 as pb
from envwire.v1 import records_pb2
from envwire_envs import Observation, Setup
from envwire_service.replies import StepReply, to_json
from envwire_service.scheduling.promise import Promise

MAX_RECORD_BYTES = 64 << 20
# With this much waiting for the database to come back, no further recorded episode starts.
MAX_BACKLOG_EPISODES = 1024
MAX_BACKLOG_BYTES = 256 << 20

_RETRY_SECONDS = 1.0
_log = logging.getLogger(__name__)


class Store(Protocol):
    """What the server needs of a recorder."""

    @property
    def queue_depth(self) -> int: ...
    @property
    def shareable(self) -> bool: ...
    def commit(self, episode: records_pb2.RecordedEpisode) -> Promise[None]: ...
    def check_unused(self, episode_id: str) -> Promise[None]: ...
    def rpc_handler(self) -> grpc.GenericRpcHandler: ...
    def close(self) -> None: ...


class TooLong(ValueError):
    def __init__(self) -> None:
        limit = MAX_RECORD_BYTES >> 20
        super().__init__(f"made an episode that is over the recorder's limit of {limit} MiB")


class Recording:
    """One episode's record, until it is stored."""

    __slots__ = ("_commit", "_record", "_recordings", "size")

    def __init__(self, recordings: "Recordings") -> None:
        self._recordings = recordings
        self._record: records_pb2.RecordedEpisode | None = records_pb2.RecordedEpisode()
        self._commit: Promise[None] | None = None
        self.size = 0

    def begin(self, request: pb.ResetRequest, setup: Setup, version: str) -> None:
        record = self._open()
        record.episode_id = setup.episode_id
        record.environment = request.environment
        record.environment_version = version
        record.task = setup.task.id
        record.seed = setup.seed
        record.options_json = request.options_json
        record.started_at = time.time()
        if request.HasField("group"):
            record.group_id, record.group_size = request.group.id, request.group.size
        if request.tags:
            record.tags.update(request.tags)

    def add_first(self, observation: Observation, reply: StepReply) -> None:
        self._write(self._open().first_observation, observation, reply)

    def add(self, action: str, observation: Observation, reply: StepReply) -> None:
        steps = self._open().steps
        step = steps.add(action=action, reward=reply.reward)
        self._write(step.observation, observation, reply)
        self.size += len(action) if action.isascii() else len(action.encode())
        if self.size > MAX_RECORD_BYTES:
            del steps[-1]
            raise TooLong

    def inherit(self, parent: "Recording") -> None:
        ours, theirs = self._open(), parent._open()
        ours.first_observation.CopyFrom(theirs.first_observation)
        ours.steps.extend(theirs.steps)
        self.size = parent.size

    def descend_from(self, episode_id: str, steps: int) -> None:
        record = self._open()
        record.parent_episode_id, record.inherited_steps = episode_id, steps

    def end(self, outcome: records_pb2.Outcome, reward: float) -> None:
        record = self._open()
        record.outcome, record.reward, record.ended_at = outcome, reward, time.time()
        self._send(record)

    def stored(self) -> Promise[None]:
        """Return the ended episode's commit, or a new one if that failed for now."""
        with self._recordings.lock:
            commit, record = self._commit, self._record
            assert commit is not None
            if record is not None and commit.done() and _may_succeed_later(commit):
                return self._send(record)
            return commit

    def _open(self) -> records_pb2.RecordedEpisode:
        assert self._record is not None
        return self._record

    def _write(
        self, recorded: records_pb2.RecordedObservation, observation: Observation, reply: StepReply
    ) -> None:
        data = reply.json or (b"" if observation.data is None else to_json(observation.data))
        recorded.text, recorded.json = reply.text, data  # type: ignore[assignment]
        self.size += len(reply.text) + len(data)

    def _send(self, record: records_pb2.RecordedEpisode) -> Promise[None]:
        self._commit = commit = self._recordings.store.commit(record)
        commit.add_done_callback(self._on_commit)
        return commit

    def _on_commit(self, commit: Promise[None]) -> None:
        if _may_succeed_later(commit) and self._record is not None:
            self._recordings.hold(self)
            return
        if (error := commit.exception()) and (record := self._record):
            _log.error("episode %r was not recorded: %s", record.episode_id, error)
        self._record = None
        self._recordings.let_go(self)


class Recordings:
    """Keeps the records that could not be stored, and tries them again until they are."""

    def __init__(self, store: Store, record_all: bool) -> None:
        self.store = store
        self.record_all = record_all
        self.lock = threading.RLock()
        self._backlog: set[Recording] = set()
        self._backlog_bytes = 0
        self._retry_at = 0.0

    @property
    def depth(self) -> int:
        return self.store.queue_depth + len(self._backlog)

    def start(self) -> Recording:
        if len(self._backlog) >= MAX_BACKLOG_EPISODES or self._backlog_bytes >= MAX_BACKLOG_BYTES:
            raise error_for(
                Reason.RECORDER_UNAVAILABLE,
                f"{len(self._backlog):,} episodes are waiting for the recorder's database",
            )
        return Recording(self)

    def hold(self, recording: Recording) -> None:
        with self.lock:
            if recording not in self._backlog:
                self._backlog.add(recording)
                self._backlog_bytes += recording.size

    def let_go(self, recording: Recording) -> None:
        with self.lock:
            if recording in self._backlog:
                self._backlog.remove(recording)
                self._backlog_bytes -= recording.size

    def retry_if_due(self) -> None:
        if self._backlog and time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._retry()

    def close(self) -> None:
        self._retry()
        self.store.close()
        if self._backlog:
            _log.error("%d episodes could not be recorded before stopping", len(self._backlog))

    def _retry(self) -> None:
        with self.lock:
            backlog = list(self._backlog)
        for recording in backlog:
            recording.stored()


def _may_succeed_later(commit: Promise[None]) -> bool:
    error = commit.exception()
    return isinstance(error, EnvwireError) and error.retryable
