"""The bounds on requests."""

import json
import math
from collections.abc import Sized

from envwire._errors import Reason, error_for, invalid

MAX_ID_CHARACTERS = 256
MAX_ITEMS = 10_000
MAX_PAGE = 1000
_DEFAULT_PAGE = 100


def quoted(text: str) -> str:
    return json.dumps(text[:MAX_ID_CHARACTERS], ensure_ascii=False)


def check_id(field: str, value: str, *, required: bool = False) -> None:
    if required and not value:
        raise invalid(f"{field} is empty; give 1 to {MAX_ID_CHARACTERS} characters")
    if len(value) > MAX_ID_CHARACTERS:
        raise invalid(f"{field} has {len(value):,} characters; the limit is {MAX_ID_CHARACTERS}")


def check_count(name: str, items: Sized, limit: int = MAX_ITEMS) -> None:
    if len(items) > limit:
        raise error_for(Reason.TOO_LARGE, f"there are over {limit:,} {name}; send fewer at a time")


def check_reward(reward: float, owner: str) -> None:
    if not math.isfinite(reward):
        raise invalid(f"the reward for {quoted(owner)} is {reward}; give a finite number")


def page_size(asked: int) -> int:
    return min(asked or _DEFAULT_PAGE, MAX_PAGE)
