import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_envs import Setup
from envwire_envs.stepping import take_step
from envwire_envs.triage import Triage

BUG = {
    "id": "B-1",
    "title": "Naïve [bold] title",
    "body": "x" * 120 + "BODY",
    "comments": ["COMMENT"],
    "severity_signals": ["SIGNAL"],
    "stack_trace": "TRACE",
    "affected_component": "COMPONENT",
    "related_bugs": ["RELATED"],
    "answer": {"priority": "P1", "labels": ["ux"], "assigned_team": "web", "milestone": "v9"},
}
HIDDEN = {"BODY", "COMMENT", "SIGNAL", "TRACE", "COMPONENT", "RELATED"}
READ = {"action_type": "read_body"}


@pytest.fixture
def client(tmp_path, serve, connect):
    (tmp_path / "bugs.jsonl").write_text(json.dumps(BUG))
    return connect(serve({"triage": Triage(tmp_path / "bugs.jsonl")}))


def revealed(content):
    return {word for word in HIDDEN if word in str(content)}


def test_the_first_observation_shows_a_preview_and_the_allowed_values(client):
    first = client.reset("triage", task="hard").observation
    assert not revealed((first.text, first.data))
    assert first.data["bug_report"]["body"] == "x" * 120 + "..."
    assert BUG["title"] in first.text
    assert "labels: ux\nAllowed assigned_team: web\nAllowed milestone: v9" in first.text


@pytest.mark.parametrize("task", Triage.tasks, ids=lambda task: task.id)
def test_the_first_text_and_data_both_say_what_is_graded(client, task):
    first = client.reset("triage", task=task.id).observation
    assert task.description in first.text
    assert task.description in first.data["feedback"]


@pytest.mark.parametrize(
    ("action_type", "flag", "words"),
    [
        ("read_body", "body_visible", {"BODY"}),
        ("read_comments", "comments_visible", {"COMMENT"}),
        ("check_logs", "logs_visible", {"SIGNAL", "TRACE", "COMPONENT"}),
        ("check_similar", "similar_visible", {"RELATED"}),
    ],
)
def test_an_investigation_reveals_its_own_part_and_pays_nothing(client, action_type, flag, words):
    episode = client.reset("triage")
    result = episode.step({"action_type": action_type})
    data = result.observation.data
    assert revealed(result.observation.text) == revealed(data) == words
    assert [key for key, value in data.items() if value is True] == [flag]
    assert (result.reward, result.done) == (0, False)
    assert "P1" not in str((data, episode.state().data))


def test_a_submission_ends_the_episode_and_shows_the_answer(client):
    episode = client.reset("triage", task="medium", episode_id="e")
    episode.step(READ)
    episode.step("nonsense")
    result = episode.step({"priority": "P1", "labels": ["ui"], "reasoning": "security, P0!"})
    assert (result.reward, result.terminated, result.truncated) == (0.815, True, False)
    data = result.observation.data
    assert data["expected"] == BUG["answer"] | {"milestone": ""}
    assert data["part_scores"] == {"priority": 0.95, "labels": 0.95, "assigned_team": 0.05}
    assert episode.state().data == {
        "episode_id": "e",
        "current_task": "medium",
        "step_count": 3,
        "total_score": 0.815,
        "tasks_completed": ["medium"],
        "actions_taken": ["read_body", "invalid", "submit"],
    }


@pytest.mark.parametrize(
    "action",
    [
        {"action_type": "Submit", "priority": "P1"},
        {"priority": "P1", "team": "web"},
        {"labels": "ux"},
    ],
)
def test_a_malformed_submission_costs_a_step_and_can_be_mended(client, action):
    episode = client.reset("triage")
    assert episode.step(action).observation.text.startswith("Invalid action")
    assert episode.step({"priority": "P1"}).reward == 0.95


@pytest.mark.parametrize(
    ("last", "reward", "terminated"),
    [
        ({"priority": "P1"}, 0.93, True),
        (READ, 0.05, False),
        (READ | {"priority": "P1"}, 0.93, False),
        ({"action_type": "guess", "priority": "P1", "labels": 3}, 0.93, False),
        ("nonsense", 0.05, False),
    ],
)
def test_the_last_step_is_graded_whatever_its_type(client, last, reward, terminated):
    episode = client.reset("triage")
    for _ in range(3):
        assert not episode.step(READ | {"priority": "P1", "labels": []}).done
    result = episode.step(last)
    assert (result.reward, result.terminated, result.truncated) == (
        reward,
        terminated,
        not terminated,
    )


values = st.recursive(
    st.none()
    | st.integers()
    | st.text(max_size=3)
    | st.sampled_from(["submit", "read_body", "P1"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=1), inner, max_size=1)
    ),
    max_leaves=3,
)
keys = st.sampled_from(["action_type", "priority", "labels", "assigned_team", "milestone", "x"])
actions = st.text(max_size=8) | st.dictionaries(keys, values, max_size=3).map(json.dumps)


@given(st.lists(actions, min_size=6, max_size=6), st.integers(0, 2**53 - 1))
def test_any_actions_end_in_one_bounded_reward(actions, seed):
    triage = Triage()
    episode = triage.reset(Setup(triage.tasks[2], seed))
    for action in actions:
        observation = take_step(episode, action, 6)
        if observation.terminated or observation.truncated:
            break
        assert observation.reward == 0
        assert "expected" not in observation.data
    assert 0.01 <= observation.reward <= 0.99
