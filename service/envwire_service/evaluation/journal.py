"""The file to which episodes are added as they finish, and from which a later run carries on."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from envwire import Observation, RecordedEpisode, RecordedStep
from envwire._records import Outcome
from envwire_envs import DataError
from envwire_service.evaluation.plan import Plan
from envwire_service.evaluation.playing import Notes, Policy, ungrouped_episode
from envwire_service.report.scores import is_scored

MAX_LINE_BYTES = 256 << 20

_LINE_START = b'{"episode_id":'
_ADVICE = "name another file with --output"


class _Observation(msgspec.Struct):
    text: str
    data: dict[str, Any]

    def restore(self) -> Observation:
        return Observation(self.text, msgspec.json.encode(self.data).decode())


class _Step(msgspec.Struct):
    action: str
    observation: _Observation
    reward: float


class _Line(msgspec.Struct):
    """The stored format, with the fields of Notes after these."""

    episode_id: str
    environment: str
    environment_version: str
    task: str
    seed: int
    options_json: str
    tags: dict[str, str]
    first_observation: _Observation
    steps: list[_Step]
    reward: float | None
    outcome: Outcome
    started_at: float
    ended_at: float

    def restore(self) -> RecordedEpisode:
        fields = msgspec.structs.asdict(self)
        fields["first_observation"] = self.first_observation.restore()
        fields["reward"] = math.nan if self.reward is None else self.reward
        fields["steps"] = [
            RecordedStep(step.action, step.observation.restore(), step.reward)
            for step in self.steps
        ]
        return ungrouped_episode(**fields)


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, plan: Plan, policy: Policy) -> Iterator[tuple[RecordedEpisode, Notes]]:
        """Yield what earlier runs played, and refuse what would not be comparable."""
        with self._open() as file:
            file.seek(0)
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                place = f"{self._path}, line {number}"
                if len(line) == MAX_LINE_BYTES:
                    raise DataError(f"{place}: longer than {MAX_LINE_BYTES >> 20} MiB; {_ADVICE}")
                try:
                    episode = msgspec.json.decode(line, type=_Line).restore()
                    notes = msgspec.json.decode(line, type=Notes)
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                    if not isinstance(error, msgspec.ValidationError) and _was_cut_short(line):
                        file.truncate(file.tell() - len(line))
                        return
                    raise DataError(f"{place}: not an episode ({error}); {_ADVICE}") from None
                _check_same_run(episode, plan, policy, place)
                if not line.endswith(b"\n"):
                    file.write(b"\n")
                yield episode, notes

    def add(self, episode: RecordedEpisode, notes: Notes) -> None:
        line = msgspec.convert(episode, _Line, from_attributes=True)
        # So that nobody's average takes an outage for a zero.
        line.reward = episode.reward if is_scored(episode) else None
        fields = msgspec.structs.asdict(line) | msgspec.to_builtins(notes)
        with self._open() as file:
            file.write(msgspec.json.encode(fields) + b"\n")

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            with self._path.open("a+b") as file:
                yield file
        except OSError as error:
            raise DataError(f"{self._path}: {error.strerror or error}") from None


def _was_cut_short(line: bytes) -> bool:
    """Whether this is the start of a line of ours, left by a run that was killed as it wrote."""
    return not line.endswith(b"\n") and _LINE_START.startswith(line[: len(_LINE_START)])


def _check_same_run(episode: RecordedEpisode, plan: Plan, policy: Policy, place: str) -> None:
    for what, then, now in (
        ("environment", episode.environment, plan.environment.name),
        ("version", episode.environment_version, plan.environment.version),
        ("options", episode.options_json, plan.options_json),
        ("policy", episode.tags.get("policy"), policy.name),
        ("settings", episode.tags.get("settings", ""), policy.settings),
    ):
        if then != now:
            raise DataError(
                f"{place}: played with {what} {then or 'none':.200},"
                f" not {now or 'none':.200}; {_ADVICE}"
            )
