from hypothesis import given
from hypothesis import strategies as st

from envwire.v1 import environment_pb2 as pb
from envwire_service.rpc.batches import read_batch

REQUESTS = {
    "step": lambda session, action: {"session_id": session, "json": action},
    "state": lambda session, _: {"session_id": session},
    "fork": lambda session, _: {"session_id": session},
    "close_session": lambda session, _: {"session_id": session},
    "keep_alive": lambda session, _: {"session_ids": ["another", session]},
    "reset": lambda session, _: {"previous_session_id": session},
    "replay": lambda session, _: {"reset": {"previous_session_id": session}},
}


def order_of(calls):
    items = [
        {"id": number, kind: REQUESTS[kind](session, action)}
        for number, (kind, session, action) in enumerate(calls)
    ]
    return [number for number, *_ in read_batch(pb.StreamRequest(items=items).SerializeToString())]


def test_like_steps_run_together():
    calls = [("step", "a", "y"), ("reset", "", ""), ("step", "b", "x"), ("step", "c", "y")]
    assert order_of(calls) == [2, 0, 3, 1]


kinds = st.just("step") | st.sampled_from(sorted(REQUESTS))


@given(st.lists(st.tuples(kinds, st.sampled_from("abc"), st.sampled_from("xyz")), min_size=6))
def test_each_sessions_requests_keep_their_order(calls):
    order = order_of(calls)
    for session in "abc":
        own = [number for number, call in enumerate(calls) if call[1] == session]
        assert [number for number in order if calls[number][1] == session] == own
