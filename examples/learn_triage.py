"""Learn `easy` triage on the CPU, by reward alone, and plot the curve.

The learner is told which actions there are and nothing else. It sees the text that a language
model would, but never the last observation, which holds the answer. The method is Q-learning.
"""

import argparse
import os
import time
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

# The matrices are small, and the server needs a core. NumPy reads this as it loads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from numpy.typing import NDArray

import envwire
from examples.curve import Point, draw
from examples.q_network import Features, QNetwork, read
from examples.serving import serving

INVESTIGATIONS = ("read_body", "read_comments", "check_logs", "check_similar")
ANSWERS = [{"action_type": "submit", "priority": f"P{level}"} for level in range(4)]
ACTIONS = [*({"action_type": tool} for tool in INVESTIGATIONS), *ANSWERS]

# The settings were chosen by their score on seeds from 10**9. Tune on those, never on these.
UNSEEN_SEEDS = range(7 * 10**12, 7 * 10**12 + 1000)
EPISODES_A_ROUND = 512
UPDATES_A_ROUND = 96
STEPS_AN_UPDATE = 64
STEPS_REMEMBERED = 60_000
EXPLORATION = 0.15
ROUNDS_A_POINT = 8


class State(NamedTuple):
    seen: Features
    tried: tuple[int, ...] = ()


class Step(NamedTuple):
    state: State
    action: int
    reward: float
    next_state: State | None


class Learner:
    def __init__(self, client: envwire.Client, seed: int) -> None:
        self._client = client
        self._random = np.random.default_rng(seed)
        self._network = QNetwork(len(ACTIONS), self._random)
        self._memory: deque[Step] = deque(maxlen=STEPS_REMEMBERED)

    def play(self, seeds: range, exploration: float = 0) -> list[Step]:
        """Play an episode for each seed, all at once. `exploration` is noise added to values."""
        episodes = self._client.reset_many("triage", seeds=seeds, task="easy", encoding="text")
        states = [State(read("reset", episode.observation.text)) for episode in episodes]
        steps = []
        while episodes:
            values = self._values(states)
            choices = (values + self._random.normal(0, exploration, values.shape)).argmax(axis=1)
            results = self._client.step_many(episodes, [ACTIONS[choice] for choice in choices])
            taken = list(map(_step, states, choices, results))
            steps += taken
            states = [step.next_state for step in taken if step.next_state]
            episodes = [episode for episode in episodes if not episode.done]
        return steps

    def learn(self, steps: list[Step], pace: float) -> None:
        """An action is worth its reward, plus the worth of the best action after it."""
        self._memory += steps
        memory = list(self._memory)
        for _ in range(UPDATES_A_ROUND):
            batch = [memory[i] for i in self._random.integers(len(memory), size=STEPS_AN_UPDATE)]
            states, actions, rewards, next_states = zip(*batch, strict=True)
            targets = np.array(rewards)
            if going_on := [i for i, state in enumerate(next_states) if state]:
                targets[going_on] += self._values([next_states[i] for i in going_on]).max(axis=1)
            self._network.fit([state.seen for state in states], np.array(actions), targets, pace)

    def _values(self, states: list[State]) -> NDArray:
        """Estimate each action's worth. None is taken twice."""
        values = self._network.values([state.seen for state in states])
        for row, state in zip(values, states, strict=True):
            for action in state.tried:
                row[action] = -np.inf
        return values


def _step(state: State, action: int, result: envwire.StepResult) -> Step:
    if result.done:
        return Step(state, action, result.reward, None)
    seen = np.concatenate(
        [state.seen, read(ACTIONS[action]["action_type"], result.observation.text)]
    )
    return Step(state, action, result.reward, State(seen, (*state.tried, action)))


def train(learner: Learner, rounds: int) -> Iterator[Point]:
    """Give the score on unseen seeds at the start, every few rounds, and at the end."""
    for done in range(rounds + 1):
        played = done * EPISODES_A_ROUND
        if done % ROUNDS_A_POINT == 0 or done == rounds:
            steps = learner.play(UNSEEN_SEEDS)
            calls = Counter(ACTIONS[step.action]["action_type"] for step in steps)
            yield Point(
                played,
                reward=sum(step.reward for step in steps) / len(UNSEEN_SEEDS),
                calls={tool: calls[tool] / len(UNSEEN_SEEDS) for tool in INVESTIGATIONS},
            )
        if done < rounds:
            left = 1 - done / rounds
            steps = learner.play(range(played, played + EPISODES_A_ROUND), EXPLORATION * left)
            learner.learn(steps, pace=left)


def best_constant(client: envwire.Client) -> float:
    def score(answer: dict[str, str]) -> float:
        episodes = client.reset_many("triage", seeds=UNSEEN_SEEDS, task="easy", encoding="text")
        return mean(step.reward for step in client.step_many(episodes, [answer] * len(episodes)))

    return max(map(score, ANSWERS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", help="a running server; by default, start one")
    parser.add_argument("--rounds", type=int, default=128, help="of 512 episodes (default 128)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and exploration")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write the curve as SVG")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds is at least 1")
    if arguments.plot and not arguments.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {arguments.plot.parent}")

    started, points = time.monotonic(), []
    with serving(arguments.target) as target, envwire.connect(target) as client:
        baseline = best_constant(client)
        print(f"On {len(UNSEEN_SEEDS):,} unseen seeds the best constant earns {baseline:.3f}.")
        print("seconds  episodes  reward  " + "  ".join(INVESTIGATIONS))
        for point in train(Learner(client, arguments.seed), arguments.rounds):
            points.append(point)
            calls = "  ".join(f"{n:{len(tool)}.2f}" for tool, n in point.calls.items())
            seconds = time.monotonic() - started
            print(f"{seconds:7.0f}  {point.episodes:8,}  {point.reward:6.3f}  {calls}", flush=True)
    if arguments.plot:
        arguments.plot.write_text(draw(points, baseline))


if __name__ == "__main__":
    main()
