import asyncio
import itertools

import pytest

import envwire
from envwire import Reason
from envwire.v1 import environment_pb2 as pb
from envwire.v1.triage_pb2 import TriageAction
from envwire_envs import Observation
from tests.counter import ADD, FINISH, Counter, CounterEpisode
from tests.expect import eventually, fails_with


class Copying(Counter):
    """Has a fork of its own, so that no action is taken again."""

    class Episode(CounterEpisode):
        def fork(self):
            self.environment.check_outage()
            self.environment.open += 1
            twin = type(self).__new__(type(self))
            vars(twin).update(vars(self))
            return twin

    def reset(self, setup):
        return self.Episode(self, setup)


class Drifting(Counter):
    """Shows something else each time that it is played."""

    plays = itertools.count()

    class Episode(CounterEpisode):
        def step(self, action):
            seen = super().step(action)
            return Observation(str(next(Drifting.plays)), reward=seen.reward)

    def reset(self, setup):
        return self.Episode(self, setup)


@pytest.fixture(params=[Counter, Copying], ids=["by replay", "by copy"])
def kind(request):
    return request.param


@pytest.mark.parametrize("blocking", [True, False])
def test_forks_go_their_own_ways(serve, connect, kind, blocking):
    counter = kind(blocking)
    parent = connect(serve({"counter": counter})).reset("counter", tags={"run": "7"})
    parent.step(ADD | {"amount": 5})
    forks = parent.fork(3)
    assert counter.applied == (1 if kind is Copying else 4)
    assert len({parent.id, *(fork.id for fork in forks)}) == 4
    for amount, episode in enumerate([parent, *forks]):
        assert (episode.step_count, episode.total_reward, episode.observation.text) == (1, 5, "5")
        assert episode.step(ADD | {"amount": amount}).observation.text == str(5 + amount)
        state = episode.state()
        assert (state.step_count, state.total_reward, state.tags) == (2, 5 + amount, {"run": "7"})


def test_a_fork_has_only_the_steps_that_its_parent_had_left(serve, connect, kind):
    parent = connect(serve({"counter": kind()})).reset("counter", task="short")
    parent.step(ADD)
    assert parent.fork()[0].step(ADD).truncated


def test_a_fork_can_be_forked_before_any_step(serve, connect, kind):
    (child,) = connect(serve({"counter": kind()})).reset("counter").fork()
    child.step(ADD)
    assert child.fork()[0].step(ADD).observation.text == "2"


def test_forks_join_only_the_group_that_is_named(client):
    parent = client.reset("counter", group=("parents", 2))
    assert parent.fork()[0].state().group is None
    assert parent.fork(group=("branches", 4))[0].state().group == ("branches", 4)


def test_forks_that_do_not_all_fit_take_no_slot(serve, connect, kind):
    counter = kind()
    parent = connect(serve({"counter": counter}, max_sessions=4)).reset("counter")
    with fails_with(Reason.SERVER_FULL, "1 of 4"):
        parent.fork(4)
    assert counter.open == 1
    assert len(parent.fork(3)) == 3


def test_an_outage_in_one_copy_undoes_them_all(serve, stub_for, kind):
    counter = kind()
    stub = stub_for(serve({"counter": counter}, max_sessions=4))
    session = stub.Reset(pb.ResetRequest(environment="counter")).session_id
    request = pb.ForkRequest(session_id=session, count=3, request_id="again")
    counter.outages = 1
    with fails_with(Reason.ENVIRONMENT_UNAVAILABLE):
        stub.Fork(request)
    eventually(lambda: counter.open == 1)

    def succeeds():
        return not stub.Fork.future(request).exception()

    eventually(succeeds)
    assert counter.open == 4


def test_a_resent_fork_makes_no_more_copies(stub, counter):
    session = stub.Reset(pb.ResetRequest(environment="counter")).session_id
    request = pb.ForkRequest(session_id=session, count=2, request_id="once")
    assert stub.Fork(request) == stub.Fork(request)
    assert counter.open == 3
    with fails_with(Reason.CONFLICT):
        stub.Fork(pb.ForkRequest(session_id=session, count=3, request_id="once"))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"count": 0}, Reason.INVALID_REQUEST),
        ({"count": 1025}, Reason.INVALID_REQUEST),
        ({"count": 1, "index": 3}, Reason.WRONG_INDEX),
        ({"count": 1, "group": {"id": "no size"}}, Reason.INVALID_REQUEST),
        ({"count": 1, "request_id": "x" * 257}, Reason.INVALID_REQUEST),
    ],
)
def test_a_bad_fork_changes_nothing(stub, counter, fields, reason):
    session = stub.Reset(pb.ResetRequest(environment="counter")).session_id
    with fails_with(reason):
        stub.Fork(pb.ForkRequest(session_id=session, **fields))
    assert counter.open == 1


def test_a_finished_episode_cannot_be_forked(client):
    episode = client.reset("counter")
    episode.step(FINISH)
    with fails_with(Reason.SESSION_FINISHED):
        episode.fork()


