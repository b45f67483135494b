import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_service.report import scores
from envwire_service.report.histogram import Axis
from tests.report.episodes import episode


@pytest.mark.parametrize(
    ("count", "t"), [(2, 12.706), (8, 2.365), (9, 2.306), (11, 2.228), (31, 2.042), (121, 1.980)]
)
def test_the_interval_is_students(count, t):
    deviation = math.sqrt(count * (count + 1) / 12)
    mean, margin = scores.estimate(range(count))
    assert mean == (count - 1) / 2
    assert margin == pytest.approx(t * deviation / math.sqrt(count), rel=0.001)


def test_the_interval_holds_the_true_mean_19_times_in_20():
    draw = random.Random(1).random
    estimates = [scores.estimate([draw() for _ in range(12)]) for _ in range(2000)]
    assert 0.93 < sum(abs(mean - 0.5) <= margin for mean, margin in estimates) / 2000 < 0.97


def test_rewards_that_do_not_vary_claim_no_interval():
    assert scores.estimate([0.1] * 20) == (0.1, None)
    assert scores.estimate([]) is None


def test_only_an_episode_that_reached_its_end_is_scored():
    board = scores.Scoreboard()
    for each in (episode(1.0), episode(0.5, "truncated")):
        board.add(each, baseline=0.25)
    for each in (episode(0, "failed"), episode(0, "abandoned"), episode(math.inf)):
        board.add(each, baseline=0.75)
    tally = board.tasks["easy"]
    assert (list(tally.rewards), list(tally.gains)) == ([1.0, 0.5], [0.75, 0.25])
    assert (tally.truncated, tally.unscored) == (1, 3)


def test_tasks_beyond_the_limit_are_pooled(monkeypatch):
    monkeypatch.setattr(scores, "MAX_TASKS", 2)
    board = scores.Scoreboard()
    for task in "abcda":
        board.add(episode(task=task))
    counts = {task: len(tally.rewards) for task, tally in board.tasks.items()}
    assert counts == {"a": 2, "b": 1, scores.OTHER_TASKS: 2}


@given(st.lists(st.floats(-1e99, 1e99) | st.floats(-2, 2), max_size=30))
def test_every_reward_falls_in_the_bin_whose_edges_hold_it(rewards):
    axis = Axis.covering(rewards)
    assert 1 <= axis.size <= 27
    assert sum(axis.count(rewards)) == len(rewards)
    for reward in rewards:
        index, slack = axis.count([reward]).index(1), axis.width * 1e-6
        assert axis.edge(index) - slack <= reward <= axis.edge(index + 1) + slack


def test_a_reward_on_an_edge_opens_its_bin():
    axis = Axis.covering([0.01, 0.99])
    assert (axis.edge(0), axis.edge(axis.size)) == (0, 1)
    assert axis.count([0.15]).index(1) == 3
