"""A network with one hidden layer that estimates, from text, what each action is worth."""

import re
import zlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

FEATURES = 32768
LINES = 5
HIDDEN = 64
LEARNING_RATE = 0.8

Features = NDArray[np.int16]


def read(source: str, text: str) -> Features:
    """Hash each clause of the last lines with the tool that showed it, and with its place."""
    # Ids and counts are noise, and what comes before those lines is the same in every episode.
    lines = re.sub(r"(?<=\w)\d+|\d{2,}", "", text.lower()).splitlines()[::-1][:LINES]
    return np.concatenate([_read_line(source, back, line) for back, line in enumerate(lines)])


@lru_cache(maxsize=100_000)
def _read_line(source: str, back: int, line: str) -> Features:
    clauses = [clause for clause in re.split(r"[.:,;] ?|^- ", line) if clause]
    keys = [f"{place} {clause}" for clause in clauses for place in (source, f"{source} {back}")]
    return np.array([zlib.crc32(key.encode()) % FEATURES for key in keys], np.int16)


class QNetwork:
    def __init__(self, actions: int, random: np.random.Generator) -> None:
        self._first = random.normal(0, 0.01, (FEATURES, HIDDEN)).astype(np.float32)
        self._second = random.normal(0, 0.15, (HIDDEN, actions)).astype(np.float32)

    def values(self, states: list[Features]) -> NDArray:
        used, inputs = _gather(states)
        return np.maximum(inputs @ self._first[used], 0) @ self._second

    def fit(self, states: list[Features], actions: NDArray, targets: NDArray, pace: float) -> None:
        """Move the value of each state's action towards its target."""
        used, inputs = _gather(states)
        hidden = np.maximum(inputs @ self._first[used], 0)
        values = hidden @ self._second
        rows = np.arange(len(states))
        errors = np.zeros_like(values)
        errors[rows, actions] = (values[rows, actions] - targets) / len(states)
        blame = (errors @ self._second.T) * (hidden > 0)
        self._first[used] -= pace * LEARNING_RATE * (inputs.T @ blame)
        self._second -= pace * LEARNING_RATE * (hidden.T @ errors)


def _gather(states: list[Features]) -> tuple[NDArray, NDArray]:
    """Give the features that any of the states has, and a matrix of which has which."""
    used, columns = np.unique(np.concatenate(states), return_inverse=True)
    inputs = np.zeros((len(states), len(used)), np.float32)
    inputs[np.repeat(np.arange(len(states)), [len(state) for state in states]), columns] = 1
    return used, inputs
