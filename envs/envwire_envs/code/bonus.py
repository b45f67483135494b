"""The small reward for trying code out before submitting it."""

import math
from dataclasses import dataclass

from envwire_envs.defaults import TOOL_CALL_BONUS
from envwire_envs.failures import DataError

MAX_CALLS = 4


@dataclass(frozen=True, slots=True)
class ToolCallBonus:
    per_call: float = TOOL_CALL_BONUS
    max_calls: int = MAX_CALLS

    def __post_init__(self) -> None:
        if not (0 <= self.per_call < math.inf and self.max_calls >= 0):
            raise DataError(
                f"the tool-call bonus is {self.per_call} for {self.max_calls} calls;"
                " both must be 0 or more"
            )

    def earned_by(self, calls: int) -> float:
        return self.per_call * min(calls, self.max_calls)
