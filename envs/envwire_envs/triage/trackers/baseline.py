"""What a policy earns by giving one answer to every bug."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from random import Random

from msgspec.structs import replace

from envwire_envs.triage.bugs import PRIORITIES, Answer
from envwire_envs.triage.grading import grade

_SAMPLE = 1000
_CANDIDATES = 3


class Answers:
    """Counts answers, and keeps a fair sample of each priority's."""

    def __init__(self) -> None:
        self.priorities: Counter[str] = Counter()
        self.with_part: Counter[str] = Counter()
        self.values: defaultdict[str, set[str]] = defaultdict(set)
        self._samples: defaultdict[str, list[Answer]] = defaultdict(list)
        self._random = Random(0)

    def add(self, answer: Answer) -> None:
        self.priorities[answer.priority] += 1
        for part in Answer.__struct_fields__:
            if value := getattr(answer, part):
                self.with_part[part] += 1
                self.values[part].update(value if part == "labels" else [value])
        sample = self._samples[answer.priority]
        if len(sample) < _SAMPLE:
            sample.append(answer)
        elif (slot := self._random.randrange(self.priorities[answer.priority])) < _SAMPLE:
            sample[slot] = answer

    def best_constant(self, task_id: str, even: bool) -> float:
        """Search one part at a time, among its commonest values, for the best answer to submit."""
        shares: defaultdict[Answer, float] = defaultdict(float)
        for priority, sample in self._samples.items():
            natural = self.priorities[priority] / self.priorities.total()
            for answer in sample:
                shares[answer] += (1 / len(self._samples) if even else natural) / len(sample)

        def commonest(part: str) -> list[str]:
            counts: defaultdict[str, float] = defaultdict(float)
            for answer, share in shares.items():
                for value in answer.labels if part == "labels" else [getattr(answer, part)]:
                    counts[value] += share
            return sorted(filter(None, counts), key=lambda v: (-counts[v], v))[:_CANDIDATES]

        def best_of(guesses: Iterable[Answer]) -> tuple[float, Answer]:
            scored = (
                (
                    sum(
                        s * grade(task_id, answer, guess, 0).reward for answer, s in shares.items()
                    ),
                    guess,
                )
                for guess in guesses
            )
            return max(scored, key=lambda pair: pair[0])

        reward, best = best_of(Answer(priority) for priority in PRIORITIES)
        if task_id == "easy":
            return reward
        labels = tuple(commonest("labels"))
        _, best = best_of(replace(best, labels=labels[:n]) for n in range(len(labels) + 1))
        for part in ("assigned_team", "milestone"):
            _, best = best_of(replace(best, **{part: value}) for value in commonest(part) or [""])
        return best_of(replace(best, priority=priority) for priority in PRIORITIES)[0]
