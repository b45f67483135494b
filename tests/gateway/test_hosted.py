"""An OpenEnv class looks the same through the gateway as on OpenEnv's server."""

import pytest

from envwire_envs.plugins import load
from tests.expect import optional_module

openenv = optional_module("openenv.core")
mcp_client = optional_module("openenv.core.mcp_client")
fastmcp = optional_module("fastmcp")


class Say(openenv.Action):
    """Say a word."""

    word: str


class Heard(openenv.Observation):
    word: str = ""


class Parrot(openenv.Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    state = openenv.State()

    def reset(self, task_id="none"):
        return Heard(word=task_id)

    def step(self, action: Say):
        return Heard(word=action.word, reward=1, metadata=action.metadata)


class Command(openenv.Action):
    type: str


class Workshop(Parrot):
    def step(self, action: Command):
        return Heard(word=action.type, reward=1, metadata={"truncated": False})


class Doubler(openenv.MCPEnvironment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    state = openenv.State()

    def __init__(self):
        tools = fastmcp.FastMCP("doubler")

        @tools.tool
        def double(number: int) -> int:
            return 2 * number

        super().__init__(tools)

    def reset(self):
        return openenv.Observation()

    def _step_impl(self, action, **_):
        raise NotImplementedError


@pytest.fixture
def host(serve, gateway_for):
    def host(kind, settings=""):
        environment = load(f"{__file__}:{kind.__name__}{settings}")
        return f"{gateway_for(serve({'hosted': environment}))}/envs/hosted"

    return host


def test_actions_observations_and_reset_arguments_are_the_classs_own(host, http):
    url = host(Parrot)
    assert http.get(f"{url}/schema").json()["action"]["required"] == ["word"]
    with openenv.GenericEnvClient(url).sync() as client:
        assert Heard(**client.reset(task_id="mine").observation) == Heard(word="mine")
        result = client.step(Say(word="hello", metadata={"loud": True}))
        assert Heard(**result.observation) == Heard(word="hello", metadata={"loud": True})
        assert (result.reward, result.metadata["loud"]) == (1, True)


def test_an_action_with_a_type_of_its_own_reaches_its_class(host, dial):
    socket = dial(f"{host(Workshop)}/ws")
    socket.ask("reset")
    result = socket.ask("step", {"type": "list_tools"})
    assert (result["observation"].get("word"), result["reward"]) == ("list_tools", 1)


def test_a_classs_own_metadata_cannot_hide_the_step_limit(host, dial):
    socket = dial(f"{host(Workshop, ',max_steps=1')}/ws")
    socket.ask("reset")
    last = socket.ask("step", {"type": "saw"})
    assert (last["done"], last["metadata"]["truncated"]) == (True, True)


def test_an_mcp_tool_gives_its_own_result(host):
    with mcp_client.MCPToolClient(host(Doubler)).sync() as client:
        client.reset()
        assert client.call_tool("double", number=4) == 8
        call = openenv.CallToolAction(tool_name="double", arguments={"number": 5})
        assert client.step(call).observation.result["data"] == 10
        assert "integer" in client.call_tool("double", number="four")["text"]
