"""Tells the labels that stand for a priority or a team from ordinary ones."""

import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache

from envwire_envs.triage.trackers.priorities import (
    LEVELS,
    PRIORITY_WORDS,
    SEVERITY_WORDS,
    readings,
)
from envwire_envs.triage.trackers.wording import words

_TEAM_PREFIXES = ("area", "component", "comp", "team", "module", "sig")
_NUMBERED = re.compile(r"p\d|(?:pri|prio|priority)\d")
_SEVERITY_LEVEL = re.compile(r"s(?:ev)?\d")


class Kind(Enum):
    ORDINARY = auto()
    PRIORITY = auto()
    LEVEL = auto()
    """A bare word such as HIGH or minor: the priority, where an export has no plainer one."""

    TEAM = auto()
    DROPPED = auto()


class Labels:
    """`chosen` may give the prefix of the labels that hold the priority or the team."""

    def __init__(self, chosen: Mapping[str, str], ignored: Iterable[str] = ()) -> None:
        self._priority = _prefixed([chosen["priority"]] if "priority" in chosen else [])
        self._team = _prefixed([chosen["team"]] if "team" in chosen else _TEAM_PREFIXES)
        self._is_priority_chosen = "priority" in chosen
        self._ignored = [pattern.lower() for pattern in ignored]
        self.sort = lru_cache(maxsize=16384)(self._sort)

    def _sort(self, label: str) -> tuple[Kind, str]:
        """Return the label's kind and what it says."""
        if any(fnmatchcase(label.lower(), pattern) for pattern in self._ignored):
            return Kind.DROPPED, label
        if found := self._priority.fullmatch(label):
            return Kind.PRIORITY, found[1]
        if found := self._team.fullmatch(label):
            return Kind.TEAM, found[1]
        kind = _kind(label)
        is_overruled = self._is_priority_chosen and kind is not Kind.ORDINARY
        return Kind.DROPPED if is_overruled else kind, label


def states_urgency(tag: str) -> bool:
    """Judge a tag in a title, where `Severity filter` is a topic."""
    first, _, rest = tag.lower().partition(" ")
    if first in SEVERITY_WORDS and rest.isalpha():
        return rest in LEVELS
    return _kind(tag) is not Kind.ORDINARY


def _kind(label: str) -> Kind:
    first, *others = words(label) or [""]
    is_level = not LEVELS.isdisjoint(readings(label))
    if first in SEVERITY_WORDS or _SEVERITY_LEVEL.fullmatch(first):
        # S3 alone is more often the storage service.
        return Kind.ORDINARY if first == "s3" and LEVELS.isdisjoint(others) else Kind.DROPPED
    if _NUMBERED.fullmatch(first) or (first == "p" and is_level):
        return Kind.PRIORITY
    if first in PRIORITY_WORDS and others:
        # `priority: someday` needs a mapping, but `priority-queue` is a topic.
        return Kind.PRIORITY if is_level or re.search(r"[:/=]", label) else Kind.ORDINARY
    if not is_level or any(map(str.isdigit, (first, *others))):
        return Kind.ORDINARY
    return Kind.PRIORITY if others and others[-1] in PRIORITY_WORDS else Kind.LEVEL


def _prefixed(prefixes: Iterable[str]) -> re.Pattern[str]:
    choices = "|".join(re.escape(p.strip(":/-_ ")) for p in prefixes if p) or "(?!)"
    return re.compile(rf"\W*(?:{choices})\s*[:/_-]+\s*(\S.*)", re.IGNORECASE)
