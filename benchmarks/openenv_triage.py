"""Our triage logic on OpenEnv's server. Its observations carry what ours do: text and data.

`default` is how OpenEnv's template has an environment written and served. `tuned` is the fastest
set-up that we found: async methods, which spare each step a thread hop, and no WebSocket
compression. `uncompressed` has the default class and no compression. All run on uvloop, with no
access log.
"""

import sys
from typing import Any

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app

import envwire_envs
from envwire_envs.stepping import take_step
from envwire_envs.triage import Triage

TRIAGE = Triage()
TASKS = {task.id: task for task in TRIAGE.tasks}


class TriageAction(Action):
    action_type: str
    priority: str = ""
    labels: list[str] = []  # noqa: RUF012  (Pydantic copies it)
    assigned_team: str = ""
    milestone: str = ""


class TriageObservation(Observation):
    text: str
    data: dict[str, Any]


class TriageEnvironment(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed: int = 0, task: str = "easy") -> TriageObservation:
        self._task = TASKS[task]
        self._episode = TRIAGE.reset(envwire_envs.Setup(self._task, seed))
        return _convert(self._episode.start())

    def step(self, action: TriageAction) -> TriageObservation:
        arguments = action.model_dump(exclude_unset=True)
        return _convert(take_step(self._episode, arguments, self._task.max_steps))

    @property
    def state(self) -> State:
        return State(step_count=self._episode.steps_taken)


class TunedTriageEnvironment(TriageEnvironment):
    async def reset_async(self, seed: int = 0, task: str = "easy") -> TriageObservation:
        return self.reset(seed, task)

    async def step_async(self, action: TriageAction) -> TriageObservation:
        return self.step(action)


def _convert(observation: envwire_envs.Observation) -> TriageObservation:
    return TriageObservation(
        text=observation.text,
        data=observation.data,
        reward=observation.reward,
        done=observation.terminated or observation.truncated,
    )


if __name__ == "__main__":
    tuned = sys.argv[1] == "tuned"
    environment = TunedTriageEnvironment if tuned else TriageEnvironment
    uvicorn.run(
        create_app(environment, TriageAction, TriageObservation, max_concurrent_envs=10_000),
        host="127.0.0.1",
        port=int(sys.argv[2]),
        loop="uvloop",
        log_level="critical",
        ws_per_message_deflate=sys.argv[1] == "default",
    )
