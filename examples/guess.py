import random

from envwire_envs import Episode, Observation, Setup, Task, tool


class Guess(Episode):
    """Find a number from 1 to 100."""

    tasks = (Task(id="default", max_steps=7),)

    def __init__(self, setup: Setup) -> None:
        self.secret = random.Random(setup.seed).randint(1, 100)

    def start(self) -> Observation:
        return Observation("I am thinking of a number from 1 to 100. You have seven guesses.")

    @tool
    def guess(self, number: int) -> Observation:
        """Guess the number.

        Args:
            number: From 1 to 100.
        """
        if number == self.secret:
            return Observation("Right!", reward=1.0, terminated=True)
        return Observation("Higher." if number < self.secret else "Lower.")
