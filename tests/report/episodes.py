"""Episodes to put in reports."""

import json

from envwire import Observation, RecordedEpisode, RecordedStep

HOSTILE = (
    '"\'></title></pre></select></script><img src="missing.png" onerror="window.ran = 1">'
    "<script>window.ran = 1</script>{{ 7 * 7 }}&amp;<!--"
)


def step(action, text="", reward=0.0):
    action = action if isinstance(action, str) else json.dumps(action)
    return RecordedStep(action, Observation(text), reward)


def episode(reward=0.5, outcome="terminated", opening="A bug.", **fields):
    defaults = {
        "environment": "triage",
        "environment_version": "1",
        "task": "easy",
        "started_at": fields.get("seed", 0),
        "ended_at": fields.get("seed", 0) + 1,
        "first_observation": Observation(opening),
        "seed": 0,
        "tags": {},
        **dict.fromkeys(("episode_id", "options_json", "group_id", "parent_episode_id"), ""),
        **dict.fromkeys(("group_size", "inherited_steps"), 0),
        "steps": [step({"action_type": "submit"}, "Graded.", reward)],
    }
    return RecordedEpisode(reward=reward, outcome=outcome, **defaults | fields)


def hostile_episode():
    names = ("episode_id", "environment", "environment_version", "task", "options_json")
    return episode(
        opening=HOSTILE,
        tags={HOSTILE: HOSTILE},
        late_rewards={HOSTILE: 1.0},
        steps=[step(HOSTILE, HOSTILE), step({"action_type": HOSTILE, HOSTILE: f"\n{HOSTILE}"})],
        **dict.fromkeys((*names, "group_id", "parent_episode_id"), HOSTILE),
    )
