"""Episodes to put in reports."""

import json

from envwire.v1 import records_pb2 as pb

HOSTILE = (
    '"\'></title></pre></select></script><img src="missing.png" onerror="window.ran = 1">'
    "<script>window.ran = 1</script>{{ 7 * 7 }}&amp;<!--"
)


def step(action, text="", reward=0.0):
    action = action if isinstance(action, str) else json.dumps(action)
    return pb.RecordedStep(action=action, observation={"text": text}, reward=reward)


def episode(reward=0.5, outcome="terminated", opening="A bug.", **fields):
    defaults = {
        "environment": "triage",
        "environment_version": "1",
        "task": "easy",
        "started_at": fields.get("seed", 0),
        "ended_at": fields.get("seed", 0) + 1,
        "first_observation": {"text": opening},
        "steps": [step({"action_type": "submit"}, "Graded.", reward)],
    }
    outcome = f"OUTCOME_{outcome.upper()}"
    return pb.RecordedEpisode(reward=reward, outcome=outcome, **defaults | fields)


def hostile_episode():
    names = ("episode_id", "environment", "environment_version", "task", "options_json")
    return episode(
        opening=HOSTILE,
        tags={HOSTILE: HOSTILE},
        steps=[step(HOSTILE, HOSTILE), step({"action_type": HOSTILE, HOSTILE: f"\n{HOSTILE}"})],
        **dict.fromkeys((*names, "group_id", "parent_episode_id"), HOSTILE),
    )