def test_a_copy_that_turns_out_otherwise_is_not_handed_out(serve, connect):
    counter = Drifting()
    parent = connect(serve({"counter": counter})).reset("counter")
    parent.step(ADD)
    with fails_with(Reason.DIVERGED, "step 0"):
        parent.fork(2)
    eventually(lambda: counter.open == 1)
    assert parent.step(ADD).reward == 1


def test_a_lost_episode_goes_on_from_its_replay(serve, connect):
    first = serve({"counter": Counter()})
    client = connect(first)
    lost = client.reset("counter", options={"any": "thing"})
    lost.step(ADD | {"amount": 2})
    lost.step("not JSON")
    first.stop()
    serve({"counter": Counter()}, port=int(first.address.split(":")[1]))
    with fails_with(Reason.SESSION_LOST):
        lost.step(ADD)
    again = client.replay(lost)
    assert (again.step_count, again.total_reward) == (2, 2)
    assert again.observation.text == lost.observation.text
    assert again.step(ADD).observation.text == "3"


def test_a_replay_can_stop_early_or_run_to_the_end(client):
    original = client.reset("triage", task="hard")
    action = TriageAction(read_body={})
    body = original.step(action).observation.text
    action.submit.priority = "P1"
    original.step(action)
    whole, part = client.replay(original), client.replay(original, steps=1)
    assert (whole.done, whole.total_reward) == (True, original.total_reward)
    assert (part.done, part.observation.text) == (False, body)
    assert part.step(action).reward == original.total_reward
    with fails_with(Reason.INVALID_REQUEST, "has 2"):
        client.replay(original, steps=3)


def test_a_replay_may_be_held_to_its_rewards_alone(serve, connect):
    client = connect(serve({"counter": Drifting()}))
    original = client.reset("counter")
    original.step(ADD)
    with fails_with(Reason.DIVERGED, "observation of step 0"):
        client.replay(original)
    assert client.replay(original, check_text=False).total_reward == 1


ADD_STEP = {"action": '{"action_type": "add"}'}
FINISH_STEP = {"action": '{"action_type": "finish"}'}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"environment_version": "0"}, "version is now 1"),
        ({"first_text_crc32": 1}, "first observation"),
        ({"steps": [ADD_STEP, ADD_STEP | {"reward": 2}]}, "step 1 paid 1.0, not 2.0"),
        ({"steps": [FINISH_STEP | {"reward": 2}]}, "step 0 paid 0.5"),
        ({"steps": [FINISH_STEP, ADD_STEP]}, "ended after 1 steps"),
    ],
)
def test_a_replay_that_diverges_leaves_no_session(stub, counter, fields, problem):
    reset = {"environment": "counter", "seed": 1, "request_id": "the same"}
    for _ in range(2):
        with fails_with(Reason.DIVERGED, problem):
            stub.Replay(pb.ReplayRequest(reset=reset, **fields))
    assert counter.open == 0


@pytest.mark.parametrize("last", [ADD_STEP, FINISH_STEP])
def test_a_resent_replay_is_played_once(stub, counter, last):
    reset = {"environment": "counter", "seed": 1, "request_id": "once"}
    request = pb.ReplayRequest(reset=reset, steps=[ADD_STEP, last])
    first = stub.Replay(request)
    applied = counter.applied
    assert stub.Replay(request) == first
    assert counter.applied == applied


def test_a_replay_needs_a_seed(stub):
    with fails_with(Reason.INVALID_REQUEST, "seed"):
        stub.Replay(pb.ReplayRequest(reset={"environment": "counter"}))


def test_forks_and_replays_are_closed_with_their_client(server, counter):
    async def branch():
        async with envwire.aio.connect(server.address) as client:
            parent = await client.reset("counter")
            kept = await parent.fork(2), await client.replay(parent)
            assert counter.open == 4
            return kept

    asyncio.run(branch())
    assert counter.open == 0


def test_a_fork_and_its_resend_can_wait_on_one_stream(stub):
    session = stub.Reset(pb.ResetRequest(environment="triage")).session_id
    fork = {"fork": {"session_id": session, "count": 1, "request_id": "twice"}}
    batch = pb.StreamRequest(items=[fork] * 20 + [{"reset": {"environment": "counter"}}])
    items = [item for reply in stub.Stream(iter([batch]), timeout=30) for item in reply.items]
    assert len(items) == 21
    assert len({item.fork.copies[0].session_id for item in items if item.HasField("fork")}) == 1


def test_a_resent_fork_is_answered_while_the_server_drains(server, stub):
    session = stub.Reset(pb.ResetRequest(environment="counter")).session_id
    first = stub.Fork(request := pb.ForkRequest(session_id=session, count=1, request_id="once"))
    server.drain(0)
    assert stub.Fork(request) == first
    with fails_with(Reason.SERVER_DRAINING):
        stub.Fork(pb.ForkRequest(session_id=session, count=1))
