"""What Replay needs of an episode: how it began, and what each action did."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self
from zlib import crc32

from envwire._errors import invalid
from envwire._records import RecordedEpisode
from envwire._requests import SessionSettings, reset_fields
from envwire._wire import action_to_dict


@dataclass(slots=True)
class History:
    environment: str
    environment_version: str
    task: str
    seed: int | None
    options_json: str | bytes
    first_text_crc32: int
    steps: list[tuple[Any, int, float]]
    """Each action as JSON or a typed message, the checksum of its text, and its reward."""

    @classmethod
    def of_record(cls, record: RecordedEpisode) -> Self:
        return cls(
            record.environment,
            record.environment_version,
            record.task,
            record.seed,
            record.options_json,
            checksum(record.first_observation.text),
            [(step.action, checksum(step.observation.text), step.reward) for step in record.steps],
        )

    def prefix(self, steps: int | None = None) -> Self:
        if steps is not None and not (isinstance(steps, int) and 0 <= steps <= len(self.steps)):
            raise invalid(f"cannot replay {steps!r} steps; the episode has {len(self.steps)}")
        return replace(self, steps=self.steps[:steps])

    def replay_fields(
        self, check_text: bool, episode_id: str | None, settings: SessionSettings
    ) -> dict[str, Any]:
        reset = reset_fields(self.environment, self.seed, episode_id, task=self.task, **settings)
        return {
            "reset": reset | {"options_json": self.options_json},
            "environment_version": self.environment_version,
            "first_text_crc32": self.first_text_crc32 if check_text else None,
            "steps": [
                {
                    "action": _as_json(action),
                    "text_crc32": text_crc32 if check_text else None,
                    "reward": reward,
                }
                for action, text_crc32, reward in self.steps
            ],
        }


def checksum(text: str) -> int:
    return crc32(text.encode())


def _as_json(action: Any) -> str | bytes:
    return action if isinstance(action, str | bytes) else json.dumps(action_to_dict(action))
