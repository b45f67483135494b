import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.counter import ADD, FINISH, WAIT
from tests.expect import eventually


def reset(http, base, **arguments):
    return http.post(f"{base}/reset", json=arguments).json()["session_id"]


def step(http, base, session_id, action):
    return http.post(f"{base}/step", json={"session_id": session_id, "action": action})


def rpc(http, base, method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return http.post(f"{base}/mcp", json=request).json()


@pytest.fixture
def base(url):
    return f"{url}/envs/counter"


def test_a_client_of_bug_triage_env_keeps_working(url, http, client):
    base = f"{url}/envs/triage"
    answer = {"priority": "P2", "labels": ["bug"], "assigned_team": "backend", "milestone": "v2.1"}
    flat = {"metadata": {}, "reasoning": "", **answer}
    start = http.post(f"{base}/reset", json={"task_id": "hard", "seed": 5}).json()
    assert start["observation"]["task_id"] == "hard"
    assert start["observation"]["bug_report"]["title"]
    session_id = start["session_id"]

    read = step(http, base, session_id, {"action_type": "read_body", **flat}).json()
    assert (read["observation"]["body_visible"], read["done"]) == (True, False)
    end = step(http, base, session_id, {"action_type": "submit", **flat}).json()
    ours = client.reset("triage", task="hard", seed=5)
    ours.step({"action_type": "read_body"})
    assert (end["reward"], end["done"]) == (ours.step(answer).reward, True)

    state = http.get(f"{base}/state", params={"session_id": session_id}).json()
    assert state["actions_taken"] == ["read_body", "submit"]
    assert reset(http, base, task_id="easy", session_id=session_id) == session_id
    assert [task["id"] for task in http.get(f"{base}/tasks").json()] == ["easy", "medium", "hard"]
    assert http.get(f"{base}/tasks/hard").json()["max_steps"] == 6


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        ('{"action": {}}', 422, "session_id that /reset returned"),
        ('{"action": {}, "session_id": "guess"}', 404, "unknown session_id"),
        ('{"action": "add"}', 422, "`action`"),
        ("{", 422, "not JSON"),
        pytest.param(" " * ((4 << 20) + 1), 413, "4 MiB", id="huge"),
    ],
)
def test_a_bad_step_is_explained(http, base, body, status, says):
    response = http.post(f"{base}/step", data=body)
    assert response.status_code == status
    assert says in response.json()["detail"]


def test_an_environment_that_breaks_is_a_server_error(http, base):
    response = step(http, base, reset(http, base), {"action_type": "explode"})
    assert (response.status_code, response.json()["reason"]) == (500, "session_failed")
    assert "secret" not in response.text


VOCABULARY = """
    action action_type add split train index start stop seed task group id size tags record
    episode_id jsonrpc method params name arguments tools/call openenv/session/close \ud83d
"""
WORDS = st.sampled_from(VOCABULARY.split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
VALID = {
    "reset": {"seed": 1, "group": {"id": "g", "size": 2}, "tags": {"a": "b"}, "episode_id": "e"},
    "step": {"action": ADD},
    "mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "add"}},
    "counter/task": {"split": "train", "index": 0},
    "counter/tasks": {"split": "train", "start": 0, "stop": 1},
}


@settings(suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(VALID)), st.data())
def test_any_body_is_answered_or_refused_as_the_callers_mistake(http, base, path, data):
    body = VALID[path] | {"session_id": reset(http, base)}
    body = json.loads(json.dumps(body))
    part = data.draw(st.sampled_from([body, *(v for v in body.values() if isinstance(v, dict))]))
    part[data.draw(st.sampled_from(list(part)) | WORDS)] = data.draw(VALUES)
    text = json.dumps(body)[: data.draw(st.sampled_from([None, None, None, -1, 9]))]
    response = http.post(f"{base}/{path}", data=text)
    assert response.ok or (response.status_code < 500 and response.json()["reason"])
    rpc(http, base, "openenv/session/close", session_id=body["session_id"])


def test_a_session_belongs_to_its_environment(http, url, base):
    assert step(http, f"{url}/envs/triage", reset(http, base), ADD).status_code == 404


def test_calls_to_one_session_wait_their_turn(http, base, counter):
    session_id = reset(http, base)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(step, requests, base, session_id, WAIT)
        eventually(lambda: counter.waiting)
        rest = [pool.submit(step, requests, base, session_id, ADD) for _ in range(3)]
        counter.gate.set()
    totals = [each.result().json()["observation"]["total"] for each in (first, *rest)]
    assert sorted(totals) == [1, 2, 3, 4]


