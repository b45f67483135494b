"""One session's episode: its start, its steps, each applied once, its copies and its end."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from time import perf_counter
from typing import Any, NoReturn, TypeVar
from zlib import crc32

import msgspec

from envwire._errors import EnvwireError, Reason, error_for, invalid
from envwire._wire import action_to_dict
from envwire.v1 import environment_pb2 as pb
from envwire.v1 import records_pb2
from envwire_envs import DataError, Episode, Observation, Unavailable
from envwire_envs.stepping import take_step
from envwire_service.catalogue import Hosted
from envwire_service.replies import Oversized, Reply, ResetReply, StepReply, WholeReply, to_json
from envwire_service.scheduling.eventual import Eventual, then
from envwire_service.scheduling.threads import WrittenOff
from envwire_service.sessions.history import History
from envwire_service.sessions.recording import Recording, TooLong
from envwire_service.sessions.resets import read_setup
from envwire_service.sessions.table import Session

_T = TypeVar("_T")
_log = logging.getLogger(__name__)

_ENDINGS = {
    Reason.SESSION_FINISHED: "the episode has ended; reset to start another",
    Reason.SESSION_CLOSED: "the session was closed; reset to start another",
    Reason.SESSION_EXPIRED: "the session was idle for longer than its TTL; reset to start another",
    Reason.SESSION_FAILED: "the environment failed earlier; discard the episode, unscored",
}


class Play(Session):
    """Callers take `turn` before any method."""

    __slots__ = (
        "__weakref__",
        "_episode",
        "_final_state",
        "_first",
        "_last_action",
        "_payload",
        "_request",
        "forks",
        "handed_out_at",
        "history",
        "hosted",
        "last_reply",
        "next_index",
        "on_time_out",
        "recording",
        "setup",
        "total_reward",
        "turn",
    )

    def __init__(
        self, hosted: Hosted, request: pb.ResetRequest, recording: Recording | None
    ) -> None:
        super().__init__(hosted.name, request.request_id)
        self.turn = hosted.new_turn()
        self.hosted = hosted
        self._request = request.SerializeToString()
        self.setup = read_setup(request, len(self._request), hosted)
        self._payload = _payload_field(request.encoding, hosted.environment.typed_as)
        self._episode: Episode | None = None
        self._first: Observation | None = None
        self._last_action = 0
        self._final_state = b""
        self.next_index = 0
        self.total_reward = 0.0
        self.last_reply: StepReply | None = None
        self.history: History | None = None
        self.handed_out_at: int | None = None
        """The steps that it had taken when a caller was given it. Until then it is no episode."""
        self.forks: dict[str, Any] | None = None
        """The Forks since the last step, by request id."""
        self.on_time_out: Callable[[], None] | None = None
        """Frees what the running call holds beside this session, should its thread be stuck."""
        self.recording = recording
        if recording:
            recording.begin(request, self.setup, hosted.environment.version)

    @property
    def request(self) -> pb.ResetRequest:
        """The Reset that it came from. Needs no turn."""
        return pb.ResetRequest.FromString(self._request)

    def start(self, ttl: float) -> Reply:
        """Answer the session's Reset, or a resend of it."""
        if self.next_index:
            raise error_for(Reason.CONFLICT, "the session of this request_id has taken steps")
        reply = self.describe(ttl)
        self.handed_out_at = 0
        return reply

    def describe(self, ttl: float) -> ResetReply:
        """Make the episode if it is not yet made, and give its latest observation."""
        if self.ending and not self.last_reply:
            raise error_for(Reason.ENVIRONMENT_UNAVAILABLE, "this Reset did not succeed; resend it")
        try:
            latest = self.last_reply or self._first_reply()
            return ResetReply(self.id, self.setup, self.hosted.environment.version, ttl, latest)
        except Unavailable as error:
            self._end(Reason.SESSION_FAILED)
            raise self._unavailable(error) from None
        except DataError as error:
            self._end(Reason.SESSION_FAILED)
            raise invalid(f"{self.environment}: {error}") from None
        except BaseException as error:
            self._fail(error)

    def step(self, request: pb.StepRequest) -> Eventual:
        action = request.json or self._other_action(request)
        if request.index != self.next_index and request.HasField("index"):
            return self._repeat(request.index, action)
        reply = self.apply(action)
        return self.once_stored(reply) if self.ending else reply

    def apply(self, action: str) -> StepReply:
        """Take the next step."""
        episode, meter = self.running(), self.hosted.meter
        started = perf_counter() if meter else 0.0
        try:
            observation = self._call(take_step, episode, action, self.setup.task.max_steps)
            reply = StepReply(self.next_index, observation, self._payload)
            if self.recording:
                self.recording.add(action, observation, reply)
        except Unavailable as error:
            raise self._unavailable(error) from None
        except BaseException as error:
            self._fail(error)
        if meter:
            meter.add_step(perf_counter() - started)

        assert self.history is not None
        self.history.add(action, reply)
        self._first = self.forks = None
        self.next_index += 1
        self.total_reward += reply.reward
        self._last_action, self.last_reply = hash(action), reply
        if reply.terminated or reply.truncated:
            self._finish(episode)
        return reply

    def state(self, _: pb.StateRequest) -> Eventual:
        finished = self.ending is Reason.SESSION_FINISHED
        own_state = self._final_state if finished else self._ask(_encode_state, self.running())
        request, last = self.request, self.last_reply
        reply = pb.StateResponse(
            episode_id=self.setup.episode_id,
            environment=self.environment,
            task=self.setup.task.id,
            step_count=self.next_index,
            total_reward=self.total_reward,
            terminated=bool(last and last.terminated),
            truncated=bool(last and last.truncated),
            group=request.group if request.HasField("group") else None,
            tags=request.tags,
            json=own_state.decode(),
        )
        if self._payload not in (None, "json"):
            reply.MergeFrom(pb.StateResponse(**{self._payload: msgspec.json.decode(own_state)}))
        try:
            return self.once_stored(WholeReply(reply))
        except Oversized as error:
            raise error_for(Reason.TOO_LARGE, f"{self.environment} {error}") from None

    def copy_into(self, other: "Play") -> bool:
        """Make a new session a copy of this one, if the environment has its own way to."""
        episode = self.running()
        if (twin := self._ask(episode.fork)) is None:
            return False
        assert self.history is not None
        twin.steps_taken, twin.episode_id = episode.steps_taken, other.setup.episode_id
        other._episode, other.history = twin, self.history.copy()
        other.next_index, other.total_reward = self.next_index, self.total_reward
        other._first, other.last_reply = copy(self._first), self.last_reply
        other._last_action = self._last_action
        if self.recording and other.recording:
            other.recording.inherit(self.recording)
        return True

    def hand_out(self, parent_episode_id: str) -> None:
        """Count a replayed or copied session as an episode from here on."""
        self.handed_out_at = self.next_index
        if self.recording and parent_episode_id:
            self.recording.descend_from(parent_episode_id, self.next_index)
        if self.ending:
            self._account()

    def close(self, unused: bool = False) -> None:
        """End the session if it is running, and free an expired one's episode."""
        if unused and self.handed_out_at == self.next_index and self._episode is not None:
            self.handed_out_at = None
        if self._episode is not None or not self.ending:
            self._end(self.ending or Reason.SESSION_CLOSED)

    def time_out(self) -> NoReturn:
        """End the session in place of the thread that is stuck in its episode."""
        episode, self._episode = self._episode, None
        if episode is not None:
            threading.Thread(target=_interrupt, args=(episode,), daemon=True).start()
        if self.on_time_out:
            self.on_time_out()
        _log.error("%s episode %r timed out", self.environment, self.setup.episode_id)
        self._end(Reason.SESSION_FAILED)
        raise self._failure("passed its deadline")

    def once_stored(self, reply: Reply) -> Eventual:
        """Hold back what tells of a recorded episode's end until the record is safe."""
        if not (self.recording and self.ending):
            return reply
        commit = self.recording.stored()
        return then(commit, lambda: commit.result() or reply)

    def running(self) -> Episode:
        if self.ending:
            self.close()
            raise error_for(self.ending, _ENDINGS[self.ending])
        assert self._episode is not None
        return self._episode

    def kept_bytes(self) -> int:
        last = self.last_reply
        return len(self._request) + len(self._final_state) + (last.size if last else 0)

    def _call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Call into the environment, under its deadline if it has one."""
        if not (watchdog := self.hosted.watchdog):
            return function(*arguments)
        episode = self._episode
        try:
            return watchdog.call(self, function, *arguments)
        except WrittenOff:
            if episode is not None:
                with suppress(Exception):
                    episode.close()
            raise

    def _ask(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Call into the environment for something that changes nothing."""
        try:
            return self._call(function, *arguments)
        except Unavailable as error:
            raise self._unavailable(error) from None
        except DataError as error:
            raise invalid(f"{self.environment}: {error}") from None
        except BaseException as error:
            self._fail(error)

    def _first_reply(self) -> StepReply:
        if self._first is not None:
            return StepReply(0, self._first, self._payload)
        self._episode = episode = self._call(self.hosted.environment.reset, self.setup)
        # Kept unencoded, as sessions share much of it.
        self._first = first = self._call(episode.start)
        reply = StepReply(0, first, self._payload)
        self.history = History(crc32(reply.text))
        if self.recording:
            self.recording.add_first(first, reply)
        return reply

    def _other_action(self, request: pb.StepRequest) -> str:
        """Read an action that is typed, or is the empty text that a model may well produce."""
        field = request.WhichOneof("action")
        if field == "json":
            return ""
        if field is None or field != self.hosted.environment.typed_as:
            problem = f"a {field} action" if field else "no action"
            raise invalid(f"{problem} was sent to a {self.environment} session")
        return to_json(action_to_dict(getattr(request, field))).decode()

    def _repeat(self, index: int, action: str) -> Eventual:
        if self.ending is not Reason.SESSION_FINISHED:
            self.running()
        last = self.last_reply
        if last is None or index != last.index:
            raise error_for(
                Reason.WRONG_INDEX,
                f"step {index} is out of order; the next is {self.next_index}",
                self.next_index,
            )
        if hash(action) != self._last_action:
            raise error_for(
                Reason.CONFLICT,
                f"step {index} was applied with another action; resend that one to get its reply",
            )
        return self.once_stored(last)

    def _finish(self, episode: Episode) -> None:
        try:
            self._final_state = self._call(_encode_state, episode)
        except WrittenOff:
            raise
        except BaseException:
            # The reward is sound, and is worth more than the state.
            _log.exception("%s episode %r gave no state", self.environment, self.setup.episode_id)
            self._final_state = b"{}"
        self._end(Reason.SESSION_FINISHED)

    def _unavailable(self, error: Unavailable) -> EnvwireError:
        return error_for(Reason.ENVIRONMENT_UNAVAILABLE, f"{self.environment}: {error}")

    def _fail(self, error: BaseException) -> NoReturn:
        if isinstance(error, WrittenOff):
            raise error
        _log.error("%s episode %r failed", self.environment, self.setup.episode_id, exc_info=error)
        self._end(Reason.SESSION_FAILED)
        # The exception's own text stays in the log: it may hold the answer, or a secret.
        is_ours = isinstance(error, Oversized | TooLong)
        raise self._failure(str(error) if is_ours else f"raised {type(error).__name__}") from None

    def _failure(self, problem: str) -> EnvwireError:
        return error_for(
            Reason.SESSION_FAILED,
            f"{self.environment} {problem}; see the server's log, and discard the episode unscored",
        )

    def _end(self, reason: Reason) -> None:
        episode, self._episode = self._episode, None
        try:
            if episode is not None:
                self._call(episode.close)
        except WrittenOff:
            raise
        except BaseException:
            _log.exception("%s episode %r did not close", self.environment, self.setup.episode_id)
        self._first = self.history = self.forks = None
        if reason is not Reason.SESSION_FINISHED:
            self.last_reply = None
        self.ending = reason
        if self.handed_out_at is not None:
            self._account()
        elif reason is not Reason.SESSION_FINISHED:
            self.recording = None

    def _account(self) -> None:
        """Tell the meter and the recorder how the episode ended."""
        if last := self.last_reply:
            outcome = (
                records_pb2.OUTCOME_TERMINATED if last.terminated else records_pb2.OUTCOME_TRUNCATED
            )
        elif self.ending is Reason.SESSION_FAILED:
            outcome = records_pb2.OUTCOME_FAILED
        else:
            outcome = records_pb2.OUTCOME_ABANDONED
        if meter := self.hosted.meter:
            meter.add_episode(outcome, self.total_reward)
        if self.recording:
            self.recording.end(outcome, self.total_reward)


def _encode_state(episode: Episode) -> bytes:
    return to_json(episode.state())


def _interrupt(episode: Episode) -> None:
    try:
        episode.interrupt()
    except Exception:
        _log.exception("an episode could not be interrupted")


def _payload_field(encoding: int, typed_as: str | None) -> str | None:
    if encoding == pb.ENCODING_TEXT:
        return None
    return typed_as if typed_as and encoding != pb.ENCODING_JSON else "json"
