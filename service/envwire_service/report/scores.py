"""Sums up episodes by task. One that did not reach its end has no score, and is counted apart."""

import math
import statistics
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from envwire import RecordedEpisode

MAX_TASKS = 10_000
OTHER_TASKS = "(other tasks)"

# Beyond this a reward's square overflows, and only a broken environment pays so much.
MAX_REWARD = 1e100
# The 97.5th percentile of Student's t, where the expansion below is too coarse.
_T_BY_FREEDOM = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365}
_Z = 1.959964


class Estimate(NamedTuple):
    """A mean, and half the width of its 95% confidence interval if the values vary."""

    mean: float
    margin: float | None

    def __str__(self) -> str:
        return figure(self.mean) + ("" if self.margin is None else f" ± {figure(self.margin)}")


@dataclass(slots=True)
class Scores:
    """Holds 8 bytes for each reward, and 16 more if it has a baseline's to compare with."""

    rewards: "array[float]" = field(default_factory=lambda: array("d"))
    baselines: "array[float]" = field(default_factory=lambda: array("d"))
    gains: "array[float]" = field(default_factory=lambda: array("d"))
    steps: int = 0
    truncated: int = 0
    unscored: int = 0

    def add(self, episode: RecordedEpisode, baseline: float | None = None) -> None:
        if not is_scored(episode):
            self.unscored += 1
            return
        self.rewards.append(episode.reward)
        self.steps += len(episode.steps)
        self.truncated += episode.outcome == "truncated"
        if baseline is not None:
            self.baselines.append(baseline)
            self.gains.append(episode.reward - baseline)


@dataclass(slots=True)
class Scoreboard:
    """The scores of one version of one environment."""

    overall: Scores = field(default_factory=Scores)
    tasks: dict[str, Scores] = field(default_factory=dict)

    def add(self, episode: RecordedEpisode, baseline: float | None = None) -> None:
        has_room = episode.task in self.tasks or len(self.tasks) < MAX_TASKS
        task = episode.task if has_room else OTHER_TASKS
        if task not in self.tasks:
            self.tasks[task] = Scores()
        self.tasks[task].add(episode, baseline)
        self.overall.add(episode, baseline)


def is_scored(episode: RecordedEpisode) -> bool:
    return episode.outcome in ("terminated", "truncated") and abs(episode.reward) < MAX_REWARD


def estimate(values: Sequence[float]) -> Estimate | None:
    if not values:
        return None
    if min(values) == max(values):
        # Twenty zeros do not prove a mean of 0 ± 0.
        return Estimate(values[0], None)
    mean, freedom = statistics.fmean(values), len(values) - 1
    variance = math.fsum((value - mean) ** 2 for value in values) / freedom
    return Estimate(mean, _student_t(freedom) * math.sqrt(variance / len(values)))


def figure(value: float) -> str:
    return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 1e6 else f"{value:.2g}"


def _student_t(freedom: int) -> float:
    """Expand about the normal's percentile (Cornish and Fisher), to within 0.1%."""
    first, second = (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    expansion = _Z + first / freedom + second / freedom**2 + third / freedom**3
    return _T_BY_FREEDOM.get(freedom, expansion)
