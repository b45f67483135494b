"""The shape of a recorded episode."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class RecordedObservation:
    text: str
    json: str


@dataclass(frozen=True)
class RecordedStep:
    action: str
    observation: RecordedObservation
    reward: float


@dataclass(frozen=True, kw_only=True)
class RecordedEpisode:
    episode_id: str
    environment: str
    environment_version: str
    task: str
    seed: int
    options_json: str
    group_id: str = ""
    group_size: int = 0
    tags: dict[str, str] = field(default_factory=dict)
    parent_episode_id: str = ""
    inherited_steps: int = 0
    first_observation: RecordedObservation
    steps: list[RecordedStep]
    reward: float
    outcome: str
    started_at: float
    ended_at: float