def test_only_an_idle_session_with_no_socket_expires(server, gateway_for, http, dial, counter):
    base = f"{gateway_for(server, session_ttl=1)}/envs/counter"
    socket = dial(f"{base}/ws")
    socket.ask("reset")
    with ThreadPoolExecutor() as pool:
        busy = pool.submit(step, requests, base, reset(http, base), WAIT)
        eventually(lambda: counter.waiting)
        idle = reset(http, base)
        eventually(lambda: counter.open == 2)
        counter.gate.set()
    assert busy.result().ok
    assert socket.ask("step", ADD)["reward"] == 1
    assert step(http, base, idle, ADD).status_code == 404
    assert reset(http, base, session_id=idle) != idle


def test_a_finished_session_gives_way_and_a_live_one_does_not(server, gateway_for, http):
    base = f"{gateway_for(server, max_sessions=1)}/envs/counter"
    assert http.post(f"{base}/reset", json={"task": "nothing"}).status_code == 404
    first = reset(http, base)
    assert http.post(f"{base}/reset").json()["code"] == "CAPACITY_REACHED"
    step(http, base, first, FINISH)
    assert http.post(f"{base}/reset").ok


def test_a_session_from_mcp_outlives_its_sockets_and_has_one_at_a_time(http, base, dial, counter):
    session_id = rpc(http, base, "openenv/session/create")["result"]["session_id"]
    address = f"{base}/ws?session_id={session_id}"
    first = dial(address)
    first.ask("reset")
    assert dial(address).read()["data"]["reason"] == "conflict"
    first.connection.close()
    added = rpc(http, base, "tools/call", name="add", session_id=session_id)["result"]
    assert added["content"] == [{"type": "text", "text": "1"}]

    second = dial(address)
    assert second.ask("state")["total"] == 1
    closing = rpc(http, base, "openenv/session/close", session_id=session_id)["result"]
    assert (closing["closed"], closing["closing"], counter.open) == (False, True, 1)
    second.connection.close()
    eventually(lambda: counter.open == 0)
    assert dial(address).read()["data"]["reason"] == "unknown_session"


def test_closing_a_session_ends_its_episode(http, base, counter):
    closed = rpc(http, base, "openenv/session/close", session_id=reset(http, base))["result"]
    assert (closed["closed"], counter.open) == (True, 0)


def test_a_sockets_json_rpc_uses_its_own_session(http, base, dial):
    call = {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": "add"}}
    framed = dial(f"{base}/ws")
    framed.ask("reset")
    assert framed.ask("mcp", call)["result"]["data"]["reward"] == 1

    bare = dial(f"{base}/mcp")
    assert "reset first" in bare.send(call)["error"]["message"]
    created = bare.send({"jsonrpc": "2.0", "method": "openenv/session/create"})["result"]
    reset(http, base, **created)
    assert bare.send(call)["result"]["data"]["reward"] == 1
    assert bare.send("{")["error"]["code"] == -32700


def test_json_rpc_errors_have_their_codes(http, base):
    assert http.post(f"{base}/mcp", data="{").json()["error"]["code"] == -32700
    assert http.post(f"{base}/mcp", json={}).json()["error"]["code"] == -32600
    assert rpc(http, base, "tools/forge")["error"]["code"] == -32601
    assert rpc(http, base, "tools/call", name="add")["error"]["code"] == -32602
    broken = rpc(http, base, "tools/call", name="explode", session_id=reset(http, base))
    assert (broken["id"], broken["error"]["code"], "result" in broken) == (1, -32603, False)
    assert http.get(f"{base}/mcp").status_code == 405


def test_tasks_are_listed_as_one_split(http, base):
    def ask(route, split="train", **query):
        return http.post(f"{base}/counter/{route}", json={"split": split, **query})

    assert http.get(f"{base}/list_environments").json() == ["counter"]
    assert http.get(f"{base}/counter/splits").json() == [{"name": "train", "type": "train"}]
    assert ask("num_tasks").json() == {"num_tasks": 2}
    assert [task["id"] for task in ask("tasks").json()["tasks"]] == ["long", "short"]
    assert ask("task_range", start=1).json()["tasks"] == [ask("task", index=1).json()["task"]]
    assert ask("task", index=2).status_code == ask("tasks", split="test").status_code == 422
    assert http.get(f"{base}/triage/splits").status_code == 404


def test_the_root_leads_to_the_environments(http, url):
    assert "/envs lists them" in http.post(f"{url}/reset").json()["detail"]
    assert http.get(f"{url}/envs").json() == {"triage": "/envs/triage", "counter": "/envs/counter"}
    assert http.get(f"{url}/envs/chess/health").status_code == 404
