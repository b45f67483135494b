"""All that the sync and asyncio clients do, apart from waiting."""

import copy
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, NoReturn, Self, TypeVar

from envwire._calls import Call
from envwire._errors import Reason, error_for, invalid
from envwire._history import History, checksum
from envwire._link import Link
from envwire._records import RecordedEpisode
from envwire._requests import (
    Action,
    ResetSettings,
    SessionSettings,
    action_field,
    batch_seeds,
    group_field,
    reset_fields,
)
from envwire._results import Observation, StepResult, read_observation
from envwire.v1 import environment_pb2 as pb

DEFAULT_TARGET = "127.0.0.1:50051"
DEFAULT_TIMEOUT = 300.0
DEFAULT_CONNECT_TIMEOUT = 15.0


class BaseEpisode:
    """One episode. It is kept alive while this object is, and closed when this object is dropped.

    Attributes:
        id: The episode's name in logs and records.
        seed: With `task` and `environment_version`, reproduces the episode. Hide it from policies.
        observation: The latest one.
        total_reward: The sum of the rewards so far.
    """

    def __init__(
        self, client: Any, session_id: str, episode_id: str, history: History, latest: Observation
    ) -> None:
        self._client = client
        self._link: Link = client._link
        self._session_id = session_id
        self._history = history
        self._stepping = threading.Lock()
        self._action: Any = None
        self.id = episode_id
        self.task = history.task
        self.seed = history.seed
        self.environment_version = history.environment_version
        self.max_steps = 0
        self.observation = latest
        self.step_count = len(history.steps)
        self.total_reward = 0.0
        self.done = False

    def __repr__(self) -> str:
        return f"<Episode {self.id} task={self.task} steps={self.step_count} done={self.done}>"

    def __del__(self) -> None:
        self._link.abandon(self._session_id)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an episode cannot be copied or pickled; share its client between threads")

    def _abandon(self) -> None:
        """Close without waiting, as a step that is running would make us."""
        self.done = True
        self._link.abandon(self._session_id)

    def _begin_step(self, action: Action) -> Call:
        """Prepare a step. The caller releases `_stepping` once it has stopped waiting."""
        field, value = action_field(action)
        if not self._stepping.acquire(False):
            raise error_for(Reason.CONFLICT, "this episode is in a step; wait for its result")
        self._action = value
        try:
            return self._link.prepare(
                "step", {"session_id": self._session_id, "index": self.step_count, field: value}
            )
        except BaseException:
            self._stepping.release()
            raise

    def _end_step(self, reply: pb.StepResponse) -> StepResult:
        self.observation = observation = read_observation(reply.observation)
        result = StepResult(observation, reply.reward, reply.terminated, reply.truncated)
        self._history.steps.append((self._action, checksum(observation.text), result.reward))
        self.step_count += 1
        self.total_reward += result.reward
        if result.terminated or result.truncated:
            self.done = True
            self._link.drop(self._session_id)
        return result

    @contextmanager
    def _fork_call(self, count: int, group: tuple[str, int] | None) -> Iterator[Call]:
        """Prepare a fork. The episode takes no step until the block ends."""
        fields = {"session_id": self._session_id, "count": count, "index": self.step_count}
        if not self._stepping.acquire(False):
            raise error_for(Reason.CONFLICT, "this episode is in a step; wait for its result")
        try:
            yield self._link.prepare("fork", fields | {"group": group and group_field(group)})
        finally:
            self._stepping.release()

    def _end_fork(self, reply: pb.ForkResponse) -> list[Self]:
        forks = []
        for each in reply.copies:
            history, latest = self._history.prefix(), copy.deepcopy(self.observation)
            fork = type(self)(self._client, each.session_id, each.episode_id, history, latest)
            fork.max_steps, fork.total_reward = self.max_steps, self.total_reward
            forks.append(fork)
        return forks

    def _state_call(self) -> Call:
        return self._link.prepare("state", {"session_id": self._session_id})

    def _close_calls(self) -> list[Call]:
        if self.done or self._link.closing:
            return []
        self.done = True
        return [self._link.prepare_close(self._session_id)]


_E = TypeVar("_E", bound=BaseEpisode)


