"""Reads priorities from columns and labels, and finds the scale that they are on."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from envwire_envs.triage.bugs import PRIORITIES
from envwire_envs.triage.trackers.wording import word_set, words

SKIP = "skip"

PRIORITY_WORDS = word_set("priority prio pri priorität prioridad priorité prioridade priorytet")
SEVERITY_WORDS = word_set("severity sev schweregrad severidad sévérité criticité severidade")

_UNSET = word_set(
    "none null nan na unset notset unspecified undefined undecided unknown unprioritized"
    " unprioritised notprioritized no needs notevaluated tbd triage needstriage untriaged"
) | {""}
_NUMBER = re.compile(r"p?(\d)")
_SPELLING = re.compile(r"(?<=\d)\.0+$|pri(?:o|ority)?(?=\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Scale:
    name: str
    levels: Mapping[str, str]

    def rank(self, value: str) -> str | None:
        return next(filter(None, map(self.levels.get, readings(value))), None)


def _scale(name: str, *levels: str) -> Scale:
    pairs = zip(PRIORITIES, levels, strict=True)
    return Scale(name, {word: priority for priority, level in pairs for word in level.split()})


_SCALES = (
    _scale(
        "Highest to Lowest",
        "urgent critical highest",
        "high important",
        "medium normal",
        "low lowest trivial",
    ),
    _scale("Blocker to Trivial", "blocker", "critical", "major", "minor trivial"),
    _scale("P0 to P4", "p0", "p1", "p2", "p3 p4"),
    _scale("P1 to P5", "p1", "p2", "p3", "p4 p5"),
)
LEVELS = frozenset(word for scale in _SCALES for word in scale.levels)


@lru_cache(maxsize=4096)
def readings(value: str) -> tuple[str, ...]:
    """Give the levels that a value may name: `2 - High priority` is `p2` or `high`."""
    parts = words(_SPELLING.sub(" ", value))
    parts = [part for part in parts if part not in (*PRIORITY_WORDS, "p")]
    numbers = [f"p{found[1]}" for found in map(_NUMBER.fullmatch, parts) if found]
    name = "".join(part for part in parts if not _NUMBER.fullmatch(part))
    if not parts or len(numbers) > 1 or re.match(r"-\d", value):
        return (value.rstrip("-?\u2013\u2014 "),)
    return (*numbers, name) if name else (*numbers,)


def is_unset(value: str) -> bool:
    return readings(value)[-1] in _UNSET


def fitting_scales(values: Collection[str], tracker: str) -> list[Scale]:
    """List the scales that hold every value, likeliest first."""
    scales = (_SCALES[-1], *_SCALES[:-1]) if tracker == "Bugzilla" else _SCALES
    fitting = [scale for scale in scales if all(map(scale.rank, values))]
    # `P2 - High` says which of the numbered scales it is on.
    by_name = {value: _SCALES[0].rank(value) for value in values if len(readings(value)) > 1}
    return sorted(fitting, key=lambda scale: -sum(scale.rank(v) == p for v, p in by_name.items()))


def nearest_scale(counts: Mapping[str, int]) -> Scale:
    return max(_SCALES, key=lambda scale: sum(n for v, n in counts.items() if scale.rank(v)))


@dataclass(frozen=True)
class Ranking:
    """What each of an export's values became, and why."""

    priorities: Mapping[str, str]
    scale: Scale | None
    """None if the user mapped every value."""

    rival: Scale | None
    """Another scale that holds the values and ranks them differently."""


def rank(values: Collection[str], tracker: str, chosen: Mapping[str, str]) -> Ranking | None:
    """Map the values, with the user's `chosen` ones first, or give None if no scale holds them."""
    by_reading = {readings(value): priority for value, priority in chosen.items()}
    mapped = {v: by_reading[readings(v)] for v in values if readings(v) in by_reading}
    rest = [value for value in values if value not in mapped]
    if not rest:
        return Ranking(mapped, None, None)
    # A mapped value still tells the scale: beside Blocker, Critical is second.
    if not (scales := fitting_scales(values, tracker) or fitting_scales(rest, tracker)):
        return None
    scale, *others = scales
    rival = next((s for s in others if any(s.rank(v) != scale.rank(v) for v in rest)), None)
    return Ranking(mapped | {v: str(scale.rank(v)) for v in rest}, scale, rival)
