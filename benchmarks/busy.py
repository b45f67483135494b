"""An environment that is bound by the server's CPU: about a millisecond of Python a step."""

from envwire_envs import Environment, Episode, Observation, Setup, Task, tool


class BusyEpisode(Episode):
    def __init__(self, seed: int) -> None:
        self._value = seed

    def start(self) -> Observation:
        return Observation("ready")

    @tool
    def think(self) -> Observation:
        """Work for a while."""
        for _ in range(10_000):
            self._value = (self._value * 48_271 + 1) % 2_147_483_647
        return Observation(str(self._value))


class Busy(Environment):
    version = "1"
    tasks = (Task(id="four steps", max_steps=4),)
    tools = BusyEpisode.tools
    blocking = False

    def reset(self, setup: Setup) -> Episode:
        return BusyEpisode(setup.seed)
