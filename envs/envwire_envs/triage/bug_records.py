"""Bugs as a bug file stores them."""

from typing import Any

import msgspec

from envwire_envs.failures import DataError
from envwire_envs.triage.bugs import PRIORITIES, Answer, Bug
from envwire_envs.triage.trackers.wording import tidy

MAX_BUG_BYTES = 1 << 20


def is_bug_record(record: Any) -> bool:
    return isinstance(record, dict) and "answer" in record and "priority" not in record


def read_bug(place: str, record: Any) -> Bug:
    try:
        return _parse_bug(record)
    except ValueError as error:
        raise DataError(f"{place}: {str(error).replace('$.', ''):.300}") from None


def _parse_bug(record: Any) -> Bug:
    if not isinstance(record, dict):
        raise ValueError("not a JSON object; write one bug on each line")
    record = _without_nulls(record)
    if type(record.get("id")) is int:
        record["id"] = str(record["id"])
    if isinstance(record.get("answer"), dict):
        record["answer"] = _without_nulls(record["answer"])
    bug = msgspec.convert(record, Bug)

    for name in Bug.__struct_fields__:
        try:
            msgspec.json.encode(getattr(bug, name))
        except UnicodeEncodeError:
            raise ValueError(f"`{name}` holds half of a Unicode surrogate pair") from None
    if len(msgspec.json.encode(bug)) > MAX_BUG_BYTES:
        raise ValueError(f"the bug is larger than {MAX_BUG_BYTES:,} bytes")
    for name, value in (("id", bug.id), ("title", bug.title)):
        if not value.strip():
            raise ValueError(f"`{name}` is empty")
    return msgspec.structs.replace(bug, answer=_as_typed(bug.answer))


def _without_nulls(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if value is not None}


def _as_typed(answer: Answer) -> Answer:
    """Write the names as a model would type them, so that equal names are graded as equal."""
    priority = answer.priority.strip().upper()
    if priority not in PRIORITIES:
        found = f'"{answer.priority:.40}"' if priority else "missing"
        raise ValueError(f"`answer.priority` is {found}; use P0, P1, P2 or P3")
    return Answer(
        priority=priority,
        labels=tuple(filter(None, map(tidy, answer.labels))),
        assigned_team=tidy(answer.assigned_team),
        milestone=tidy(answer.milestone),
    )
