"""A sound environment, and ones that each have a single fault."""

import copy
import random
import threading
import time

from envwire_envs import Episode, Observation, Task, tool


class Sound(Episode):
    tasks = (Task(id="default", max_steps=6, max_reward=6),)

    def __init__(self, setup):
        self.chance = random.Random(setup.seed)
        self.rolls = []

    def start(self):
        print("starting")
        return Observation("Roll.")

    @tool
    def roll(self, bonus: int = 0):
        """Roll a die."""
        self.rolls.append(self.chance.randrange(1000) + bonus)
        return self.show()

    def show(self):
        return Observation(str(self.rolls), {"rolls": self.rolls}, 1)

    def fork(self):
        return copy.deepcopy(self)


class Undescribed(Sound):
    @tool
    def sit(self):
        return self.show()


class NotFinite(Sound):
    def show(self):
        return Observation("", reward=float("inf"))


class ReturnsText(Sound):
    def show(self):
        return "rolled"


class NotJson(Sound):
    def state(self):
        return {"chance": self.chance}


class Hangs(Sound):
    timeout = 0.5

    def show(self):
        threading.Event().wait(5)


class PaysTheTotal(Sound):
    def show(self):
        return Observation(str(self.rolls), reward=len(self.rolls))


class TrustsItsArguments(Sound):
    def roll(self, bonus: int = 0):
        """Roll a die."""
        assert bonus >= 0, "a negative bonus"
        return super().roll(bonus)


class ShowsTheTime(Sound):
    def start(self):
        return Observation(f"It is {time.time_ns()}.")


class UsesHash(Sound):
    def start(self):
        return Observation(f"Table {hash('table')}.")


class IgnoresItsSeed(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        self.chance.seed(0)


SHARED = random.Random()


class SharesAGenerator(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        SHARED.seed(setup.seed)
        self.chance = SHARED

    def fork(self):
        return None


class ForksShallowly(Sound):
    def fork(self):
        return copy.copy(self)


class NeedsOptions(Sound):
    options_type = dict

    def __init__(self, setup):
        super().__init__(setup)
        self.sides = setup.options["sides"]