class BaseClient(Generic[_E]):
    _episode_class: type[_E]

    def __init__(self, link: Link) -> None:
        self._link = link
        weakref.finalize(self, setattr, link, "orphaned", True).atexit = False

    def _reset_call(
        self,
        environment: str,
        seed: int | None,
        episode_id: str | None,
        previous: BaseEpisode | None,
        settings: ResetSettings,
    ) -> Call:
        fields = reset_fields(environment, seed, episode_id, **settings)
        if previous and not previous.done:
            fields["previous_session_id"] = previous._session_id
        call = self._link.prepare("reset", fields)
        call.context = fields
        return call

    def _end_reset(self, call: Call, previous: BaseEpisode | None = None) -> _E:
        reply: pb.ResetResponse = call.result()
        if previous:
            previous.done = True
            previous._link.drop(previous._session_id)
        first = read_observation(reply.observation)
        history = History(
            call.context["environment"],
            reply.environment_version,
            reply.task,
            reply.seed if reply.HasField("seed") else None,
            call.context.get("options_json", ""),
            checksum(first.text),
            [],
        )
        return self._episode(reply, history, first)

    def _reset_calls(
        self,
        environment: str,
        count: int | None,
        seeds: Iterable[int] | None,
        settings: ResetSettings,
    ) -> list[Call]:
        return [
            self._reset_call(environment, seed, None, None, settings)
            for seed in batch_seeds(count, seeds)
        ]

    def _undo_resets(self, calls: list[Call]) -> list[Call]:
        """If any Reset failed, prepare to close the sessions that the others opened."""
        if not any(call.error for call in calls):
            return []
        return [
            self._link.prepare_close(call.reply.session_id, unused=True)
            for call in calls
            if call.reply
        ]

    def _end_resets(self, calls: list[Call]) -> list[_E]:
        for call in calls:
            call.result()
        return [self._end_reset(call) for call in calls]

    def _replay_call(
        self,
        original: BaseEpisode | RecordedEpisode,
        steps: int | None,
        check_text: bool,
        episode_id: str | None,
        settings: SessionSettings,
    ) -> Call:
        if isinstance(original, BaseEpisode):
            history = original._history.prefix(steps)
        elif isinstance(original, RecordedEpisode):
            history = History.of_record(original).prefix(steps)
        else:
            raise invalid(f"replay takes an episode or a record, not a {type(original).__name__}")
        call = self._link.prepare("replay", history.replay_fields(check_text, episode_id, settings))
        call.context = history
        return call

    def _end_replay(self, call: Call) -> _E:
        reply: pb.ReplayResponse = call.result()
        episode = self._episode(
            reply.session, call.context, read_observation(reply.session.observation)
        )
        episode.total_reward = reply.total_reward
        if reply.terminated or reply.truncated:
            episode.done = True
            self._link.drop(episode._session_id)
        return episode

    def _episode(self, reply: pb.ResetResponse, history: History, latest: Observation) -> _E:
        episode = self._episode_class(self, reply.session_id, reply.episode_id, history, latest)
        episode.max_steps = reply.max_steps
        return episode

    @contextmanager
    def _step_calls(
        self, episodes: Sequence[_E], actions: Sequence[Action]
    ) -> Iterator[list[Call]]:
        if len(episodes) != len(actions):
            raise invalid(f"{len(episodes)} episodes were given {len(actions)} actions")
        with ExitStack() as stack:
            calls = []
            for episode, action in zip(episodes, actions, strict=True):
                if episode._link is not self._link:
                    raise invalid(f"episode {episode.id} belongs to another client")
                calls.append(episode._begin_step(action))
                stack.callback(episode._stepping.release)
            yield calls

    def _end_steps(
        self, episodes: Sequence[_E], calls: list[Call], return_exceptions: bool
    ) -> list[Any]:
        errors = [] if return_exceptions else [call.error for call in calls if call.error]
        if errors and all(error.retryable for error in errors):
            # No episode advances, so that the same call again collects what was applied.
            raise errors[0]
        results = [
            call.error or episode._end_step(call.reply)
            for episode, call in zip(episodes, calls, strict=True)
        ]
        if errors:
            raise next(error for error in errors if not error.retryable)
        return results

    def _tasks_call(self, environment: str, page_token: str) -> Call:
        return self._link.prepare(
            "list_tasks", {"environment": environment, "page_size": 1000, "page_token": page_token}
        )
